import numpy as np

from offnominal.detectors.accumulation import WINDOWS, Accumulator


def noise(rows, seed):
    return np.random.default_rng(seed).normal(size=(rows, 1))


WHITE = Accumulator.fit([noise(40_000, 0)], np.array([1e-6]))


def scores(residuals, accumulator=WHITE):
    return accumulator(accumulator.start(), residuals)[:, 0]


def test_spreads_of_white_noise_are_those_of_theory():
    np.testing.assert_allclose(WHITE.spreads[:, 0], (2 * WINDOWS - 1) ** -0.5, rtol=0.1)


def test_a_bias_of_one_spread_builds_up_and_noise_does_not():
    assert np.abs(scores(noise(5000, 1))).max() < 5
    assert np.median(scores(noise(300, 1) + 1)[100:]) > 8


def test_a_large_fault_leaves_no_tail():
    residuals = noise(200, 2)
    residuals[50:150] += 1000
    assert np.abs(scores(residuals)[150:]).max() < 4


def test_small_shifts_that_end_together_are_dropped_sooner_than_each_alone():
    residuals = np.random.default_rng(5).normal(size=(160, 30)) + 1.2 * (np.arange(160) < 150)[:, None]
    many = Accumulator(spreads=np.tile(WHITE.spreads, 30))
    together = np.abs(many(many.start(), residuals))
    alone = np.abs([scores(channel[:, None]) for channel in residuals.T]).T
    assert np.median(together[100:150]) > 8 and np.median(together[153]) < 3 < 8 < np.median(alone[153])


def test_a_wandering_channel_gains_nothing_from_averaging():
    wander = np.repeat(noise(400, 3), 200, axis=0)
    spreads = Accumulator.fit([wander], np.array([1e-6])).spreads[:, 0]
    assert spreads[-1] > 0.75 * spreads[0]


def test_missing_rows_score_nothing_and_forget_nothing():
    residuals = noise(100, 4) + 2
    holed = np.insert(residuals, [50] * 10, np.nan, axis=0)
    np.testing.assert_array_equal(scores(holed), np.insert(scores(residuals), [50] * 10, 0))
