import json
import shlex

import polars as pl
import pytest

from offnominal.conformance import normal_plant
from tests.samples import faulty_plant


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = normal_plant(3000, 0).with_columns(label=0)
    train.write_csv("train.csv")
    faulty_plant().write_parquet("test.parquet")
    pl.concat([train.drop("label"), faulty_plant()]).write_csv("both.csv")


def test_fit_inspect_and_detect(command, tmp_path):
    fitted = command("fit", "train.csv", "--ignore", "lab*", "-o", "plant.model")
    assert fitted.status == 0
    for words in ("3,000 rows", "step of 1 second", "label is left out", "one false alarm in"):
        assert words in fitted.out
    assert command("inspect", "plant.model").out in fitted.out

    found = command("detect", "plant.model", "test.parquet", "-o", "out", "--json")
    events = json.loads(found.out)["events"]
    assert (found.status, [event["suspects"][0]["tag"] for event in events]) == (0, ["flow"])
    assert json.loads((tmp_path / "out/events.json").read_text())["events"] == events
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "report.html",
        "events.json",
        "events.csv",
        "scores.parquet",
    }
    assert command("detect", "plant.model", "test.parquet", "--fail-on-alarm").status == 1
    assert command("detect", "plant.model", "train.csv", "--fail-on-alarm").status == 0


def test_check_judges_only_the_rest(command):
    found = json.loads(command("check", "both.csv", "--normal", "..2024-01-01", "--json").out)
    assert (found["rows"], len(found["events"])) == (600, 1)


def test_runs_in_elapsed_seconds_get_a_verdict_each(command):
    for name, frame in {"a": normal_plant(3000, 0), "good": normal_plant(600, 1), "bad": faulty_plant()}.items():
        frame.select(pl.int_range(pl.len()).alias("time_s"), pl.exclude("time")).write_csv(f"{name}.csv")
    command("fit", "a.csv", "-o", "runs.model")
    found = json.loads(command("detect", "runs.model", "good.csv", "bad.csv", "--json").out)
    assert {run["run"].removesuffix(".csv"): run["verdict"] for run in found["runs"]} == {
        "good": "normal",
        "bad": "alarm",
    }
    assert 300 <= found["events"][0]["start_seconds"] <= 303


def test_inspect_shows_how_a_file_is_read(command):
    found = json.loads(command("inspect", "train.csv", "--json").out)
    assert (found["rows"], found["spacing_seconds"], len(found["tags"])) == (3000, 1, 5)
    assert "0 throughout" in command("inspect", "train.csv").out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("fit absent.csv -o m", "absent.csv"),
        ("fit -o m", "nothing to read"),
        ("fit train.csv -o train.csv", "would be overwritten"),
        ("fit train.csv -o train.csv/m", "cannot be written"),
        ("fit train.csv -o m --config absent.toml", "absent.toml"),
        ("detect train.csv test.parquet", "not an offnominal model"),
        ("check both.csv --normal 2020-01-01..", "nothing is left"),
    ],
)
def test_a_refusal_is_one_line_and_status_2(command, words, said):
    ran = command(*words.split())
    assert (ran.status, ran.out) == (2, "")
    assert said in ran.err.splitlines()[-1]


def test_the_demos_commands_repeat_it(command, tmp_path):
    ran = command("demo", "-o", "my demo", "--seed", 3)
    folder = tmp_path / "my demo"
    assert pl.read_csv(folder / "test.events.csv").columns == ["start", "end", "tags"]
    first = json.loads((folder / "events.json").read_text())["events"]
    (folder / "events.json").unlink()
    for line in ran.out.splitlines():
        if line.startswith("  offnominal "):
            assert command(*shlex.split(line)[1:]).status == 0
    assert first
    assert json.loads((folder / "events.json").read_text())["events"] == first
