"""Through the pipeline, as a user has it."""

import pickle
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import offnominal
from examples.hai.simulate import write
from offnominal import conformance
from offnominal.plants import boiler
from offnominal.plants.boiler import Fault

CONFIG = """
[detectors.tank]
kind = "kalman"
filter = "ekf"
parameters = { a = 0.02, b = 0.02 }
derivatives = { level = "a*sqrt(FT01) - b*sqrt(delay(FT03, 1s))" }
measurements = { LIT01 = "level" }
"""
TAGS = ["time", "FT01", "FT03", "LIT01"]
TEST = boiler.simulate(600, 1, [Fault("", 200, 200, "LIT01", 3, ())])[TAGS]
CASE = conformance.Case(boiler.simulate(6000)[TAGS], TEST, CONFIG, rescaled_config=CONFIG.replace("0.02", "0.64"))


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_conforms(check):
    check(CASE)


def test_a_bias_is_one_sensor_event():
    (event,) = CASE.result.events
    assert (event.kind, event.suspects[0].tag) == ("sensor", "LIT01")
    assert event.suspects[0].observed > event.suspects[0].high


def test_the_users_limit_is_in_plant_units():
    model = replace(CASE, config=CONFIG + "limit = 2.0").model
    result = model.detect(TEST)
    trend = result.trend("LIT01")[20:]
    np.testing.assert_allclose(trend["high"] - trend["expected"], 2.0, rtol=1e-4)
    beyond = (trend["observed"] - trend["expected"]).abs() > 2
    assert result.scores["alarm"][20:].filter(beyond).all() and beyond.sum() > 190
    assert not model.detect(boiler.simulate(600, 1, [Fault("", 200, 200, "LIT01", 0.5, ())])).events


def test_a_slowly_logged_sensor_is_used_only_when_it_is_new():
    slow = pl.when(pl.int_range(pl.len()) % 10 == 0).then("LIT01")
    case = replace(CASE, train=CASE.train.with_columns(slow), test=TEST.with_columns(slow))
    assert case.model.detectors["tank"].filter.records()[1]["noise"] ** 0.5 == pytest.approx([0.4], rel=0.1)
    assert case.result.scores["alarm"][220:400].all()


def test_no_address_travels_to_another_process():
    filter = CASE.model.detectors["tank"].filter
    filter.start()
    assert "_plant" not in vars(pickle.loads(pickle.dumps(filter)))


def test_the_hai_example_on_stand_in_files(command, tmp_path):
    write(tmp_path, train_seconds=6000)
    model, config = tmp_path / "hai.model", "examples/hai/plant.toml"
    assert command("fit", tmp_path / "hai-train1.csv", "--config", config, "-o", model).status == 0
    result = offnominal.load(model).detect(tmp_path / "hai-test1.csv")
    faked = result.scores["alarm"][12064:]  # A104 fakes the pressure for 165 s, which also throws the level's estimate
    assert faked[30:165].all()
    assert not faked[900:4000].any()
    assert not result.scores["alarm"][:1500].any()
