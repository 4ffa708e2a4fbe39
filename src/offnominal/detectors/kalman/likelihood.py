"""How likely a filter finds the training rows, and the search for the parameters and noises that it finds likeliest."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.filter import Filter
from offnominal.detectors.kalman.kernels.layout import Trace, plain
from offnominal.detectors.training import Training

_CHUNK = 8192


def unknowns(filter: Filter) -> Array:
    """The parameters, then the states' and the sensors' noise variances."""
    states, sensors = filter.records()
    return np.concatenate([filter.parameters, states["noise"], sensors["noise"]])


def with_unknowns(filter: Filter, values: Array) -> Filter:
    states, sensors = filter.records()
    parameters, states["noise"], sensors["noise"] = np.split(values, np.cumsum([len(filter.parameters), len(states)]))
    return filter.but(parameters=parameters.copy(), states=plain(states), sensors=plain(sensors))


class Slope(NamedTuple):
    """Of the negative log-likelihood, for each fold of training."""

    gradient: Array  # (folds, unknowns)
    information: Array  # (folds, unknowns, unknowns) Fisher's


@dataclass(frozen=True)
class Likelihood:
    training: Training
    forfeit: Array  # (sensors,) the cost of a reading that is not predicted, so that diverging never pays
    skip: int  # rows left out at each start, while the longest delay fills

    def freshness(self, filter: Filter) -> Array:
        """For each sensor, the share of rows that have a new reading."""
        columns = [filter.system.columns[tag] for tag in filter.system.sensors]
        return (self.training.rows.quality[:, columns] == 0).mean(axis=0)

    def traces(self, filter: Filter) -> Iterator[tuple[int, Trace]]:
        """The filter's trace in chunks, each with its fold."""
        starts = [first for first, _ in self.training.folds]
        for first, stop in self.training.spans:
            state = filter.start()
            inner = [row for row in starts if first < row < stop]
            edges = sorted({first, *range(first + self.skip, stop, _CHUNK), *inner, stop})
            for begin, end in pairwise(edges):
                trace = filter.trace(state, self.training.rows.cut(begin, end))
                if begin >= first + self.skip:
                    yield int(np.searchsorted(starts, begin, "right")) - 1, trace

    def whole_trace(self, filter: Filter) -> Trace:
        return Trace(*map(np.concatenate, zip(*(trace for _, trace in self.traces(filter)))))

    def cost(self, filter: Filter) -> float:
        """The negative log-likelihood, but for a constant."""
        total = 0.0
        for _, trace in self.traces(filter):
            terms = np.log(trace.variances) + trace.innovations**2 / trace.variances - self.forfeit
            total += terms[~np.isnan(terms)].sum() / 2
        return total

    def slope(self, filter: Filter, nudges: Array) -> Slope:
        """By differences of the innovations and their variances. An unknown whose nudge is 0 is fixed."""
        size, free, values = len(nudges), np.flatnonzero(nudges), unknowns(filter)
        slope = Slope(np.zeros((len(self.training.folds), size)), np.zeros((len(self.training.folds), size, size)))
        nudged = [with_unknowns(filter, values + shift) for shift in np.diag(nudges)[free]]
        for (fold, trace), *others in zip(*map(self.traces, [filter, *nudged])):
            deviation = np.sqrt(trace.variances)
            scores = trace.innovations / deviation
            changes = np.empty((len(free), 2, *scores.shape))
            for change, (_, other) in zip(changes, others):
                change[0] = (other.innovations - trace.innovations) / deviation
                change[1] = (other.variances / trace.variances - 1) * 0.5**0.5
            targets = np.stack([scores, (1 - scores**2) * 0.5**0.5])
            np.copyto(changes, 0.0, where=~np.isfinite(changes + targets))
            changes = changes.reshape(len(free), scores.size * 2)
            slope.gradient[fold, free] += changes @ np.where(np.isfinite(targets), targets, 0).ravel() / nudges[free]
            slope.information[fold][np.ix_(free, free)] += changes @ changes.T / np.outer(nudges[free], nudges[free])
        return slope


