"""From starting values that may be ten times off to the neighbourhood of the best fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.filter import Filter
from offnominal.detectors.kalman.guess import with_experience
from offnominal.detectors.kalman.kernels.layout import plain
from offnominal.detectors.kalman.likelihood import Likelihood, Search, unknowns, with_unknowns
from offnominal.equations import names
from offnominal.errors import InputError
from offnominal.progress import track

Guess = Callable[[Array], Filter]  # a first filter, from values of the parameters
_CANDIDATES, _CLIMBS = 60, 8


def best_start(first: Filter, guess: Guess, search: Search, likelihood: Likelihood) -> Filter:
    """Climb from the user's values, then from promising ones up to ten times off, until the best top is found twice."""
    best_cost, best = _climbed(first, guess, search, likelihood)
    count = len(first.parameters)
    factors = 10.0 ** np.random.default_rng(0).integers(-1, 2, (_CANDIDATES, count))
    candidates = np.unique(np.clip(first.parameters * factors, search.low[:count], search.high[:count]), axis=0)
    others = [values for values in candidates if (values != first.parameters).any()]
    others.sort(key=lambda values: np.log(_misfits(first.but(parameters=values), likelihood)).sum())
    for values in track(others[:_CLIMBS], "Trying starting values"):
        with suppress(InputError):  # the equations have no value there
            cost, filter = _climbed(guess(values), guess, search, likelihood)
            stuck = ((filter.parameters == values) & (search.low < search.high)[:count]).any()  # on a plateau
            if abs(cost - best_cost) < 3 and np.allclose(filter.parameters, best.parameters, 0.1, 0) and not stuck:
                break
            if cost < best_cost - 3:
                best_cost, best = cost, filter
    return best


def _climbed(filter: Filter, guess: Guess, search: Search, likelihood: Likelihood) -> tuple[float, Filter]:
    hidden = _hidden(filter, likelihood)
    if hidden.any():
        with suppress(InputError):
            filter = guess(_simulating(hidden, filter, search, likelihood).parameters)
    filter = _roughly_climbed(filter, search, likelihood)
    filter = _with_best_durations(with_experience(filter, likelihood.whole_trace(filter)), search, likelihood)
    filter = search.climb(likelihood, filter, 0.3)[0]
    return likelihood.cost(filter), filter


def _hidden(filter: Filter, likelihood: Likelihood) -> Array:
    """Which states are read seldom or never."""
    system, fresh = filter.system, likelihood.freshness(filter)
    frequent = [tree for tree, share in zip(system.plain[len(system.states) :], fresh) if share > fresh.max() / 3]
    return ~np.isin(system.states, names(*frequent))


def _simulating(hidden: Array, filter: Filter, search: Search, likelihood: Likelihood) -> Filter:
    """A climb in which hidden states are never corrected. Far from the top, corrections would make them chaotic."""
    states, _ = filter.records()
    states["noise"][hidden] *= 1e-8
    states["variance"][hidden] *= 1e-8
    low, high, places = search.low.copy(), search.high.copy(), len(filter.parameters) + np.flatnonzero(hidden)
    low[places] = high[places] = states["noise"][hidden]
    return _roughly_climbed(filter.but(states=plain(states)), replace(search, low=low, high=high), likelihood)


def _roughly_climbed(filter: Filter, search: Search, likelihood: Likelihood) -> Filter:
    """Far from the top, steps are wild unless the misfit counts as noise and the parameters keep their signs."""
    count, values, signs = len(filter.parameters), unknowns(filter), np.zeros(len(search.sizes))
    values[count:] *= np.clip(_misfits(filter, likelihood).max(), 1, 1e8)
    signs[:count] = np.sign(filter.parameters)
    nearest = np.minimum(search.sizes / 300, abs(values))
    low = np.where(signs > 0, np.maximum(search.low, nearest), search.low)
    high = np.where(signs < 0, np.minimum(search.high, -nearest), search.high)
    rough = replace(search, low=low, high=high, inertia=4.0)
    return rough.climb(likelihood, with_unknowns(filter, np.clip(values, low, high)), 1.0)[0]


def _misfits(filter: Filter, likelihood: Likelihood) -> Array:
    """Each sensor's mean squared innovation, over what the filter expects of it."""
    trace = likelihood.whole_trace(filter)
    squares = trace.innovations**2 / trace.variances
    return np.nan_to_num(np.nansum(squares, axis=0) / np.isfinite(squares).sum(axis=0), nan=1e30) + 1e-30


def _with_best_durations(filter: Filter, search: Search, likelihood: Likelihood) -> Filter:
    """A delay's likelihood has many peaks, so try its whole range."""
    for at in map(filter.system.parameters.index, filter.system.durations):
        trials = np.tile(unknowns(filter), (42, 1))
        trials[1:, at] = np.linspace(search.low[at], search.high[at], 41)
        filter = min((with_unknowns(filter, trial) for trial in np.unique(trials, axis=0)), key=likelihood.cost)
    return filter
