"""The three sources of a model, from the command line."""

import json

import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal import InputError
from offnominal.config import Config
from offnominal.detectors.surrogate.learning import learn
from offnominal.detectors.surrogate.sampling import latin_hypercube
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
    assert ends() == pytest.approx(exact, rel=0.03)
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
    assert ends() == pytest.approx(exact, rel=0.03)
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
        (["--at", "SPEED=6,5"], "takes a number"),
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


def test_a_function_may_return_bare_numbers_and_fail_in_a_corner(fit, ends, tmp_path):
    fit(EQUATIONS)
    exact = ends()
    (tmp_path / "pump.py").write_text(
        "import math\ndef flow(SPEED, k, head):\n"
        "    return k * math.sqrt(SPEED - head) + 0 * math.log(SPEED - 1.8 * head)"
        "\ndef never(SPEED, k, head):\n    return 1 / 0"
    )
    assert "runs that failed, the first at SPEED = " in fit(HEAD + 'function = "pump.py:flow"\noutputs = ["FLOW"]').out
    assert ends() == pytest.approx(exact, rel=0.03)
    assert "ZeroDivisionError" in fit(HEAD + 'function = "pump.py:never"').err


@pytest.mark.parametrize("source", ["outputs", "function", "runs"])
def test_a_known_input_may_be_a_state_or_a_switch(command, tmp_path, source):
    def flow(MODE, ON, k):
        return k * np.where(MODE == "high", 3, 1) * (ON != 0)

    generator = np.random.default_rng(0)
    tags = {"MODE": generator.choice(["low", "high"], 300), "ON": generator.integers(0, 2, 300)}
    k = generator.uniform(1, 9, 300)
    pl.DataFrame(tags | {"k": k, "FLOW": flow(**tags, k=k)}).write_csv(tmp_path / "runs.csv")
    (tmp_path / "f.py").write_text("def f(MODE, ON, k):\n    return {'FLOW': k * dict(low=1, high=3)[MODE] * bool(ON)}")
    sources = {
        "outputs": {"FLOW": "k * (1 + 2*(MODE == 'high')) * ON"},
        "function": f"{tmp_path / 'f.py'}:f",
        "runs": str(tmp_path / "runs.csv"),
    }
    tags["FLOW"] = generator.normal(flow(**tags, k=5), 0.1)
    fitted = model(tags, uncertain={"k": [1, 9]}, noise={"FLOW": 0.1}, **{source: sources[source]})
    again = fitted.detectors["pump"].given(frame(tags))
    assert again.profile("FLOW", {"MODE": "low", "ON": 0}).best == pytest.approx(0, abs=0.05)
    fitted.save(tmp_path / "m")
    answer = json.loads(command("bands", tmp_path / "m", "--at", "MODE=high", "--at", "ON=1", "--json").out)
    assert answer["at"] == {"MODE": "high", "ON": 1} and answer["bands"][0]["best"] == pytest.approx(15, abs=0.05)
    assert "Its states are" in command("bands", tmp_path / "m", "--at", "MODE=off", "--at", "ON=1").err


def test_a_few_runs_are_all_tested_and_their_error_is_not_understated():
    def output(inputs):
        return np.prod(1 + inputs[:, :3], axis=1, keepdims=True) + inputs[:, 3:].sum(axis=1, keepdims=True)

    few, many = latin_hypercube(80, 8), latin_hypercube(2000, 8, seed=1)
    emulator, (error,), tested = learn(few[:, :2], few[:, 2:], output(few))
    true_error = np.sqrt(np.square(emulator.evaluate(many[:, :2], many[:, 2:])[0] - output(many)).mean())
    assert tested == 80 and true_error < 1.2 * error < 0.1 * output(many).std()


def test_a_word_among_decimal_commas_costs_only_its_own_run(fit, tmp_path):
    runs = simulated(pl.DataFrame(latin_hypercube(60, 3) * [60, 1.5, 30] + [40, 0.5, 0], ["SPEED", "k", "head"]))
    text = runs.write_csv(separator=";", decimal_comma=True) + "50;1;10;diverged\n"
    (tmp_path / "runs.csv").write_text(text)
    said = fit(HEAD + 'runs = "runs.csv"').out
    assert "made from 60 runs" in said and "Left out: 1 run with" in said
