"""The three sources of a model, from the command line."""

import json

import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal import InputError
from offnominal.config import Config
from tests.browser import draw_all, opened
from tests.detectors.surrogate.fitting import PUMP, frame, model, pump_tags

HEAD = '[detectors.pump]\nkind = "surrogate"\nuncertain = { k = [0.5, 2.0], head = [0, 30] }\nnoise = { FLOW = 0.75 }\n'
EQUATIONS = HEAD + 'outputs = { FLOW = "k*sqrt(SPEED - head)" }'
SCRIPT = "def flow(SPEED, k, head, gain=1):\n    return {'FLOW': gain * k * (SPEED - head) ** 0.5, 'POWER': k * SPEED}"
AT = ("--at", "SPEED=60")


@pytest.fixture
def fit(command, tmp_path):
    def run(config):
        frame(pump_tags(200, speeds=(45, 100))).write_csv(tmp_path / "history.csv")
        (tmp_path / "plant.toml").write_text(config)
        return command("fit", tmp_path / "history.csv", "--config", tmp_path / "plant.toml", "-o", tmp_path / "m")

    return run


@pytest.fixture
def ends(command, tmp_path):
    def run():
        answer = json.loads(command("bands", tmp_path / "m", *AT, "--no-noise", "--json").out)
        return [found[end] for found in answer["parameters"] + answer["bands"] for end in ("low", "high")]

    return run


def simulated(design):
    return design.with_columns(FLOW=pl.col("k") * (pl.col("SPEED") - pl.col("head")).sqrt())


def test_a_designed_table_agrees_with_the_equations_and_knows_its_range(command, fit, ends, tmp_path):
    assert "k is 1." in fit(EQUATIONS).out
    exact = ends()
    (tmp_path / "plant.toml").write_text(HEAD + 'runs = "runs.csv"\nknown = { SPEED = [40, 100] }')
    assert command("design", tmp_path / "plant.toml", "-o", tmp_path / "design.csv", "--runs", 400).status == 0
    design = pl.read_csv(tmp_path / "design.csv")
    assert sorted(((design["SPEED"] - 40) / 60 * 400).floor()) == list(range(400))
    simulated(design).with_columns(pl.when(pl.int_range(400) > 2).then("FLOW")).write_csv(tmp_path / "runs.csv")
    assert "already" in command("design", tmp_path / "plant.toml", "-o", tmp_path / "design.csv").err

    ran = fit(HEAD + 'runs = "runs.csv"')
    assert "its error was 0.0" in ran.out and "3 runs" in ran.out
    assert ends() == pytest.approx(exact, rel=0.04)
    speeds = np.array([40, 100, 39, 102, 60.0])
    result = offnominal.load(tmp_path / "m").detect(frame({"SPEED": speeds, "FLOW": 1.2 * np.sqrt(speeds - 12)}))
    assert np.isnan(result.scores["score"].to_numpy()).tolist() == [False, False, True, True, False]
    assert any("Cannot judge: SPEED is 39" in notice for notice in result.notices)
    assert "Cannot judge" in command("bands", tmp_path / "m", "--at", "SPEED=120").err


def test_a_function_agrees_with_the_equations_and_is_not_needed_again(fit, ends, tmp_path):
    fit(EQUATIONS)
    exact = ends()
    (tmp_path / "pump.py").write_text(SCRIPT)
    assert "Predicted but not read: POWER" in fit(HEAD + 'function = "pump.py:flow"').out
    (tmp_path / "pump.py").unlink()
    assert ends() == pytest.approx(exact, rel=0.04)
    stored = Config(offnominal.load(tmp_path / "m").knowledge.choices, folder=None)
    with pytest.raises(InputError, match="only a config that you pass in"):
        offnominal.fit(tmp_path / "history.csv", stored)


