import numpy as np
import pytest

from offnominal.data.block import Block
from offnominal.data.schema import Schema, Tag
from offnominal.detectors.neural.inputs import Features, Scaling, without_glitches
from offnominal.detectors.training import Training
from offnominal.words import DAY

HOUR = DAY // 24


def hourly(days, **schema):
    tags = (Tag(name="load"), Tag(name="mode", context=True, states=("A", "B", "C")))
    values = np.stack([np.arange(24.0 * days), np.arange(24.0 * days) % 3], axis=1)
    rows = Block(HOUR * np.arange(len(values)), values, np.zeros(values.shape, np.uint8))
    return Training.of(Schema(tags=tags, step=HOUR, gap=DAY, **schema), rows)


@pytest.mark.parametrize(("days", "elapsed", "cycles"), [(1, False, 0), (2, False, 1), (14, False, 2), (14, True, 0)])
def test_a_cycle_of_the_clock_is_used_once_seen_twice(days, elapsed, cycles):
    assert Features.choose(hourly(days, elapsed=elapsed), [0], True).periods == (DAY, 7 * DAY)[:cycles]


@pytest.mark.parametrize(("days", "used"), [(3, False), (7, True)])
def test_the_usual_level_follows_the_clock_only_after_a_whole_week(days, used):
    training = hourly(days)
    features = Features.choose(training, [0], True)
    scaling = Scaling.fit(features(training.rows), 1, training.spans, features.dependable(training))
    assert scaling.baseline[:3].all() and scaling.baseline[3:].any() == used


def test_text_context_is_marked_by_state_and_the_hour_is_local():
    training = hourly(2, zone="America/New_York")
    row = Features.choose(training, [0], True)(training.rows)[11]  # 06:00 there
    np.testing.assert_allclose(row, [11, 0, 0, 1, 1, 0, 0, -1], atol=1e-9)


def test_a_missing_tag_takes_the_value_that_the_others_imply():
    load = np.random.default_rng(0).normal(size=(1000, 1))
    features = load * [1, -2, 3] + [10, 20, 30]
    features[::3, 1] = np.nan
    scaling = Scaling.fit(features, 3, [(0, 1000)])
    filled = scaling(np.array([[11, np.nan, 33]]))[0] * scaling.unit + scaling.centre
    np.testing.assert_allclose(filled, [[11, 18, 33]], atol=0.1)


def test_only_wild_values_are_glitches():
    features = np.stack([np.sin(np.arange(1000.0)), np.arange(1000) == 5], axis=1)
    features[7, 0] = -9999
    assert np.argwhere(np.isnan(without_glitches(features))).tolist() == [[7, 0]]
