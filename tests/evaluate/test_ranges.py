import numpy as np
import pytest

from offnominal.evaluate.ranges import etapr, etapr_of_ranges, vus_pr


def ranges(*pairs):
    firsts, lasts = np.array(pairs).T
    return firsts, lasts + 1


def case(seed, rows=400):
    """Events that lie close together, some at the ends, and scores with ties."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(rng.random(rows // 4) < 0.15, 4) | (rng.random(rows) < 0.01)
    truth[0], truth[-1] = seed % 2, seed % 3 == 0
    return truth, np.round(np.roll(truth, 2) + rng.normal(size=rows), 1)


@pytest.mark.parametrize(("theta_r", "expected"), [(0.1, (0.3876823, 0.6375)), (0.2, (0.2491187, 0.5))])
def test_etapr_equals_its_authors_code(theta_r, expected):
    events = ranges((1, 4), (59, 60), (62, 64), (67, 96))
    alarms = ranges((2, 57), (59, 60), (62, 64), (66, 69))
    assert etapr_of_ranges(events, alarms, theta_r=theta_r) == pytest.approx(expected, abs=1e-7)


def test_etapr_is_one_for_perfect_alarms_and_zero_for_none_or_all():
    truth, _ = case(0)
    assert etapr(truth, truth) == pytest.approx((1, 1))
    assert etapr(truth, np.zeros_like(truth)) == (0, 0)
    assert etapr(truth, np.ones_like(truth)) == (0, 0)


# From vus 0.0.6: metricor().RangeAUC_volume_opt(truth, score, window, thresholds)[-1]
@pytest.mark.parametrize(
    ("seed", "window", "thresholds", "expected"),
    [
        (0, 0, 250, 0.2348619187),
        (1, 1, 250, 0.1709976107),
        (2, 7, 50, 0.4862592951),
        (3, 20, 250, 0.5824993651),
        (4, 100, 30, 0.8252156673),
        (5, 33, 500, 0.6087199944),
    ],
)
def test_vus_pr_equals_its_authors_package(seed, window, thresholds, expected):
    assert vus_pr(*case(seed), window, thresholds) == pytest.approx(expected, abs=1e-9)
