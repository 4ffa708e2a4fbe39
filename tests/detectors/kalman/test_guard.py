"""What the fitted detector makes of faults and of bad data."""

import numpy as np
import pytest
from scipy.signal import savgol_filter

from offnominal.detectors.protocol import EXPECTED, Symptom, judge
from offnominal.plants.boiler import Fault
from tests.detectors.kalman.plants import LAG, TANK, block, fit, lag, tank

NOISE, LIMIT = 0.4, 32
RAMP = np.linspace(0, 3 * NOISE, 600)


@pytest.fixture(scope="module")
def detector():
    return fit(TANK, tank(20_000, 0)).detector


def with_offset(course, seed=1, rows=9000):
    tags = tank(rows, seed)
    tags["LIT01"][1000 : 1000 + len(course)] += course
    return block(tags)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("course", "delay"),
    [
        (np.full(7000, 3 * NOISE), 15),
        (np.full(500, -50.0), 0),
        (np.r_[RAMP, np.full(1800, RAMP[-1])], 450),
        (np.r_[np.linspace(0, 20, 100), np.linspace(20, 0, 100)], 15),
        (np.array([1e30]), 0),
    ],
    ids=["bias", "jump", "ramp", "there and back", "spike"],
)
def test_the_alarm_holds_while_the_fault_does_and_clears_after(detector, course, delay, seed):
    alarm, end = judge(detector, with_offset(course, seed)).raw > LIMIT, 1000 + len(course)
    assert not alarm[:1000].any()
    assert alarm[1000 + delay : end - 10].all()
    assert alarm[1000:end].any()
    assert not alarm[end + 60 :].any()


def test_the_estimate_stays_with_the_plant_and_not_the_faked_reading(detector):
    evidence = judge(detector, with_offset(np.full(3000, 5.0)))
    error = evidence.bands[1000:4000, 0, EXPECTED] - tank(9000, 1)["LIT01"][1000:4000]
    assert abs(error.mean()) < 0.3
    assert evidence.symptoms[2000, 0] == Symptom.LYING


def test_what_a_leak_leaves_behind_is_accepted_after_the_hold_with_a_notice(detector):
    evidence = judge(detector, block(tank(9000, 1, [Fault("", 1000, 900, "leak", 60, ())])))
    drift, note = evidence.notes
    assert "an input (FT01, FT03)" in drift.text
    assert note.notice and 5300 < note.row < 5600
    assert (evidence.raw[1050 : note.row] > LIMIT).all()
    assert not (evidence.raw[note.row + 1 :] > LIMIT).any()


def test_an_offset_that_keeps_growing_is_tested_afresh_and_caught_again(detector):
    brief = detector.but(filter=detector.filter.but(longest=2400.0))
    evidence = judge(brief, with_offset(np.expm1(np.arange(3000) / 300)))
    (note,) = (note for note in evidence.notes if note.notice and note.row > 2000)
    assert (evidence.raw[note.row + 20 : 4000] > LIMIT).all()


def test_a_drift_is_not_accepted_after_an_hour_where_the_states_settle_by_themselves():
    tags = lag(rows=9000)
    tags["y"][1000:8000] += np.minimum(np.arange(7000) / 600, 1) * 0.15
    alarm = judge(fit(LAG, lag()).detector, block(tags)).raw > LIMIT
    assert alarm[1700:8000].all()
    assert not alarm[8100:].any()


def test_a_jump_that_is_never_undone_does_not_hold_hourly_data_in_alarm_for_a_month():
    tags = tank(2000, 1)
    tags["LIT01"][1000:] += 10
    hourly = fit(TANK | {"parameters": {"a": 1e-5, "b": 1e-5}}, tank(4000, 0), 3600).detector
    alarm = judge(hourly, block(tags)).raw > LIMIT
    assert alarm[1000:1100].all()
    assert not alarm[1110:].any()


def test_repairing_an_accepted_offset_starts_no_lasting_alarm(detector):
    alarm = judge(detector, with_offset(np.r_[10 * RAMP, np.full(5400, 12.0)])).raw > LIMIT
    assert alarm[6000:].sum() < 5


@pytest.mark.parametrize("value", [np.nan, -0.01, 9999.0, 1e300])
@pytest.mark.parametrize("tag", ["FT01", "LIT01"])
def test_one_bad_value_leaves_nothing_behind(detector, tag, value):
    tags = tank(3000, 1)
    tags[tag][1000] = value
    tags["LIT01"][2000:] += 3 * NOISE
    raw = judge(detector, block(tags)).raw
    assert (raw[1020:2000] < LIMIT).all()
    assert (raw[2020:] > LIMIT).all()


def test_a_long_missing_input_cannot_be_judged_and_scattered_ones_can(detector):
    tags = tank(4000, 1)
    tags["FT01"][500:1500] = tags["FT03"][::13] = np.nan
    tags["LIT01"][3000:] += 4 * NOISE
    raw = judge(detector, block(tags)).raw
    assert np.isnan(raw[520:1500]).all()
    assert (raw[1520:3000] < LIMIT).all()
    assert (raw[3020:] > LIMIT).all()


def test_a_filter_that_diverges_restarts_and_says_so(detector):
    tags = tank(2000, 1)
    tags["FT01"][1000] = 1e60
    (note,) = judge(detector, block(tags)).notes
    assert (note.row, note.notice) == (1000, True)
    assert "diverged" in note.text


@pytest.mark.parametrize("rounding", [None, 5.0], ids=["noise-free", "coarse"])
def test_a_sensor_without_noise(rounding):
    def run(seed):
        tags = tank(8000, seed)
        rise = 0.07 * (tags["FT01"] ** 0.5 - tags["FT03"] ** 0.5)
        level = 400 + np.cumsum(rise) - rise
        return tags | {"LIT01": np.round(level / rounding) * rounding if rounding else level}

    tags = run(1)
    tags["LIT01"][7000:] += 15
    raw = judge(fit(TANK, run(0)).detector, block(tags)).raw
    assert (raw[20:7000] < LIMIT).all()
    assert (raw[7010:] > LIMIT).all()


def test_a_start_far_from_training_is_no_fault(detector):
    tags = tank(1000, 1)
    tags["LIT01"] += 50_000
    assert np.nanmax(judge(detector, block(tags)).raw) < LIMIT


@pytest.mark.parametrize("kind", ["ekf", "ukf"])
def test_the_sensor_at_fault_is_blamed_among_several(kind):
    def run(seed):
        tags = tank(6000, seed)
        level = savgol_filter(tags["LIT01"], 101, 3)
        return tags | {"spare": level**2 / 900 + np.random.default_rng(seed + 9).normal(0, NOISE, 6000)}

    settings = TANK | {"filter": kind, "measurements": {"LIT01": "level", "spare": "level^2/900"}}
    detector = fit(settings, run(0)).detector
    for at, tag in enumerate(detector.subjects):
        tags = run(1)
        tags[tag][2000:4000] += np.r_[RAMP, np.full(1400, RAMP[-1])]
        evidence = judge(detector, block(tags))
        assert (evidence.raw[2600:4000] > LIMIT).all()
        assert evidence.parts[2600:4000, at].sum() > 0.9 * evidence.raw[2600:4000].sum()
