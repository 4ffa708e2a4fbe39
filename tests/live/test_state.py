import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import polars as pl
import pytest

import offnominal
from offnominal.errors import InputError
from offnominal.live import history, lifecycle
from offnominal.live.history import Retention
from offnominal.live.readings import lengthen
from offnominal.live.sources.protocol import Batch
from offnominal.live.store import Store
from offnominal.live.watcher import Policy, Watcher
from tests.live.rig import gist, scored, until, watching
from tests.report.plant import faulty, plant


class Wire:
    name, problem, connected, vouches = "the wire", "", True, False


def batch(rows, watcher, horizon=2**62):
    return Batch(lengthen(rows.with_columns(pl.col("time").to_physical()), watcher.schema), horizon=horizon)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "state")) as opened:
        yield opened


def test_a_restart_after_any_step_resumes_exactly(model, data, expected, store, monkeypatch):
    monkeypatch.setattr(history, "_MOST_ENTRIES", 3)
    for rows in data.iter_slices(70):
        watcher = Watcher(model, store, Policy())
        watcher.step(batch(rows, watcher, rows["time"].to_physical()[-5]), Wire)  # five rows are left waiting
    watcher = Watcher(model, store, Policy())
    watcher.step(Batch(), Wire, final=True)
    assert gist(watcher.alarms.select()) == expected
    assert watcher.recent["score"].to_list() == pytest.approx(model.detect(data).scores["score"].to_list(), nan_ok=True)
    assert pl.concat(watcher.history.rows())["flow"].equals(data["flow"])


def test_a_killed_process_resumes_with_nothing_lost_or_doubled(once, model_file, export, expected, tmp_path):
    lines = tmp_path / "out" / "changes.jsonl"
    lines.parent.mkdir()
    words = ["--source", export, "--state", tmp_path / "state", "--jsonl", lines, "--replay", 300, "--port", 0]
    command = [sys.executable, "-c", "from offnominal.cli import main; main()", "watch", model_file, *words]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: lines.exists() and lines.read_text())
        finally:
            process.kill()
    assert gist(once(export, "--jsonl", lines)["events"]) == expected
    messages = [json.loads(line) for line in lines.read_text().splitlines()]
    assert [message["sequence"] for message in messages] == list(range(1, len(messages) + 1))
    changes = [(message["alarm"]["id"], message["action"]) for message in messages if message["action"] != "updated"]
    assert changes == [(1, "raised"), (1, "returned"), (2, "raised")]


def test_a_full_disk_is_reported_and_nothing_is_lost(plan, data, expected, tmp_path):
    data[:100].write_csv(path := tmp_path / "live.csv")
    with watching(plan(path)) as service:
        scored(service, 100)
        service.store.run("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk
        data.write_csv(tmp_path / "draft")
        (tmp_path / "draft").replace(path)
        assert "disk is full" in until(service.troubles)[0]
        assert service.store.value("PRAGMA integrity_check") == "ok"
        service.store.run("PRAGMA max_page_count = 1000000")
        assert gist(scored(service, data.height)) == expected
        until(lambda: not service.troubles())


def test_a_second_writer_a_newer_state_and_a_damaged_one_are_refused(tmp_path):
    with closing(Store(tmp_path)), pytest.raises(InputError, match="another monitor"):
        Store(tmp_path)
    with closing(sqlite3.connect(tmp_path / "monitor.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer"):
        Store(tmp_path)
    (tmp_path / "monitor.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="cannot be opened"):
        Store(tmp_path)


def test_the_store_stays_bounded_and_keeps_marked_history_longest(model, store, monkeypatch):
    monkeypatch.setattr(history, "_MOST_ENTRIES", 1)
    monkeypatch.setattr(lifecycle, "MOST_ALARMS", 3)
    watcher = Watcher(model, store, Policy(retention=Retention(size=400_000)))
    long = faulty(plant(40_000), "level", *((first, first + 50) for first in range(500, 40_000, 2000)))
    for index, rows in enumerate(long.iter_slices(2000)):
        watcher.step(batch(rows, watcher), Wire)
        if not index:
            watcher.alarms.mark(1, "fault", "ann", "")
    kept = pl.concat(watcher.history.rows())["time"].cast(pl.Datetime)
    assert store.size() <= 400_000 and len(kept) < 20_000 and (kept[0], kept[-1]) == (long["time"][0], long["time"][-1])
    assert len(watcher.alarms.select()) == 3 and watcher.alarms.get(1)["mark"] == "fault"


def test_shelving_takes_one_tag_out_outlasts_a_restart_and_runs_out(model, data, store, monkeypatch):
    watcher = Watcher(model, store, Policy())
    watcher.step(batch(data[:100], watcher), Wire)
    watcher.shelve("level", 2e10, "ann", "being cleaned")
    watcher = Watcher(model, store, Policy())
    watcher.step(batch(data[100:], watcher), Wire)
    assert [alarm["suspects"][0]["tag"] for alarm in watcher.alarms.select()] == ["flow"]
    watcher.shelve("flow", 1.0, "ann", "known")
    assert watcher.alarms.get(1)["state"] == "shelved"
    watcher.expire_shelves()
    assert watcher.alarms.get(1)["state"] == "active" and list(watcher.alarms.shelves()) == ["level"]
    trail = [(one["action"], one["tag"], one["who"]) for one in watcher.alarms.messages("WHERE alarm IS NULL")]
    assert trail == [("shelved", "level", "ann"), ("shelved", "flow", "ann"), ("unshelved", "flow", "")]


def test_alarms_close_together_are_one_incident(model, store):
    watcher = Watcher(model, store, Policy())
    rows = faulty(faulty(plant(3000), "level", (100, 130), (2500, 2530)), "flow", (500, 530))
    watcher.step(batch(rows, watcher), Wire)
    assert [alarm["incident"] for alarm in watcher.alarms.select()] == [1, 1, 3]


def test_a_model_that_is_replaced_takes_over_the_open_alarm(plan, model_file, data, expected, tmp_path):
    data[:1100].write_csv(path := tmp_path / "live.csv")
    with watching(plan(path, model=(used := shutil.copy(model_file, tmp_path / "used.model")))) as service:
        scored(service, 1100)
        offnominal.fit(plant(3000, seed=7)).save(used)
        until(lambda: "model swapped" in [message["action"] for message in service.watcher.alarms.messages("")])
        data.write_csv(path)
        first, second = scored(service, 1200)
    assert gist([first]) == expected[:1] and (second["state"], second["start"]) == ("active", expected[1][0])


def test_rows_of_a_quiet_plant_close_while_the_source_vouches_for_it(store):
    sparse = plant(9000).select(
        "time", *(pl.when(pl.int_range(9000) % 3 == at).then(tag) for at, tag in enumerate(("level", "flow", "heat")))
    )
    watcher = Watcher(offnominal.fit(sparse, step="1s"), store, Policy(wait=0))
    watcher.step(batch(sparse[:100], watcher), Wire)
    watcher.heard -= 4.5
    watcher.keep_time(Wire)
    assert watcher.recent.height == 100
    watcher.keep_time(type("Vouching", (Wire,), {"vouches": True}))
    assert watcher.recent.height > 100
