import json

import polars as pl

import offnominal
from offnominal.plants.satellite import FAULTS
from offnominal.report.tree import tree_sections


def test_the_tree_catches_every_fault_and_no_radiation_hit(command, tmp_path):
    events = json.loads(command("demo", "satellite", "-o", tmp_path, "--json").out)["events"]
    faults = pl.read_csv(tmp_path / "test.events.csv").rows()
    during = [[event for event in events if start <= event["start"] <= end] for start, end, _ in faults]
    assert all(during) and sum(map(len, during)) == len(events)
    assert all(
        own[0]["suspects"][0]["tag"] in (tags or ["new log messages"]) for own, tags in zip(during, FAULTS.values())
    )

    assert events[0]["suspects"][0]["observed"] < events[0]["suspects"][0]["low"]  # the battery sags

    model, data = offnominal.load(tmp_path / "plant.model"), (tmp_path / "test.parquet", tmp_path / "test.log")
    assert len(model.with_tree(None).detect(*data).alarms) >= len(events) + 4

    result = model.detect(*data)
    figure, offers = tree_sections(result, result.alarms)[during[1][0]["id"]].parts
    labels = figure.spec["layout"]["annotations"]
    marked = [label["text"] for label in labels if label["font"]["color"] == labels[-1]["font"]["color"]]
    assert marked[-1].startswith("max") and marked[-2].startswith("negotiate")
    assert marked[:-2] and all("wheels:" in text for text in marked[:-2])
    assert marked[-2].split()[1] in offers.note
