import json
import re
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest

import offnominal
from offnominal.live.lifecycle import Alarms, event_of
from offnominal.live.store import Store
from tests.report.plant import faulty, plant


def mark(state, model, **marks):
    with closing(Store(state)) as store:
        for word, alarm in marks.items():
            Alarms(store, model.knowledge.layout).mark(alarm, word, "ann", "")


def test_a_period_marked_normal_is_learned_and_a_confirmed_fault_is_still_caught(
    command, once, model, model_file, tmp_path
):
    rows = faulty(plant(7000, seed=1).tail(4000), "heat", (500, 2500))  # a hotter recipe than ever before
    faulty(rows, "flow", (3500, 3600), by=3).write_csv(tmp_path / "live.csv")
    events = once(tmp_path / "live.csv")["events"]
    words = ["refit", model_file, "--state", tmp_path / "state", "-o", tmp_path / "new.model"]
    assert "nothing to learn" in command(*words).err
    mark(tmp_path / "state", model, normal=events[0]["id"], fault=events[-1]["id"])
    before, ran = model_file.read_bytes(), command(*words)
    assert "It catches 1 of 1 confirmed fault." in ran.out and model_file.read_bytes() == before
    candidate = offnominal.load(tmp_path / "new.model")
    assert model.detect(rows[700:2400]).alarms and not candidate.detect(rows[700:2400]).alarms


@pytest.mark.parametrize("change", [pl.col("level") + 2, pl.col("level") * 1.5])
def test_an_overhauled_tag_gets_a_new_baseline_and_the_others_keep_theirs(command, model, model_file, tmp_path, change):
    rows = plant(6000, seed=2).with_columns(change)
    faulty(rows[3000:4000], "heat", (700, 760)).write_csv(tmp_path / "since.csv")
    words = [tmp_path / "since.csv", "--since", "2024-03-01T00:50", "--tags", "lev*", "-o", tmp_path / "new.model"]
    ran = command("refit", model_file, *words, "--json")
    assert json.loads(ran.out)["changes"][0].startswith("level has a new baseline")
    candidate = offnominal.load(tmp_path / "new.model")
    assert model.detect(rows[4000:]).alarms and not candidate.detect(rows[4000:]).alarms
    for tag in ("heat", "level"):
        assert [event.suspects[0].tag for event in candidate.detect(faulty(rows[4000:], tag, (700, 760))).alarms] == [
            tag
        ]

    rows = rows.with_columns(pl.col("speed") - 3)  # a second overhaul builds on the first
    rows[4000:5000].write_csv(tmp_path / "since.csv")
    again = [tmp_path / "since.csv", "--since", "2024-03-01", "--tags", "speed"]
    assert command("refit", tmp_path / "new.model", *again).status == 0
    assert not offnominal.load(tmp_path / "new.candidate.model").detect(rows[5000:]).alarms


def test_a_brief_period_is_learned_with_the_quiet_rows_beside_it_and_no_other_alarm(
    command, once, model, model_file, tmp_path
):
    rows = faulty(faulty(plant(4000, seed=1).tail(1000), "level", (300, 305)), "flow", (390, 500))
    rows.write_csv(tmp_path / "live.csv")
    first, second = map(event_of, once(tmp_path / "live.csv")["events"])
    mark(tmp_path / "state", model, normal=1)
    assert command("refit", model_file, "--state", tmp_path / "state", "-o", tmp_path / "new.model").status == 0
    added = pl.read_parquet(tmp_path / "new.*.parquet")["time"][3000:]
    assert added[0] == first.start - timedelta(seconds=48) and first.end < added[-1] < second.start


def test_a_fault_since_the_overhaul_does_not_widen_the_new_baseline(command, model_file, tmp_path):
    erratic = pl.when(pl.int_range(1000).is_between(400, 550)).then(pl.int_range(1000) % 7).otherwise(0)
    plant(1000, seed=2).with_columns(pl.col("level") + 2 + erratic).write_csv(tmp_path / "since.csv")
    words = [tmp_path / "since.csv", "--since", "2024-03-01", "--tags", "level", "-o", tmp_path / "new.model"]
    (change,) = json.loads(command("refit", model_file, *words, "--json").out)["changes"]
    offset, *ratios = map(float, re.findall(r"\d[\d.]*\d|\d", change))
    assert offset == pytest.approx(2, abs=0.05) and max(ratios, default=1) < 1.5


def test_a_candidate_that_would_miss_a_confirmed_fault_says_so(command, once, model, model_file, tmp_path):
    faulty(plant(5000, seed=1).tail(2000), "level", (0, 600), (1200, 2000)).write_csv(tmp_path / "live.csv")
    once(tmp_path / "live.csv")
    mark(tmp_path / "state", model, fault=1)
    words = [
        "--state",
        tmp_path / "state",
        "--since",
        "2024-03-01T01:10",
        "--tags",
        "level",
        "-o",
        tmp_path / "new.model",
    ]
    assert "It MISSES all or most of 1 of 1 confirmed fault." in command("refit", model_file, *words).out
    assert json.loads(command("refit", model_file, *words, "--json").out)["missed_faults"] == [1]


def test_refusals(command, model_file, export, tmp_path):
    offnominal.fit(plant(3000)).save(tmp_path / "frame.model")
    since = ["--since", "2024-03-01", "--tags", "level"]
    for words, said in (
        ([model_file, export, "--since", "2024-03-01"], "go together"),
        ([model_file, *since], "--state"),
        ([model_file, "--state", tmp_path], "no monitor"),
        ([model_file, export, *since, "-o", model_file], "would be overwritten"),
        ([model_file, export, "--since", "2030-01-01", "--tags", "level"], "no rows since"),
        ([model_file, export, "--since", "2024-03-01", "--tags", "levl"], 'Did you mean "level"'),
        ([tmp_path / "frame.model", export, *since], "--train"),
    ):
        ran = command("refit", *words)
        assert ran.status == 2 and said in ran.err