def test_bands_draws_every_figure(command, fit, tmp_path):
    fit(HEAD + 'outputs = { FLOW = "k*sqrt(SPEED - head)", "<b>LIFT" = "SPEED - head" }\nsensors = ["FLOW"]')
    options = ("--of", "FLOW", "--of", "<b>LIFT", "--samples", 500, "--level", 0.9, "-o", tmp_path / "bands.html")
    ran = command("bands", tmp_path / "m", *AT, *options)
    assert "by sampling" in ran.out and "90% interval" in ran.out
    with opened(tmp_path / "bands.html") as page:
        assert draw_all(page) == 5
        assert "FLOW and <b>LIFT together" in page.inner_text("main")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--at", "SPED=60"], 'Did you mean "SPEED"'),
        (["--at", "60"], "such as SPEED=80"),
        (["--of", "FLOW"], "needs a value for SPEED"),
        ([*AT, "--of", "FLO"], 'Did you mean "FLOW"'),
        (["--level", 95], "between 0 and 1"),
        (["--samples", 10**9], "1,000,000 samples"),
        (["--detector", "pomp"], 'Did you mean "pump"'),
    ],
)
def test_bands_refuses(command, fit, tmp_path, options, message):
    fit(EQUATIONS)
    ran = command("bands", tmp_path / "m", *options)
    assert ran.status == 2 and message in ran.err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"outputs": ()}, "Give the model"),
        ({"runs": "runs.csv"}, "only one of"),
        ({"uncertain": {"k": [2, 1]}}, "low below high"),
        ({"uncertain": {"k": [1, 2], "head": [0, 30], "x": [0, 1]}}, "No equation uses x"),
        ({"outputs": {"FLOW": "k*sqrt(SPED - head)"}}, 'Did you mean "SPEED"'),
        ({"outputs": {"FLO": "k*sqrt(SPEED - head)"}, "noise": {}}, 'Did you mean "FLOW"'),
        ({"outputs": {"FLOW": "k*FLOW - head"}}, "uses FLOW itself"),
        ({"outputs": {"FLOW": "k*delay(SPEED, 5s) - head"}}, "earlier rows"),
        ({"outputs": {"FLOW": "k*log(head - 100)"}}, "a value in the model"),
        ({"outputs": {"FLOW": "k*(SPEED > head)"}}, "head acts only through a step"),
        ({"noise": {"FLO": 1}}, 'Did you mean "FLOW"'),
        ({"known": {"SPEED": [2000, 3000]}}, "within the model's range"),
        ({"outputs": (), "function": "nowhere.py:f"}, "cannot be loaded"),
        ({"outputs": (), "function": "f"}, "file.py:function"),
        ({"outputs": (), "function": "builtins:dict", "known": {"SPEED": [0, 1]}}, "signature|outputs"),
        ({"outputs": (), "function": "textwrap:dedent"}, 'takes "text"'),
        ({"outputs": (), "function": "offnominal.plants.pumps:simulate"}, "failed at k = "),
    ],
)
def test_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        model(pump_tags(50), **PUMP | settings)


@pytest.mark.parametrize(
    ("change", "noise", "message"),
    [
        (lambda runs: runs.drop("head"), {"FLOW": 1}, 'no column "head"'),
        (lambda runs: runs, {}, "say which columns are outputs"),
        (lambda runs: runs[:12], {"FLOW": 1}, "12 complete runs"),
        (lambda runs: runs.with_columns(FLOW=pl.lit("failed")), {"FLOW": 1}, '"FLOW" is most often not a number'),
        (lambda runs: runs.filter(pl.col("k") < 1.2), {"FLOW": 1}, "covers k only from"),
        (lambda runs: runs.with_row_index("run"), {"FLOW": 1}, 'column "run" is neither'),
    ],
)
def test_tables_are_refused(tmp_path, change, noise, message):
    runs = np.random.default_rng(0).uniform([40, 0.5, 0], [100, 2, 30], (200, 3))
    change(simulated(pl.DataFrame(runs, ["SPEED", "k", "head"]))).write_csv(tmp_path / "runs.csv")
    with pytest.raises(InputError, match=message):
        model(pump_tags(50), uncertain=PUMP["uncertain"], runs=str(tmp_path / "runs.csv"), noise=noise)
