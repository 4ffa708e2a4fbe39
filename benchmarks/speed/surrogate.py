"""Profiles beside iminuit, which gets the same surrogate, grid and exact gradient; and scoring."""

import numpy as np
from iminuit import Minuit

from benchmarks.surrogate import AT, block, fitted
from benchmarks.timing import Race
from offnominal.detectors.protocol import judge
from offnominal.plants.pumps import readings


def minuit_profile(detector, grid, threshold, gradient):
    """The validation profile of FLOW on the grid, and its interval by MINOS."""
    likelihood = detector.likelihood
    simulator, history = likelihood.simulator, likelihood.history
    known = np.vstack([history.known, simulator.operating_point(AT)])
    targets, weights = (np.vstack([part, np.zeros(part.shape[1])]) for part in (history.readings, history.weights))
    weights[-1, 0] = 1 / likelihood.variances()[0]

    def cost(x):
        targets[-1, 0] = x[-1]
        return np.vdot(weights, np.square(simulator.predict(known, x[:-1]) - targets))

    def slope(x):
        targets[-1, 0] = x[-1]
        values, slopes = simulator.linearise(known, x[:-1])
        pulls = 2 * weights * (values - targets)
        return np.append(pulls.ravel() @ slopes.reshape(pulls.size, -1), -pulls[-1, 0])

    minuit = Minuit(cost, [*likelihood.best, grid.mean()], grad=slope if gradient else None)
    minuit.limits[:-1], minuit.strategy = (0, 1), 0
    reading = minuit.migrad().parameters[-1]
    statistic = minuit.mnprofile(reading, grid=grid)[1] - minuit.fval
    minuit.errordef = threshold
    errors = minuit.minos(reading).merrors[reading]
    return statistic, minuit.values[-1] + np.array([errors.lower, errors.upper])


def races():
    detector, _ = fitted()
    ours = detector.profile("FLOW", AT, points=20)
    for gradient in (False, True):
        statistic, interval = minuit_profile(detector, ours.values, ours.threshold, gradient)
        np.testing.assert_allclose(interval, [ours.low, ours.high], atol=0.005 * (ours.high - ours.low))
        np.testing.assert_allclose(statistic, ours.statistic, atol=0.1)  # Migrad stops a little above the least
        yield Race(
            "surrogate: a 20-point profile and its interval",
            lambda: detector.profile("FLOW", AT, points=20),
            "iminuit, given the gradient" if gradient else "iminuit",
            lambda gradient=gradient: minuit_profile(detector, ours.values, ours.threshold, gradient),
        )
    for rows in (10, 100_000):
        pump, sources = fitted(rows=rows, line_meters=True)
        new = block(readings.healthy(np.random.default_rng(1), 100_000, sources, readings.noise(line_meters=True)))
        yield Race(
            f"surrogate: score 100,000 rows of 9 sensors, after {rows:,} of history",
            lambda pump=pump, new=new: judge(pump, new),
        )
