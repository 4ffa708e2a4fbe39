"""From starting values to a fitted filter: on a sample of the rows first, where steps are cheap, then on all."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.filter import Filter
from offnominal.detectors.kalman.guess import LEAST_READINGS, Survey, first_filter
from offnominal.detectors.kalman.kernels.layout import Trace, plain
from offnominal.detectors.kalman.likelihood import Likelihood, Search, Slope, unknowns, with_unknowns
from offnominal.detectors.kalman.settings import KalmanSettings
from offnominal.detectors.kalman.system import System
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.progress import track
from offnominal.words import SECOND

_SAMPLES = (3_000, 24_000)  # rows
_WORK = 4_000_000  # rows times unknowns times states squared; past this, even the last stage takes a sample
_CANDIDATES, _CLIMBS = 60, 8


class Estimate(NamedTuple):
    filter: Filter
    search: Search
    likelihood: Likelihood
    slope: Slope
    converged: bool
    trace: Trace

    def without(self, fold: int) -> Filter:
        """The filter as the other folds alone would have it, by one scoring step."""
        values = unknowns(self.filter)
        gradient, information = (np.delete(part, fold, axis=0).sum(axis=0) for part in self.slope)
        step = self.search.step(values, gradient, information, 1e-6)
        # Along a direction that the data leaves open, a long step would leave the curved ridge.
        step /= max(1, 10 * self.search.reach(values, step))
        return with_unknowns(self.filter, self.search.moved(values, step))


def estimate(system: System, settings: KalmanSettings, training: Training) -> Estimate:
    starts = np.array([parameter.start for parameter in settings.parameters.values()], float)
    survey = Survey.of(system, starts, training.rows)
    guess = partial(first_filter, system, settings, survey)
    filter = guess(starts)
    search = _search(filter, settings, survey.floors)
    longest = max((settings.parameters[name].bounds[1] for name in system.durations), default=0)
    whole = Likelihood(training, np.log(1e8 * survey.spread**2), int(np.ceil(longest * SECOND / system.step)))
    if sum(max(stop - first - whole.skip - filter.settle, 0) for first, stop in training.spans) < LEAST_READINGS:
        raise InputError("The stretches of training are too short for the filter and its delays. Give longer ones.")
    whole = sample(whole, filter, max(_SAMPLES[-1], _WORK // (len(search.sizes) * len(system.states) ** 2)))
    stages = [sample(whole, filter, rows) for rows in _SAMPLES if 2 * rows < len(whole.training)] + [whole]
    filter = _best_of_several_climbs(filter, guess, search, stages[0])
    for likelihood in track(stages[1:] or stages, "Fitting the equations"):
        filter, slope, converged = search.climb(likelihood, filter, 0.05 if likelihood is whole else 0.3)
        trace = likelihood.whole_trace(filter)
        filter = _with_experience(filter, trace)
    for tag, innovations in zip(system.sensors, trace.innovations.T):
        if np.isfinite(innovations).sum() < LEAST_READINGS / 2:
            raise InputError(f"The filter cannot follow {tag}. Check the equations' signs and the starting values.")
    return Estimate(filter, search, whole, slope, converged, trace)


def sample(likelihood: Likelihood, filter: Filter, rows: int) -> Likelihood:
    """On about this many rows, in pieces from all over training."""
    training, system = likelihood.training, filter.system
    fresh = (training.rows.quality[:, [system.columns[tag] for tag in system.sensors]] == 0).mean(axis=0).min()
    memory = max([likelihood.skip, *map(len, system.feed(filter.parameters.tolist()).start().values())])
    length = max(rows // 8, int(100 / fresh), 5 * memory)
    pieces = [(row, min(row + length, stop)) for first, stop in training.spans for row in range(first, stop, length)]
    stride = max(len(training) // max(rows, 8 * length), 1)
    return likelihood if stride == 1 else replace(likelihood, training=replace(training, spans=tuple(pieces[::stride])))


def _best_of_several_climbs(
    first: Filter, guess: Callable[[Array], Filter], search: Search, likelihood: Likelihood
) -> Filter:
    """Climb from the user's values, then from promising ones up to ten times off, until the best top is found twice."""

    def climbed(filter: Filter) -> tuple[float, Filter]:
        # Far from the top, the misfit must count as noise, or the first steps are wild.
        values = unknowns(filter)
        values[len(filter.parameters) :] *= np.clip(_misfits(filter, likelihood).max(), 1, 1e8)
        filter = search.climb(likelihood, with_unknowns(filter, np.clip(values, search.low, search.high)), 1.0)[0]
        filter = _with_best_durations(_with_experience(filter, likelihood.whole_trace(filter)), search, likelihood)
        filter = search.climb(likelihood, filter, 0.3)[0]
        return likelihood.cost(filter), filter

    best_cost, best = climbed(first)
    count = len(first.parameters)
    factors = 10.0 ** np.random.default_rng(0).integers(-1, 2, (_CANDIDATES, count))
    candidates = np.unique(np.clip(first.parameters * factors, search.low[:count], search.high[:count]), axis=0)
    others = [values for values in candidates if (values != first.parameters).any()]
    others.sort(key=lambda values: np.log(_misfits(first.but(parameters=values), likelihood)).sum())
    for values in track(others[:_CLIMBS], "Trying starting values"):
        with suppress(InputError):  # the equations have no value there
            cost, filter = climbed(guess(values))
            stuck = ((filter.parameters == values) & (search.low < search.high)[:count]).any()  # on a plateau
            if abs(cost - best_cost) < 3 and np.allclose(filter.parameters, best.parameters, 0.1, 0) and not stuck:
                break
            if cost < best_cost - 3:
                best_cost, best = cost, filter
    return best


