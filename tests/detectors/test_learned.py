from functools import cache

import numpy as np
import polars as pl
import pytest

import offnominal
from benchmarks import injection
from benchmarks.synthetic import framed, linked_plant, station, wandering
from offnominal import conformance
from offnominal.config import Choices, Config
from offnominal.conformance import normal_plant
from tests.samples import changed, faulty_plant, plant_model

TRAIN, HEALTHY, FAULTY = normal_plant(3000, 0), normal_plant(600, 1), faulty_plant()
CASE = conformance.Case(station(3000, 0), changed(station(500, 1), "head", 200, 260, pl.col("head") + 1.5), "")
ROW = pl.int_range(pl.len())


@cache
def wide_model():
    return offnominal.fit(linked_plant(10_000, 0)[0])


def assert_only_the_flow_fault(result, within=10):
    (event,) = result.alarms
    assert event.suspects[0].tag == "flow"
    assert FAULTY["time"][300] <= event.start <= FAULTY["time"][300 + within]
    assert FAULTY["time"][355] <= event.end <= FAULTY["time"][360 + 3 * within]


def holed(frame, hole):
    random = np.random.default_rng(0)
    holes = {name: pl.Series(random.random(len(frame)) < 0.2) for name in frame.columns[1:]}
    return frame.with_columns(pl.when(rows).then(hole).otherwise(name).alias(name) for name, rows in holes.items())


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_conforms(check):
    check(CASE)


@pytest.mark.parametrize("kind", [kind for kind in injection.KINDS if "2 deviations" not in kind])
def test_a_fault_in_one_of_86_tags_is_caught_and_blamed(kind):
    assert sum(injection.trial(wide_model(), kind, seed)[0] is not None for seed in range(1, 6)) >= 4


def test_a_lasting_bias_is_one_event_though_other_tags_are_predicted_from_it():
    assert [len(injection.trial(wide_model(), "bias of 5 deviations", seed)[1]) for seed in range(1, 9)] == [1] * 8


def test_a_healthy_wide_plant_is_quiet():
    assert wide_model().detect(linked_plant(10_000, 9)[0]).events == []


@pytest.mark.parametrize(
    ("kind", "words"),
    [("frozen", "is frozen"), ("noise of 4 deviations", "is noisier"), ("flipped state", ", expected ")],
)
def test_a_sensor_fault_is_named(kind, words):
    event, _ = injection.trial(wide_model(), kind, 1)
    assert event.kind == "sensor"
    assert words in event.summary


def test_a_sensor_that_goes_quiet_is_named():
    noise = np.random.default_rng(0).normal(size=(2, 6000))
    noise[0, 5200:] *= 0.05
    frame = framed({"hiss": noise[0], "hum": noise[1]}, 0)
    (event,) = offnominal.fit(frame[:5000]).detect(frame[5000:]).events
    assert event.summary.startswith("hiss is quieter")


def test_a_slow_drift_accumulates_inside_the_band():
    frame, noises = linked_plant(4000, 3)
    drift = noises["A0003"] * ROW / 2000
    (event,) = wide_model().detect(frame.with_columns(pl.col("A0003") + drift)).events
    assert (event.suspects[0].tag, event.end) == ("A0003", None)


def test_a_state_never_seen_and_a_constant_that_moves_alarm():
    model = offnominal.fit(station(3000, 0).with_columns(trip=0.0))
    frame = changed(
        changed(station(600, 1).with_columns(trip=0.0), "product", 100, 140, pl.lit("acid")), "trip", 400, 440, 1
    )
    events = model.detect(frame).events
    assert [event.suspects[0].tag for event in events] == ["product", "trip"]
    assert events[0].summary == "product is in a state never seen in training: it read acid"


