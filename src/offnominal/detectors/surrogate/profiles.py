"""Data comparison: how much worse the history must be fitted for a quantity to take another value.

For a quantity g with variance v about the model, the profile at z is the least, over the uncertain inputs, of
`rise + (z - g)²/v`. That is the validation profile of Kreutz, Raue and Timmer (2012); as v goes to 0 it becomes their
prediction profile, or the profile likelihood if g is an input.

A hard pull to z would be ill-conditioned, so the search pulls softly towards a target. Wherever it settles, with a
force f, it has found the profile exactly at z = g + f v, and the value there is `rise + f² v`.
"""

from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.surrogate.likelihood import Likelihood
from offnominal.detectors.surrogate.search import Search, Watch

TOLERANCE = 1e-5
_CLOSE = 1e-3  # in the root of the statistic; a last Newton step squares the miss
_MOST_PULLS = 40


class Quantities(NamedTuple):
    """Some outputs at one operating point, or else some weighted sums of the position."""

    likelihood: Likelihood
    variances: Array  # (quantities,)
    which: Array  # (quantities,) the outputs' numbers, or (quantities, uncertain) weights
    at: Array | None = None

    def watch(self, chosen: Array) -> Watch:
        """For problems that each watch one of the quantities, or a row of them."""
        which = self.which[chosen.reshape(len(chosen), -1)]

        if self.at is not None:
            return self.likelihood.simulator.watch(self.at, which)

        def sums(among: Array, position: Array) -> tuple[Array, Array]:
            return (which[among] * position[:, None]).sum(axis=-1), which[among]

        return sums

    def at_fits(self) -> Array:
        """(fits, quantities)."""
        fits = self.likelihood.fits
        return (
            fits @ self.which.T if self.at is None else self.likelihood.simulator.predict(self.at, fits)[:, self.which]
        )


def intervals(quantities: Quantities, thresholds: list[float]) -> Array:
    """(thresholds, quantities, 2) the lowest and highest values whose profile is within each threshold."""
    likelihood = quantities.likelihood
    shape = (len(thresholds), len(quantities.which), 2)
    threshold, chosen, side = np.indices(shape).reshape(3, -1)
    limits, signs = np.array(thresholds)[threshold], 2.0 * side - 1
    starts = np.zeros_like(chosen)
    if len(likelihood.fits) > 1:
        starts = likelihood.furthest(signs * quantities.at_fits()[:, chosen], limits)
    search, spreads = _started(quantities, chosen, starts)
    return edges(search, signs, spreads, quantities.variances[chosen], limits).reshape(shape)


def curves(quantities: Quantities, grids: Array) -> tuple[Array, Array]:
    """Points on each quantity's profile, at or near its row of `grids`: their values, and the statistic."""
    likelihood, wanted = quantities.likelihood, grids.ravel()
    chosen = np.repeat(np.arange(len(grids)), grids.shape[1])
    starts = np.zeros_like(chosen)
    if len(likelihood.fits) > 1:
        starts = np.abs(quantities.at_fits()[:, chosen] - wanted).argmin(axis=0)
    (search, spreads), variances = _started(quantities, chosen, starts), quantities.variances[chosen]
    soft = _soften(search, spreads, variances)
    search.targets[:, 0] = wanted
    values, statistic, _ = _pulled(search, search.all, variances, TOLERANCE)
    give = np.ones_like(wanted)  # how far each value follows its target
    for _ in range(0 if np.array_equal(soft, variances) else 6):  # a soft pull falls short, so aim further
        before, further = values, (wanted - values) / give
        search.targets[:, 0] += further
        values, statistic, _ = _pulled(search, search.all, variances, TOLERANCE)
        give = ((values - before) / np.where(further, further, 1)).clip(give / 30, 1)
    order = np.lexsort((values, chosen))
    return values[order].reshape(grids.shape), statistic[order].reshape(grids.shape)


