import json
import shutil
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import offnominal
from offnominal.live.history import History
from offnominal.live.lifecycle import Alarms
from offnominal.live.store import VERSION, Store
from tests.live.rig import gist
from tests.stored.make_store import ROWS_READ


@pytest.fixture(params=range(1, VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"monitor-{request.param}"), tmp_path / "state")


def test_a_stored_monitor_opens_whole(folder):
    with closing(Store(folder)) as store:
        alarms = Alarms(store, offnominal.load(folder / "plant.model").knowledge.layout)
        found = {"alarms": alarms.select(), "messages": alarms.messages("")}
        assert found == json.loads((folder / "contents.json").read_text())
        assert [(one["state"], one["mark"]) for one in found["alarms"]] == [("returned", "fault"), ("active", None)]
        assert pl.concat(History(store).rows())["flow"].equals(pl.read_csv(folder / "live.csv")["flow"][:ROWS_READ])


def test_a_stored_monitor_goes_on_where_it_stood(folder, command, tmp_path):
    model, live, lines = folder / "plant.model", folder / "live.csv", tmp_path / "changes.jsonl"
    options = ["--once", "--json", "--keep", "36500d", "--jsonl", lines]
    document = json.loads(command("watch", model, "--source", live, "--state", folder, *options).out)
    wanted = offnominal.load(model).detect(live).as_json()
    assert gist(document["events"]) == gist(wanted["events"]) and document["rows"] == wanted["rows"]
    assert document["readings"]["received"] == 2 * wanted["rows"]

    unsent = json.loads((folder / "contents.json").read_text())["messages"]
    sent = [json.loads(line) for line in lines.read_text().splitlines()]
    assert sent[: len(unsent)] == unsent and (sent[-1]["alarm"]["id"], sent[-1]["action"]) == (2, "returned")