def test_changes_of_mode_are_quiet_and_a_fault_within_the_range_is_not():
    model, frame = offnominal.fit(station(8000, 0)), station(4000, 1)
    assert model.detect(frame).events == []
    (event,) = model.detect(changed(frame, "head", 1000, 1200, pl.col("head") + 0.6)).events
    assert event.suspects[0].tag == "head"


def test_running_a_little_outside_the_range_is_told_and_no_fault():
    load = pl.col("flow") - 120
    wider = HEALTHY.with_columns(
        pl.col(name) + gain * (1.25 * (TRAIN["flow"].max() - 120) * ROW / 600 - load).rolling_mean(1) / 10
        for name, gain in {"amps": 3, "level": -0.2, "pressure": 0.5, "flow": 10}.items()
    ).with_columns(pl.col("flow") + 0.5 * np.random.default_rng(0).normal(size=600))
    result = plant_model().detect(wider)
    assert result.events == []
    assert "extrapolating" in result.notices[0]


def test_the_hour_of_day_is_used_where_it_helps():
    hour = np.arange(24 * 40) % 24
    noise = 0.05 * np.random.default_rng(0).normal(size=len(hour))
    demand = np.sin(2 * np.pi * hour / 24)
    demand[24 * 35 : 24 * 37] = 0  # well inside the range, and as smooth as ever
    frame = framed({"demand": demand + noise}, 0, 3600)
    (event,) = offnominal.fit(frame[: 24 * 30]).detect(frame[24 * 30 :]).events
    assert frame["time"][24 * 35] <= event.start <= frame["time"][24 * 35 + 6]


def test_context_explains_and_is_never_a_suspect():
    model = offnominal.fit(TRAIN, Config(Choices(context=("flow",))))
    assert all(suspect.tag != "flow" for event in model.detect(FAULTY).events for suspect in event.suspects)
    pair = offnominal.fit(TRAIN.select("time", "flow", "amps"), Config(Choices(context=("flow",))))
    (event,) = pair.detect(changed(HEALTHY, "amps", 300, 400, pl.col("amps") + 1)).events
    assert event.suspects[0].tag == "amps"


def test_a_new_zero_changes_no_score():
    kelvin = pl.col("level") + 273.15
    moved = offnominal.fit(TRAIN.with_columns(kelvin)).detect(FAULTY.with_columns(kelvin))
    np.testing.assert_allclose(moved.scores["score"], plant_model().detect(FAULTY).scores["score"], rtol=0.01)


def test_a_small_step_in_a_steady_tag_is_caught():
    hertz = 50 * (1 + 1e-4 * np.random.default_rng(0).normal(size=3600))
    hertz[3300:] *= 1.001
    test = HEALTHY.with_columns(hertz=hertz[3000:])
    (event,) = offnominal.fit(TRAIN.with_columns(hertz=hertz[:3000])).detect(test).events
    assert event.suspects[0].tag == "hertz"
    assert event.start <= test["time"][305]


@pytest.mark.parametrize(
    "dirt",
    [
        pl.when(ROW % 50 == 7).then(pl.col("flow") * 3).otherwise("flow").alias("flow"),
        pl.when(ROW % 500 < 10).then(0).otherwise("flow").alias("flow"),
        pl.when(ROW.is_between(1000, 1060)).then(pl.col("flow") + 40).otherwise("flow").alias("flow"),
        pl.exclude("time") * ~ROW.is_between(1000, 1060),
    ],
    ids=["spikes", "dropouts", "fault", "shutdown"],
)
def test_dirt_in_training_hides_no_fault(dirt):
    mild = changed(HEALTHY, "flow", 300, 360, pl.col("flow") + 8)
    assert_only_the_flow_fault(offnominal.fit(TRAIN.with_columns(dirt)).detect(mild))


@pytest.mark.parametrize("hole", [None, np.nan])
def test_a_fifth_of_the_readings_may_be_missing(hole):
    assert_only_the_flow_fault(offnominal.fit(holed(TRAIN, hole)).detect(holed(FAULTY, hole)))
    assert_only_the_flow_fault(plant_model().detect(holed(FAULTY, hole)))


