import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from offnominal import InputError, conformance, progress
from offnominal.conformance import Case, normal_plant

ROW = pl.int_range(pl.len())
FAULTY = ROW.is_between(200, 260)
TRAIN, HEALTHY = normal_plant(1500, 0), normal_plant(400, 1)
TEST = HEALTHY.with_columns(pl.col("flow") + pl.when(FAULTY).then(15).otherwise(0))
GAINS = {"amps": 3, "flow": 10, "pressure": 0.5}  # what a unit of load adds
PRIOR = 'parameters = { k = 1, c = 0 }\nrules = ["flow == k * amps + c"]'


def case(model, settings="", train=TRAIN, test=TEST):
    table = f'[detectors.x]\nkind = "neural"\nmodel = "{model}"\nhidden = [8]\nwindow = 4\n{settings}'
    return Case(train, test, f'context = ["level"]\n{table}')


CASES = {model: case(model, "epochs = 4") for model in ("ae", "vae", "vae-lstm")}
CASES["pc-vae-lstm"] = case("pc-vae-lstm", f"epochs = 4\n{PRIOR}")


@pytest.mark.parametrize("model", ["ae", "pc-vae-lstm"])  # the others are parts of these
@pytest.mark.parametrize("check", conformance.CHECKS)
def test_conforms(check, model):
    check(CASES[model])


@pytest.mark.parametrize("model", CASES)
def test_the_faulty_tag_is_blamed_and_context_never_is(model):
    (event,) = CASES[model].result.events
    assert event.suspects[0].tag == "flow" and event.suspects[0].observed > event.suspects[0].high
    assert "level" not in CASES[model].model.ensemble.subjects


def test_only_the_prior_sees_a_consistent_change_that_the_context_does_not_explain():
    false_load = pl.when(FAULTY).then(1).otherwise(0)
    test = HEALTHY.with_columns(pl.col(tag) + gain * false_load for tag, gain in GAINS.items())
    assert not CASES["vae-lstm"].model.detect(test).events
    assert CASES["pc-vae-lstm"].model.detect(test).scores["alarm"][200:261].all()


def test_without_weight_on_the_level_only_broken_relations_count():
    far = HEALTHY.with_columns(pl.col(tag) + 20 * gain for tag, gain in GAINS.items())
    weighted, unweighted = (case("ae", f"epochs = 4\nlevel_weight = {weight}", test=far).result for weight in (1, 0))
    assert weighted.scores["score"].mean() > 2 * unweighted.scores["score"].mean()


def test_the_layers_learn_what_no_straight_line_can():
    def bent(frame):
        return frame.with_columns(pressure=((pl.col("amps") - 30) / 3) ** 2, flow=pl.col("amps") ** 1.01)

    network = case("ae", "", bent(TRAIN)).model.detectors["x"].network
    readings, rebuilt = network(network.start(), CASES["ae"].model.detect(bent(HEALTHY)).replay(HEALTHY[0, 0], None)[1])
    straight = readings @ network.linear.encode @ network.linear.decode
    assert np.median(np.abs(readings - rebuilt)[:, 2]) < np.median(np.abs(readings - straight)[:, 2]) / 3


def test_the_rules_weigh_in_the_loss():
    def violation(weight):
        found = case("pc-vae-lstm", f"physics_weight = {weight}\n{PRIOR}", test=HEALTHY)
        flow, amps = (found.result.trend(tag)["expected"] for tag in ("flow", "amps"))
        return (flow - amps * 10 / 3).std()

    assert violation(100) < violation(0) / 2


def test_training_shows_progress_stops_early_and_follows_the_seed():
    told = []
    token = progress.listener.set(lambda task, done, total: told.append((task, done, total)))
    first, second = (case("vae", f"epochs = 500\nseed = {seed}").result.scores["score"] for seed in (0, 1))
    progress.listener.reset(token)
    assert 1 < max(done for task, done, total in told if (task, total) == ("Training the VAE", 500)) < 100
    assert (first != second).any()


def test_a_tag_that_never_moved_stays_watched():
    train = TRAIN.with_columns(pressure=pl.lit(6.0))
    test = HEALTHY.with_columns(pressure=pl.when(FAULTY).then(0.0).otherwise(6.0))
    assert replace(CASES["ae"], train=train, test=test).result.events[0].suspects[0].tag == "pressure"


def test_a_fitted_model_needs_no_jax_and_training_names_the_extra(tmp_path):
    CASES["pc-vae-lstm"].model.save(tmp_path / "model")
    TEST.write_parquet(tmp_path / "test.parquet")
    (tmp_path / "plant.toml").write_text(CASES["ae"].config)
    code = """import sys, offnominal
sys.modules["jax"] = None
print(len(offnominal.load("model").detect("test.parquet").events))
offnominal.fit("test.parquet", "plant.toml")"""
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stdout == "1\n" and 'pip install ".[neural]"' in ran.stderr


@pytest.mark.parametrize(
    ("refused", "words"),
    [
        (case("vae", PRIOR), "takes no rules"),
        (case("gan"), "model"),
        (case("ae", 'tags = ["level"]'), "only context tags"),
        (Case(TRAIN[:300], TEST, 'detectors.x = { kind = "neural", window = 100 }'), "too short"),
    ],
)
def test_refusals(refused, words):
    with pytest.raises(InputError, match=words):
        refused.result.scores.head()
