"""Bands, intervals and contours against closed forms and brute force."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import lsq_linear

from offnominal import InputError
from offnominal.detectors.surrogate.search import Misfit, Search
from tests.detectors.surrogate.fitting import PUMP, detector, frame, model, pump_tags

LINE = {"uncertain": {"a": [-50, 50], "b": [-50, 50]}, "outputs": {"Y": "a + b*X"}}


def line_tags(rows):
    generator = np.random.default_rng(rows)
    x = generator.uniform(1, 5, rows)
    return {"X": x, "Y": generator.normal(2 + 3 * x, 0.5), "Z": generator.normal(2 * x - 3, 0.2)}


@pytest.mark.parametrize("rows", [10, 5000])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_a_linear_model_gives_the_closed_form(rows, level):
    tags = line_tags(rows)
    fitted = model(tags, **LINE, noise={"Y": 0.5}, level=level)
    line, design, point = fitted.detectors["pump"], sm.add_constant(tags["X"]), np.array([1, 7.0])
    covariance, best = 0.25 * np.linalg.inv(design.T @ design), np.linalg.lstsq(design, tags["Y"])[0]
    reach = stats.norm.isf((1 - level) / 2) * np.array([-1, 1])
    for noise in (False, True):
        band, variance = line.profile("Y", {"X": 7}, noise=noise), point @ covariance @ point + 0.25 * noise
        assert [band.low, band.high] == pytest.approx(point @ best + reach * variance**0.5, abs=1e-6)
        assert band.statistic == pytest.approx((band.values - point @ best) ** 2 / variance, abs=1e-6)
    for found, value, variance in zip(line.parameters(), best, np.diag(covariance)):
        assert [found.low, found.high] == pytest.approx(value + reach * variance**0.5, abs=1e-6)
        assert not found.doubt
    trend = fitted.detect(frame({"X": np.full(3, 7.0), "Y": np.full(3, 23.0)})).trend("Y")
    assert trend.select("low", "high").row(0) == pytest.approx((band.low, band.high), abs=1e-6)


def test_estimated_noise_gives_students_prediction_interval():
    tags = line_tags(10)
    band = detector(tags, **LINE).profile("Y", {"X": 7})
    regression = sm.OLS(tags["Y"], sm.add_constant(tags["X"])).fit()
    assert [band.low, band.high] == pytest.approx(regression.get_prediction([1, 7]).conf_int(obs=True)[0], abs=1e-6)


def test_two_linear_outputs_give_mahalanobis_distance():
    tags, noise = line_tags(10), np.array([0.5, 0.2])
    both = detector(
        tags, uncertain=LINE["uncertain"], outputs={"Y": "a + b*X", "Z": "a*X - b"}, noise=dict(zip("YZ", noise))
    )
    slopes = np.array([[[1, x], [x, -1]] for x in [*tags["X"], 9]])
    past = (slopes[:-1] / noise[:, None]).reshape(-1, 2)
    covariance = slopes[-1] @ np.linalg.inv(past.T @ past) @ slopes[-1].T + np.diag(noise**2)
    contour = both.contour(["Y", "Z"], {"X": 9})
    misses = np.stack(np.meshgrid(contour.across, contour.up), axis=-1) - contour.best
    distances = (misses @ np.linalg.inv(covariance) * misses).sum(axis=-1)
    assert contour.statistic == pytest.approx(distances, abs=1e-6)
    assert contour.threshold == pytest.approx(5.991, abs=1e-3)
    reading = {"Y": contour.across[12], "Z": contour.up[22]}
    assert both.confidence(reading, {"X": 9}) == pytest.approx(stats.chi2.cdf(distances[22, 12], 2))
    sampled = both.contour(["Y", "Z"], {"X": 9}, samples=both.sample(3000)).statistic
    assert (sampled >= distances - 1e-6).all()
    assert sampled[distances < 5] == pytest.approx(distances[distances < 5], abs=0.1)


def test_noise_free_outputs_that_move_together_have_one_degree_of_freedom():
    twins = detector(
        line_tags(10), uncertain=LINE["uncertain"], outputs={"Y": "a + b*X", "W": "2*(a + b*X)"}, sensors=["Y"]
    )
    assert [twins.contour(["Y", "W"], {"X": 3}, noise=noise).dimensions for noise in (False, True)] == [1, 2]


@pytest.mark.parametrize(("rows", "speeds"), [(10, (35, 100)), (12, (60, 70)), (400, (60, 64)), (400, (60, 60))])
def test_a_curved_model_with_active_bounds_matches_a_dense_grid(rows, speeds):
    tags = pump_tags(rows, 1, speeds)
    pump = detector(tags, **PUMP)
    k, head = np.linspace(0.5, 2, 6001)[:, None], np.linspace(0, 30, 601)
    roots = np.sqrt(tags["SPEED"] - head[:, None])
    rise = (k**2 * np.square(roots).sum(axis=1) - 2 * k * (roots @ tags["FLOW"])) / 0.75**2
    rise -= rise.min()
    inside, flow = rise <= 3.8415, k * np.sqrt(32 - head)
    for noise in (False, True):
        band, slack = pump.profile("FLOW", {"SPEED": 32}, noise=noise), 0.75 * noise * np.sqrt(3.8415 - rise[inside])
        assert [band.low, band.high] == pytest.approx(
            [(flow[inside] - slack).min(), (flow[inside] + slack).max()], abs=0.02
        )
    brute = [(rise + ((value - flow) / 0.75) ** 2).min() for value in band.values[::10]]
    assert band.statistic[::10] == pytest.approx(brute, abs=0.05)
    for found, values in zip(pump.parameters(), np.broadcast_arrays(k, head)):
        assert [found.low, found.high] == pytest.approx(
            [values[inside].min(), values[inside].max()], abs=0.004 * np.ptp(values)
        )
        assert np.diff(found.values) == pytest.approx(np.ptp(found.values) / 20, rel=0.1)


def test_sampling_lies_inside_data_comparison_and_closes_on_it():
    pump, at = detector(pump_tags(10), **PUMP), {"SPEED": 32}
    for noise in (False, True):
        exact = pump.profile("FLOW", at, noise=noise)
        bands = [pump.profile("FLOW", at, noise=noise, samples=pump.sample(size)) for size in (25, 250, 25_000)]
        lows, highs = ([getattr(band, end) for band in (*bands, exact)] for end in ("low", "high"))
        assert lows == sorted(lows, reverse=True) and highs == sorted(highs)
        widths = np.subtract(highs, lows)
        assert widths[0] < 0.99 * widths[-1] < widths[-2]
        assert (bands[0].statistic > np.interp(bands[0].values, exact.values, exact.statistic) - 0.02).all()
        assert exact.best - exact.low > 1.03 * (exact.high - exact.best)
    with pytest.raises(InputError, match=r"levels up to 0\.95"):
        pump.profile("FLOW", at, level=0.99, samples=pump.sample(10))


@pytest.mark.parametrize("rows", [20, 20_000])
def test_a_product_is_known_though_its_factors_are_not(rows):
    generator = np.random.default_rng(0)
    x = generator.uniform(35, 100, rows)
    tags = {"X": x, "Y": generator.normal(2 * x, 0.1)}
    product = detector(tags, uncertain={"a": [0.1, 10], "b": [1, 2]}, outputs={"Y": "a*b*X"}, noise={"Y": 0.1})
    for found in product.parameters():
        assert "cannot identify" in found.doubt
        assert [found.low, found.high] == pytest.approx([1, 2], abs=0.02)
    band = product.profile("Y", {"X": 50}, noise=False)
    assert band.high - band.low == pytest.approx(2 * 1.96 * 0.1 * 50 / np.linalg.norm(x), rel=0.01)


def test_two_separate_fits_are_both_in_the_interval():
    tags = line_tags(50)
    (found,) = detector(tags, uncertain={"a": [-3, 3]}, outputs={"Y": "2 + a*a*X"}).parameters()
    assert [found.low, found.high] == pytest.approx([-(3**0.5), 3**0.5], abs=0.03)
    assert "far apart" in found.doubt


def test_bounded_steps_match_scipy():
    generator = np.random.default_rng(0)
    for size in (1, 2, 5, 12, 30):
        design, wanted = generator.normal(size=(size + 3, size)), 3 * generator.normal(size=size + 3)

        def misfit(positions, design=design, wanted=wanted):
            misses = positions @ design.T - wanted
            return Misfit(
                np.square(misses).sum(axis=1), misses @ design, np.tile(design.T @ design, (len(misses), 1, 1))
            )

        one_step = Search(misfit, generator.random((20, size)).round(1)).settle(np.inf)
        exact = lsq_linear(design, wanted, (0, 1), method="bvls").x
        assert one_step.position == pytest.approx(np.tile(exact, (20, 1)), abs=1e-7)
