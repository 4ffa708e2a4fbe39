import json

import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal.config import Choices, Config
from offnominal.conformance import normal_plant
from offnominal.tuning import tune

TAGS = ("a", "b", "c")


def plant(seed, glitches=True, faults=9):
    """Faults move all three sensors, and glitches one."""
    noise, label = np.random.default_rng(seed).normal(size=(4000, 3)), np.zeros(4000, int)
    for fault in range(faults):
        first = 100 + 400 * fault
        noise[first : first + 5] += 9
        label[first : first + 20] = 1
        noise[first + 200, fault % 3] += 15 * glitches
    return normal_plant(4000, seed).select("time").hstack(pl.DataFrame(noise, TAGS)).with_columns(label=label)


@pytest.fixture(scope="module")
def model():
    config = Config(Choices.model_validate({"detectors": {tag: {"kind": "arma", "tags": [tag]} for tag in TAGS}}))
    return offnominal.fit(plant(0, faults=0).drop("label"), config)


def test_the_tuned_model_ignores_glitches_in_new_data(model, command, tmp_path):
    model.save(tmp_path / "plant.model")
    plant(1).write_parquet(tmp_path / "labelled.parquet")
    words = [tmp_path / "plant.model", tmp_path / "labelled.parquet", "--labels", "label", "-o", tmp_path / "tuned"]
    told = json.loads(command("tune", *words, "--false-alarm-cost", 7, "--json").out)
    assert told["cost"] == 0 and told["held_out"]["max"] == {"cost": 63, "false_alarms": 9, "misses": 0}
    tuned = offnominal.load(tmp_path / "tuned")
    assert str(tuned.ensemble.tree) == told["tree"] and "raises no alarm: a, b and c" in told["notices"][0]
    assert (len(tuned.detect(plant(2)).alarms), len(model.detect(plant(2)).alarms)) == (9, 18)
    assert "The tree wins" in command("tune", *words).out


def test_max_stays_unless_it_is_beaten(model):
    tuned = tune(model, plant(1, glitches=False), "label")
    assert not tuned.wins and tuned.model.ensemble.tree.is_max


def test_a_tree_is_judged_only_on_incidents_that_it_did_not_see(model):
    """Glitches in `a` are best ignored, at the price of its one incident. Trees from the rest cannot know the price."""
    row, spikes = pl.int_range(4000), {"a": [500, 1200, 1800, 2200, 2800, 3300], "b": [1500, 2500], "c": [1500, 2500]}
    columns = [pl.col(tag) + 15 * row.is_in(rows) for tag, rows in spikes.items()]
    tuned = tune(model, plant(3, faults=0).with_columns(*columns, label=row.is_in([500, 1500, 2500])), "label")
    assert tuned.held_out.misses == 1 and tuned.held_out.cost > tuned.plain.cost and not tuned.wins


def test_one_incident_is_too_few(model):
    with pytest.raises(offnominal.InputError, match="2 or more incidents"):
        tune(model, plant(1, faults=1), "label")


def test_a_table_is_searched_whole(command, tmp_path):
    (table := tmp_path / "table.csv").write_text("a,b,c,anomalous\n0.3,0,,0\n0.3,0.3,0,1\n0,0,0.3,1\n0,0.3,0,0\n")
    told = json.loads(command("tune", "--table", table, "--json").out)
    assert (told["tree"], told["cost"], told["trees_tried"], told["max_cost"]) == ("max(mean(a, b), c)", 0, 30, 20)
    lines = command("tune", "--table", table, "--nodes", "negotiate", "--transcript", 1).out.splitlines()
    assert len(set(lines[-1].split()[1:])) == 1 and any(line.endswith("0.300000  0.000000") for line in lines)


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("a,b,anomalous\n0.1,7,0\n", [], 'row 1: "b" is 7.0, not a probability'),
        ("a,b,anomalous\n0.1,0,1\n0.1,high,0\n", [], 'row 2: "b" is high'),
        ("a,b,anomaly\n0.1,0,0\n", [], 'no column "anomalous"'),
        ("a,anomalous\n0.1,0\n", [], "two or more"),
        ("a,b,anomalous\n0.1,0,0\n", ["--threshold", 2], "between 0 and 1"),
        ("a,b,anomalous\n0.1,0,0\n", ["--miss-cost", "nan"], "above 0"),
        ("a,b,anomalous\n0.1,0,0\n", ["--search", "aneal"], 'mean "anneal"'),
        ("a,b,anomalous\n0.1,0,0\n", ["-o", "x"], "Give either"),
    ],
)
def test_refusals(command, tmp_path, text, words, message):
    (tmp_path / "table.csv").write_text(text)
    ran = command("tune", "--table", tmp_path / "table.csv", *words)
    assert ran.status == 2 and message in ran.err