@dataclass(frozen=True)
class Search:
    """Fisher scoring with Marquardt's damping, within bounds."""

    low: Array
    high: Array
    sizes: Array  # of each parameter, roughly; 0 for a variance, whose own value is its size
    inertia: float = 0.0  # holds back the parameters that the data says little about, so that the others can move

    def climb(self, likelihood: Likelihood, filter: Filter, tolerance: float) -> tuple[Filter, Slope, bool]:
        """The best filter, the slope there, and whether the search came to rest."""
        cost, damping, gained = likelihood.cost(filter), 1e-6, np.inf
        for turns_left in range(60, -1, -1):
            values = unknowns(filter)
            nudges = np.where(self.sizes > 0, 1e-6 * np.maximum(abs(values), self.sizes / 100), 1e-4 * values)
            nudges *= np.where(values + nudges > self.high, -1, 1) * (self.low < self.high)
            slope = likelihood.slope(filter, nudges)
            gradient, information = slope.gradient.sum(axis=0), slope.information.sum(axis=0)
            promise = -gradient @ self.step(values, gradient, information, 1e-9) / 2
            if promise < tolerance or gained < tolerance or not turns_left:
                break
            while True:
                step = self.step(values, gradient, information, damping)
                # A longer step could land on a plateau, such as an endless time constant, and never come back.
                if self.reach(values, step) > 3 and damping < 1e5:
                    damping *= 3
                    continue
                trials = [with_unknowns(filter, moved) for moved in self._moves(values, step)]
                costs = [likelihood.cost(trial) for trial in trials]
                if min(costs) < cost:
                    break
                damping *= 30
                if damping > 1e6:
                    return filter, slope, True
            # A short step that was forced by damping does not show that the top is near.
            gained = cost - min(costs) if damping < 1e-3 or cost - min(costs) < tolerance / 10 else np.inf
            filter, cost, damping = trials[int(np.argmin(costs))], min(costs), max(damping / 10, 1e-9)
        return filter, slope, turns_left > 0

    def step(self, values: Array, gradient: Array, information: Array, damping: float) -> Array:
        pressed = ((values <= self.low) & (gradient > 0)) | ((values >= self.high) & (gradient < 0))
        free = np.flatnonzero((np.diag(information) > 0) & ~pressed)
        # On its own, a variance may fall to nearly nothing in one step, or rise a hundredfold.
        room = np.where(self.sizes > 0, np.inf, values * np.where(gradient > 0, 1, 100))
        diagonal = np.diag(information)
        extra = damping * diagonal + (1 + damping) * np.maximum(abs(gradient) / room - diagonal, 0)
        strides = np.where(self.sizes > 0, np.maximum(abs(values), self.sizes / 30), np.inf)
        extra += self.inertia * (1 + 1e4 * damping) / strides**2
        matrix = (information + np.diag(extra))[np.ix_(free, free)]
        scale = np.sqrt(np.diag(matrix))
        step = np.zeros(len(values))
        step[free] = -np.linalg.lstsq(matrix / np.outer(scale, scale), gradient[free] / scale)[0] / scale
        return step

    def reach(self, values: Array, step: Array) -> float:
        """The largest move of any parameter, in multiples of its size."""
        return (abs(step) / np.maximum(abs(values), self.sizes))[self.sizes > 0].max(initial=0)

    def moved(self, values: Array, step: Array) -> Array:
        least = np.where(self.sizes > 0, self.low, np.maximum(self.low, values / 30))
        return np.clip(values + step, least, self.high)

    def _moves(self, values: Array, step: Array) -> list[Array]:
        """The step as a sum, which suits sums of parameters, and as a factor, which suits products and ratios."""
        ratio = np.clip(step / np.where(values == 0, np.inf, values), -2, 2)
        moves = [self.moved(values, step), self.moved(values, np.where(values == 0, step, values * np.expm1(ratio)))]
        return moves if abs(ratio).max() > 0.01 else moves[:1]