@pytest.mark.parametrize(
    "export",
    [FAULTY[::2], FAULTY[::5], FAULTY.drop("amps"), FAULTY.with_columns(pl.col("amps", "flow").round(0))],
    ids=["halved", "thinned", "a tag missing", "rounded"],
)
def test_a_poorer_export_gives_the_same_event(export):
    assert_only_the_flow_fault(plant_model().detect(export))


def test_missing_readings_do_not_make_a_resting_tag_look_frozen():
    def with_bursts(frame):
        return frame.with_columns(dosing=pl.when(ROW % 300 < 12).then(pl.col("flow")).otherwise(0))

    assert offnominal.fit(with_bursts(TRAIN)).detect(holed(with_bursts(HEALTHY), None)).alarms == []


def test_tags_that_cover_only_part_of_training():
    installed = changed(TRAIN, "amps", 0, 1499, None)
    assert_only_the_flow_fault(offnominal.fit(installed).detect(FAULTY))
    never_together = offnominal.fit(changed(installed, "flow", 1500, 2999, None)).detect(FAULTY)
    assert never_together.alarms[0].suspects[0].tag == "flow"
    assert 60 <= never_together.scores["alarm"].sum() <= 75


@pytest.mark.parametrize("loads_away", [4, 16, 60])
def test_a_second_load_in_training_hides_no_fault(loads_away):
    gains = {"amps": 3, "flow": 10, "level": -0.2, "pressure": 0.5}
    far = normal_plant(2000, 2).with_columns(pl.col(tag) + loads_away * gain for tag, gain in gains.items())
    mild = changed(HEALTHY, "flow", 300, 360, pl.col("flow") + 12)
    assert_only_the_flow_fault(offnominal.fit(pl.concat([TRAIN, far])).detect(mild))


def test_a_tag_that_nothing_predicts_gets_a_band_as_wide_as_its_noise():
    frame = framed(dict(zip(("hiss", "hum"), np.random.default_rng(0).normal(size=(2, 4000)))), 0)
    trend = offnominal.fit(frame[:3000]).detect(frame[3000:]).trend("hiss")
    assert (trend["high"] - trend["low"]).median() == pytest.approx(7, rel=0.1)


@pytest.mark.parametrize("rows", [30, 100])
def test_very_short_training_still_sees_a_gross_fault(rows):
    assert_only_the_flow_fault(offnominal.fit(TRAIN[:rows]).detect(FAULTY))


def test_one_tag_is_enough():
    frame = framed({"flow": wandering(np.random.default_rng(0), 3600, 20)}, 0)
    test = changed(frame[3000:], "flow", 300, 360, pl.col("flow") + 12)
    (event,) = offnominal.fit(frame[:3000]).detect(test).events
    assert event.start == test["time"][300]


def test_a_plant_of_several_groups_blames_the_right_tag():
    frame, noises = linked_plant(400, 1, tags=300)
    faulty = changed(frame, "A0290", 200, 399, pl.col("A0290") + 6 * noises["A0290"])
    (event,) = offnominal.fit(linked_plant(3000, 0, tags=300)[0]).detect(faulty).events
    assert event.suspects[0].tag == "A0290"


def test_a_brief_upset_that_training_shows_again_and_again_is_no_fault():
    def switching(rows, seed):
        frame, noises = linked_plant(rows, seed, 7)
        return frame.with_columns(pl.col("A0000") + 12 * noises["A0000"] * (ROW % 900 == 450)), noises["A0001"]

    model, (run, noise) = offnominal.fit(switching(20_000, 0)[0]), switching(9000, 1)
    assert len(model.detect(run).alarms) <= 2
    faulty = model.detect(changed(run, "A0001", 5000, 5300, pl.col("A0001") + 5 * noise))
    assert "A0001" in [event.suspects[0].tag for event in faulty.alarms]