def _misfits(filter: Filter, likelihood: Likelihood) -> Array:
    """Each sensor's mean squared innovation, over what the filter expects of it."""
    trace = likelihood.whole_trace(filter)
    squares = trace.innovations**2 / trace.variances
    return np.nan_to_num(np.nansum(squares, axis=0) / np.isfinite(squares).sum(axis=0), nan=1e30) + 1e-30


def _search(filter: Filter, settings: KalmanSettings, floors: Array) -> Search:
    system, noises = filter.system, unknowns(filter)[len(filter.parameters) :]
    least = np.concatenate([noises[: len(system.states)] * 1e-10, floors])
    bounds = [parameter.bounds for parameter in settings.parameters.values()]
    for name, noise, floor in zip(system.states + system.sensors, noises, least):
        bounds.append((max(settings.noise[name] ** 2, floor),) * 2 if name in settings.noise else (floor, noise * 1e10))
    sizes = [abs(parameter.start) or 1.0 for parameter in settings.parameters.values()]
    low, high = np.array(bounds).T
    return Search(low, high, np.concatenate([sizes, np.zeros(len(noises))]))


def _with_experience(filter: Filter, trace: Trace) -> Filter:
    """With the states' range as the prior, and with how rough their increments and how large the innovations are."""
    states, sensors = filter.records()
    judged = np.isfinite(trace.innovations)
    settled = judged.any(axis=1)
    if judged.any(axis=0).all():
        means = trace.means[settled]
        states["mean"] = means.mean(axis=0)
        states["variance"] = 4 * means.var(axis=0) + 100 * states["noise"] + 1e-6 * states["variance"]
        jolts = np.nan_to_num(np.diff(trace.increments, axis=0)[settled[:-1] & settled[1:]] ** 2)
        states["blind"] = (np.quantile(jolts, 0.9999, axis=0) if len(jolts) else states["blind"]) + states["noise"]
        sensors["usual"] = [np.median(column[used]) for column, used in zip(trace.variances.T, judged.T)]
    return filter.but(states=plain(states), sensors=plain(sensors))


def _with_best_durations(filter: Filter, search: Search, likelihood: Likelihood) -> Filter:
    """A delay's likelihood has many peaks, so try its whole range."""
    for at in map(filter.system.parameters.index, filter.system.durations):
        trials = np.tile(unknowns(filter), (42, 1))
        trials[1:, at] = np.linspace(search.low[at], search.high[at], 41)
        filter = min((with_unknowns(filter, trial) for trial in np.unique(trials, axis=0)), key=likelihood.cost)
    return filter
