"""The sampling method: profiles taken over a finite set of plausible inputs, in place of all of them."""

from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.surrogate.likelihood import Likelihood
from offnominal.detectors.surrogate.profiles import Quantities, intervals
from offnominal.errors import InputError
from offnominal.words import count

MOST_SAMPLES = 1_000_000
_DRAWS_AT_ONCE, _PATIENCE, _LEAST_SHARE = 4096, 50_000, 0.002


class Samples(NamedTuple):
    """Plausible values of the uncertain inputs. The first is the best fit, and a set starts with every smaller one."""

    values: Array  # (samples, uncertain) in plant units
    positions: Array
    rises: Array  # (samples,) how much worse than the best each fits the history
    level: float

    def interval(self, predicted: Array, variance: float, threshold: float) -> Array:
        """The band of an output that takes these values over the samples."""
        inside = (self.rises <= threshold) & np.isfinite(predicted)
        slack = np.sqrt(variance * (threshold - self.rises[inside]))
        return np.array([(predicted[inside] - slack).min(), (predicted[inside] + slack).max()])

    def curve(self, predicted: Array, variance: float, grid: Array) -> Array:
        """At each value, the least statistic of a sample that has to be stretched to it, or lies beyond it."""
        shortfalls = (np.maximum(np.sign(value - predicted[0]) * (value - predicted), 0) for value in grid)
        return np.array([np.nanmin(self.rises + short**2 / max(variance, 1e-200)) for short in shortfalls])

    def joint(self, predicted: Array, variances: Array, across: Array, up: Array) -> Array:
        """(up, across) the least statistic of two outputs' readings over the samples."""
        least = np.full((len(up), len(across)), np.inf)
        for first in range(0, len(predicted), _DRAWS_AT_ONCE):
            piece = slice(first, first + _DRAWS_AT_ONCE)
            sideways = self.rises[piece] + np.square(across[:, None] - predicted[piece, 0]) / variances[0]
            for row, value in zip(least, up):
                statistics = sideways + np.square(value - predicted[piece, 1]) / variances[1]
                np.fmin(row, np.fmin.reduce(statistics, axis=1), out=row)
        return least


def draw(likelihood: Likelihood, size: int, level: float, seed: int = 0) -> Samples:
    """Draw evenly from the joint confidence region, by rejection from the smallest box on its principal axes."""
    if not 1 <= size <= MOST_SAMPLES:
        raise InputError(f"Ask for 1 to {count(MOST_SAMPLES, 'sample')}, not {size:,}.")
    dimensions = len(likelihood.best)
    threshold = likelihood.threshold(level, max(dimensions, 2))  # so that one parameter still serves a contour
    axes = np.linalg.svd(likelihood.axes[0])[0].T
    low, high = intervals(Quantities(likelihood, np.zeros(dimensions), axes), [threshold])[0].T
    generator = np.random.default_rng(seed)
    positions, rises, kept, drawn = [likelihood.best[None]], [np.zeros(1)], 1, 0
    while kept < size:
        if drawn > _PATIENCE and kept < _LEAST_SHARE * drawn:
            raise InputError(
                f"Only {kept - 1:,} of {drawn:,} draws of {count(dimensions, 'uncertain input')} were plausible. "
                "Use data comparison, which needs no samples."
            )
        trials = generator.uniform(low, high, (_DRAWS_AT_ONCE, dimensions)) @ axes
        trials = trials[((trials >= 0) & (trials <= 1)).all(axis=1)]
        rise = likelihood.rise(trials)
        positions.append(trials[rise <= threshold])
        rises.append(np.maximum(rise[rise <= threshold], 0))
        kept, drawn = kept + len(rises[-1]), drawn + _DRAWS_AT_ONCE
    chosen = np.concatenate(positions)[:size]
    return Samples(likelihood.simulator.in_units(chosen), chosen, np.concatenate(rises)[:size], level)


def latin_hypercube(points: int, dimensions: int, seed: int = 0) -> Array:
    """Points in the unit box, with one in each of `points` equal slices of every dimension."""
    generator = np.random.default_rng(seed)
    slices = generator.permuted(np.tile(np.arange(points), (dimensions, 1)), axis=1).T
    return (slices + generator.random(slices.shape)) / points
