"""Many small, bounded least-squares problems, solved side by side so that they share each call of the model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.surrogate.kernels import propose

_MOST_STEPS, _STRICT, _LONG_STEP = 200, 1e-4, 0.2


class Misfit(NamedTuple):
    """A sum of squares near some positions: `cost + 2 gradient·d + d·curvature·d` after a step d."""

    cost: Array  # (problems,)
    gradient: Array  # (problems, uncertain)
    curvature: Array  # (problems, uncertain, uncertain)


# The quantities that these problems watch, at these positions: values (problems, terms) and their slopes.
Watch = Callable[[Array, Array], tuple[Array, Array]]


def watch_nothing(_: Array, position: Array) -> tuple[Array, Array]:
    return np.empty((len(position), 0)), np.empty((len(position), 0, position.shape[1]))


class Search:
    """Each problem is the least of `misfit(position) + Σ weight (value - target)²`, by Levenberg and Marquardt.

    After `settle`, the solutions are in `position`, `cost` (the misfit alone) and `values`. Targets may then change,
    and the next `settle` carries on from there.
    """

    def __init__(
        self,
        misfit: Callable[[Array], Misfit],
        start: Array,
        watch: Watch = watch_nothing,
        at_start: Misfit | None = None,
    ) -> None:
        self._misfit, self._watch = misfit, watch
        self.all = np.arange(len(start))
        self.position = np.array(start, order="C")
        values, self.slopes = watch(self.all, self.position)
        at_start = at_start or misfit(self.position)
        self.cost, self.values = at_start.cost.copy(), values.copy()
        self._here = (self.position.copy(), *at_start, values, self.slopes)  # where the model was last evaluated
        self.targets, self.weights = np.zeros_like(values), np.zeros_like(values)

    def settle(self, tolerance: float, among: Array | None = None) -> Search:
        """Stop where a step would gain less than this share of 1 + the total. That last step is taken on trust."""
        among = self.all if among is None else among
        damping = np.zeros(len(self.all))
        for _ in range(_MOST_STEPS):
            totals, gains = propose(
                among, *self._here, self.targets, self.weights, damping, self.position, self.cost, self.values
            )
            shares = gains / (1 + np.abs(totals))
            going = shares > tolerance
            if (
                tolerance > _STRICT
            ):  # along a curved valley, a step that gains little is either damped or too long to trust
                lengths = np.abs(self.position[among] - self._here[0][among]).max(axis=1)
                going |= (shares > _STRICT) & ((damping[among] > 0) | (lengths > _LONG_STEP))
            among = among[going]
            if not len(among):
                return self
            trial = self.position[among]
            there = (trial, *self._misfit(trial), *self._watch(among, trial))
            gains = gains[going]
            gained = totals[going] - there[1] - self._penalty(there[4], among)
            if not (trusted := gained > gains / 4).all():  # this damping about halves the step
                halving = gains / np.square(trial - self._here[0][among]).sum(axis=1)
                damping[among] = np.where(trusted, damping[among] / 3, np.maximum(3 * damping[among], halving))
                better = gained > 0
                moved, there = among[better], tuple(part[better] for part in there)
            else:
                damping[among] /= 3
                moved = among
            for kept, found in zip(self._here, there):
                kept[moved] = found
        self.position[among], self.cost[among], self.values[among] = (self._here[part][among] for part in (0, 1, 4))
        return self

    def totals(self) -> Array:
        return np.maximum(self.cost, 0) + self._penalty(self.values, self.all)

    def _penalty(self, values: Array, among: Array) -> Array:
        weights = self.weights[among]
        return np.where(weights > 0, weights * np.square(values - self.targets[among]), 0.0).sum(axis=1)
