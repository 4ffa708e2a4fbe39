import math

import numpy as np
import pytest
from sklearn import metrics

from offnominal.evaluate.measures import Confusion, average_precision, batadal_score, delays, false_events


def flags(text):
    return np.array([mark == "#" for mark in text])


@pytest.mark.parametrize("seed", range(5))
def test_row_measures_equal_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random(300) < 0.2
    score = np.round(truth + rng.normal(size=300), 1)
    counts = Confusion.of(truth, score > 1)
    assert [counts.tn, counts.fp, counts.fn, counts.tp] == metrics.confusion_matrix(truth, score > 1).ravel().tolist()
    expected = metrics.precision_recall_fscore_support(truth, score > 1, average="binary")[:3]
    assert (counts.precision, counts.recall, counts.f1) == pytest.approx(expected)
    assert average_precision(truth, score) == pytest.approx(metrics.average_precision_score(truth, score))


def test_an_unjudged_row_ranks_last_and_an_infinite_one_first():
    assert average_precision(flags("#.#."), np.array([np.inf, 5, np.nan, 1])) == pytest.approx((1 + 2 / 4) / 2)


def test_delay_counts_only_alarms_inside_the_event():
    found = delays(flags("..###..##..##"), flags(".#..#....#.#."))
    np.testing.assert_array_equal(found, [2, np.nan, 0])


def test_a_false_event_is_an_alarm_that_touches_no_event():
    assert false_events(flags("....##......"), flags("#....###.##.")) == 2


def test_staying_in_alarm_counts_again_every_hundred_rows():
    truth = np.zeros(1000, bool)
    assert false_events(truth, np.arange(1000) < 101) == 2
    truth[500:550] = True
    assert false_events(truth, np.ones(1000, bool)) == 9


def test_batadal_score_by_hand():
    score = batadal_score(flags("####....##"), flags(".##.#....."))
    assert score == pytest.approx((1 - (1 / 4 + 1) / 2 + (2 / 6 + 3 / 4) / 2) / 2)


def test_with_no_abnormal_row_recall_is_undefined():
    truth, alarm = flags("...."), flags(".#..")
    assert math.isnan(Confusion.of(truth, alarm).recall)
    assert math.isnan(average_precision(truth, alarm * 1.0))
    assert math.isnan(batadal_score(truth, alarm))
