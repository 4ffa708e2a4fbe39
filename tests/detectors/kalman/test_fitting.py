import re

import numpy as np
import pytest

from offnominal import InputError
from tests.detectors.kalman.plants import LAG, TANK, fit, lag, tank


def said(fitted):
    return " ".join(fitted.remarks)


def assert_found(fitted, truth):
    errors = np.array(fitted.detector.errors)
    np.testing.assert_array_less(abs(fitted.detector.filter.parameters - truth), 3 * errors)
    np.testing.assert_array_less(errors, 0.03 * np.abs(truth))


@pytest.mark.parametrize(("k", "tau"), [(30, 2), (0.3, 200), (30, 200), (0.3, 2)])
def test_parameters_and_noises_are_found_from_ten_times_off(k, tau):
    fitted = fit(LAG | {"parameters": {"k": k, "tau": tau}}, lag())
    assert_found(fitted, [3, 20])
    states, sensors = fitted.detector.filter.records()
    assert np.sqrt([*states["noise"], *sensors["noise"]]) == pytest.approx([0.01, 0.05], rel=0.1)
    assert not re.search("white|earlier|cannot|rest", said(fitted))


@pytest.mark.parametrize("kind", ["ekf", "ukf"])
def test_a_nonlinear_model_with_a_hidden_state(kind):
    random, x, z, readings = np.random.default_rng(2), 2.0, 5.0, []
    feed = np.repeat(random.uniform(0.5, 2, 20), 100)
    for u in feed:
        readings.append(z + random.normal(0, 0.03))
        x, z = np.array([x + 0.1 * u - 0.08 * x**0.5, z + 0.08 * x**0.5 - 0.05 * z**0.5]) + random.normal(0, 0.003, 2)
    settings = {
        "filter": kind,
        "parameters": {"a": 0.008, "b": 0.5},
        "updates": {"x": "x + 0.1*u - a*sqrt(x)", "z": "z + a*sqrt(x) - b*sqrt(z)"},
        "measurements": {"y": "z"},
    }
    assert_found(fit(settings, {"u": feed, "y": np.array(readings)}), [0.08, 0.05])


def test_hidden_tanks_that_the_starting_values_would_drain():
    random, levels, readings = np.random.default_rng(0), np.array([12.0, 1.6]), []
    first, second = (np.repeat(random.uniform(2.5, 3.5, 1200 // rows), rows) for rows in (100, 150))
    for u, v in zip(first, second):
        readings.append(levels[0] + random.normal(0, 0.05))
        lower, upper = 0.2 * np.sqrt(levels)
        levels = levels + np.array([0.15 * u + upper - lower, 0.09 * v - upper]) + random.normal(0, 0.003, 2)
    settings = {
        "parameters": {"a": 0.4, "p": 1.5, "r": 0.2},
        "updates": {"x": "x + p*u + a*(sqrt(z) - sqrt(x))", "z": "z + r*v - a*sqrt(z)"},
        "measurements": {"y": "x"},
    }
    assert_found(fit(settings, {"u": first, "v": second, "y": np.array(readings)}), [0.2, 0.15, 0.09])


def test_a_starting_value_of_the_wrong_sign():
    assert_found(fit(LAG | {"parameters": {"k": -1, "tau": 50}}, lag()), [3, 20])


def test_a_delay_is_fitted_within_bounds():
    parameters = LAG["parameters"] | {"d": {"start": 1, "min": 0, "max": 60}}
    fitted = fit(LAG | {"parameters": parameters, "derivatives": {"x": "(k*delay(u, d) - x)/tau"}}, lag(17))
    assert_found(fitted, [3, 20, 17])


def test_a_forgotten_delay_is_named():
    assert "follow u about 12 seconds earlier" in said(fit(LAG, lag(12)))


def test_residuals_that_are_not_white_are_named():
    assert "residuals of y are not white" in said(fit(LAG, lag(wander=0.05)))


def test_parameters_that_trade_off_are_named():
    fitted = fit(LAG | {"parameters": {"k": 1, "g": 1, "tau": 9}, "derivatives": {"x": "(k*g*u - x)/tau"}}, lag())
    assert "k cannot be told from the data: it trades off against g." in said(fitted)
    assert fitted.detector.errors[:2] == (None, None)
    assert fitted.detector.errors[2] < 1


def test_bounds_fixed_values_and_known_noise_are_kept():
    parameters = {"k": {"start": 1, "max": 2.9}, "tau": {"start": 21, "fixed": True}}
    fitted = fit(LAG | {"parameters": parameters, "noise": {"y": 0.06}}, lag())
    assert "k = 2.9, which is its bound" in said(fitted)
    assert "tau is fixed at 21." in said(fitted)
    assert "deviation: y 0.06." in said(fitted)


def test_spikes_and_missing_values_in_training_do_not_spoil_the_fit():
    tags, random = tank(12_000, 0), np.random.default_rng(0)
    for tag in ("LIT01", "FT01"):
        tags[tag][random.random(12_000) < 0.02] = np.nan
        tags[tag][4999:5002], tags[tag][7000:7300] = (tags[tag][4990], 9999, tags[tag][4990]), np.nan
    fitted = fit(TANK, tags)
    assert_found(fitted, [63.8 / 900] * 2)
    assert "spikes" in said(fitted)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"derivatives": {"x": "(k*uu - x)/tau"}}, 'derivatives.x, character 4, at "uu".*Did you mean "u"'),
        ({"measurements": {"yy": "x"}}, 'no tag "yy". Did you mean "y"'),
        ({"measurements": {"x": "x"}}, "not a tag"),
        ({"measurements": {"y": "u"}}, "No measurement reads a state"),
        ({"measurements": {"y": "x - y"}}, "reads y itself"),
        ({"updates": {"x": "x"}}, "either derivatives"),
        ({"parameters": {"k": 1, "tau": 1, "u": 1}}, "two meanings"),
        ({"parameters": {"k": 1, "tau": 1, "spare": 1}}, "spare"),
        ({"parameters": {"k": 1, "tau": 0}}, "no value at the start"),
        ({"parameters": {"k": {"start": 1, "min": 2}, "tau": 1}}, "between min and max"),
        ({"derivatives": {"x": "k*delay(x, 3s)/tau"}}, "x is a state"),
        ({"derivatives": {"x": "k*delay(u, tau)"}}, "Bound it"),
        ({"derivatives": {"x": "k*delay(u, 1d)/tau"}}, "never known"),
        ({"derivatives": {"x": "k - sqrt(x)/tau"}, "filter": "kf"}, "linear"),
        ({"limit": {"u": 2}}, "not a measured tag"),
        ({"noise": {"xx": 2}}, 'Did you mean "x"'),
    ],
)
def test_refusal(change, message):
    with pytest.raises(InputError, match=message):
        fit(LAG | change, lag(rows=300))