def joint(quantities: Quantities, readings: Array) -> Array:
    """The profile of all the quantities together, at each row of readings. No variance may be 0."""
    likelihood = quantities.likelihood
    watch = quantities.watch(np.broadcast_to(np.arange(readings.shape[1]), readings.shape))
    assert quantities.at is not None
    starts = likelihood.likeliest(quantities.at, quantities.which, readings, quantities.variances)
    search = likelihood.search(watch, starts)
    search.targets[:], search.weights[:] = readings, 1 / quantities.variances
    return search.settle(TOLERANCE).totals()


def edges(search: Search, signs: Array, spreads: Array, variances: Array, limits: Array, rough: bool = False) -> Array:
    """Pull each problem's quantity up or down until its profile reaches the limit, or the bounds stop it.

    If `rough`, the answer is only as close as a drawn band needs.
    """
    tolerance, close = (0.15, 0.05) if rough else (TOLERANCE, _CLOSE)
    origins, goals = search.values[:, 0].copy(), np.sqrt(limits)
    soft = _soften(search, spreads, variances)
    found, among = origins.copy(), search.all[np.isfinite(origins) & (spreads + variances > 0)]
    with np.errstate(divide="ignore", invalid="ignore"):
        pulls = goals * (spreads**2 + soft) / np.sqrt(spreads**2 + variances)  # right for a linear model without bounds
        short, over = np.zeros_like(pulls), np.full_like(pulls, np.inf)
        last_pulls, last_roots, last_values = short.copy(), np.sqrt(np.maximum(search.cost, 0)), origins.copy()
        for _ in range(_MOST_PULLS):
            pull, sign, goal, variance = pulls[among], signs[among], goals[among], variances[among]
            search.targets[among, 0] = origins[among] + sign * pull
            reached, statistic, force = _pulled(search, among, variance, tolerance)
            root, value = np.sqrt(statistic), search.values[among, 0]
            arrived, below = np.abs(root - goal) < close * np.minimum(goal, 1), root < goal
            inside = value + sign * np.sqrt(variance * np.maximum(limits[among] - search.cost[among], 0))
            found[among] = np.where(
                arrived, reached + (goal - root) * root / force, np.where(below, inside, found[among])
            )
            still = np.abs(value - last_values[among]) <= 1e-6 * np.abs(value - origins[among])
            stuck = below & still & (pull > 2 * last_pulls[among])

            low = short[among] = np.where(below, pull, short[among])
            high = over[among] = np.where(below, over[among], pull)
            secant = pull + (goal - root) * (pull - last_pulls[among]) / (root - last_roots[among])
            otherwise = np.where(np.isfinite(high), (low + high) / 2, 8 * pull)
            pulls[among] = np.where((secant > low) & (secant < np.minimum(high, 8 * pull)), secant, otherwise)
            last_pulls[among], last_roots[among], last_values[among] = pull, root, value
            among = among[~(arrived | stuck)]
            if not len(among):
                break
    return found


def _started(quantities: Quantities, chosen: Array, starts: Array) -> tuple[Search, Array]:
    """A problem for each chosen quantity, and that quantity's spread where it starts."""
    search = quantities.likelihood.search(quantities.watch(chosen), starts)
    return search, np.fmax(quantities.likelihood.spread(search.slopes[:, 0], starts), 0)


def _soften(search: Search, spreads: Array, variances: Array) -> Array:
    """Set the stiffness of the pull, and return the variance that it behaves as."""
    soft = np.maximum(np.maximum(variances, spreads**2 / 10), 1e-200)
    search.weights[:, 0] = 1 / soft
    return soft


def _pulled(search: Search, among: Array, variances: Array, tolerance: float) -> tuple[Array, Array, Array]:
    """Settle. Return where on the profile each problem stands, the statistic there, and the force."""
    values = search.settle(tolerance, among).values[among, 0]
    force = (search.targets[among, 0] - values) * search.weights[among, 0]
    return values + force * variances, np.maximum(search.cost[among], 0) + force**2 * variances, force
