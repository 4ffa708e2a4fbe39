import numpy as np
import pytest

from offnominal.evaluate.histogram import histogram

# The poster's convention: -1 is abnormal, and so is a score below 0.
SCORES = np.array([0.1, 0.3, 0.5, 0.2, -0.1, -0.3, -0.5, -0.2])
TRUTH = np.array([1, 1, 1, -1, -1, -1, -1, 1]) == -1


def positions(truth, margin, **options):
    margin = np.array(margin, float)
    groups = histogram(np.array(truth, bool), margin > 0, margin, **options).groups
    return {name: group.positions.round(9).tolist() for name, group in groups.items() if group.rows}


def test_min_max_scaling_gives_the_posters_values_with_abnormal_to_the_right():
    expected = {"passed": [0, -0.5, -1], "caught": [0, 0.5, 1], "missed": [-0.25], "false alarm": [0.25]}
    assert positions(TRUTH, -SCORES, min_max=True) == expected


def test_the_default_keeps_the_margin():
    expected = {"passed": [-0.2, -0.6, -1], "caught": [0.2, 0.6, 1], "missed": [-0.4], "false alarm": [0.4]}
    assert positions(TRUTH, -SCORES) == expected


def test_bars_share_their_bins_and_add_up_to_one_for_each_true_class():
    shares = {name: group.shares for name, group in histogram(TRUTH, SCORES < 0, -SCORES).groups.items()}
    assert np.flatnonzero(shares["caught"]).tolist() == [24, 32, 39]
    assert np.flatnonzero(shares["passed"]).tolist() == [0, 7, 15]
    assert (shares["caught"] + shares["missed"]).sum() == (shares["passed"] + shares["false alarm"]).sum() == 1


@pytest.mark.parametrize("min_max", [False, True])
def test_one_sided_infinite_and_perfect_scores(min_max):
    assert positions([1, 0], [np.inf, 2], min_max=min_max) == {"caught": [1], "false alarm": [1]}
    assert positions([1, 0, 1], [1, -1, 1], min_max=min_max) == {"caught": [1, 1], "passed": [-1]}


def test_one_distinct_score_is_scaled_like_any_other():
    assert positions([1, 1, 0], [5, 5, 10]) == {"caught": [0.5, 0.5], "false alarm": [1]}


def test_an_outlier_does_not_squeeze_its_side():
    assert positions([1] * 4, [1, 2, 4, 1e9]) == {"caught": [0.25, 0.5, 1, 1]}


def test_unjudged_rows_are_counted():
    missed = histogram(np.ones(2, bool), np.zeros(2, bool), np.array([np.nan, -1])).groups["missed"]
    assert (missed.rows, missed.unjudged, missed.shares.sum()) == (2, 1, 0.5)


def test_a_score_on_the_threshold_is_drawn_on_the_side_of_its_verdict():
    groups = histogram(np.ones(2, bool), np.array([True, False]), np.zeros(2)).groups
    assert (groups["missed"].shares.argmax(), groups["caught"].shares.argmax()) == (19, 20)
