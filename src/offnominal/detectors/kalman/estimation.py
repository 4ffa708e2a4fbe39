"""From starting values to a fitted filter: on a sample of the rows first, where steps are cheap, then on all."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.filter import Filter
from offnominal.detectors.kalman.guess import LEAST_READINGS, Survey, first_filter, with_experience
from offnominal.detectors.kalman.kernels.layout import Trace
from offnominal.detectors.kalman.likelihood import Likelihood, Search, Slope, unknowns, with_unknowns
from offnominal.detectors.kalman.settings import KalmanSettings
from offnominal.detectors.kalman.starts import best_start
from offnominal.detectors.kalman.system import System
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.progress import track
from offnominal.words import SECOND

_SAMPLES = (2_000, 24_000)  # rows
_WORK = 4_000_000  # rows times unknowns times states squared; past this, even the last stage takes a sample


class Estimate(NamedTuple):
    filter: Filter
    search: Search
    likelihood: Likelihood
    slope: Slope
    converged: bool
    trace: Trace
    inputs: dict[str, float]  # typical values

    def fading(self) -> float:
        """The share of an error in the states that is gone a row later with no readings, in the slowest direction."""
        system, means = self.filter.system, self.filter.records()[0]["mean"]
        values = self.inputs | dict(zip(system.parameters + system.states, [*self.filter.parameters, *means]))
        roots = np.linalg.eigvals(system.slopes(values)[: len(means)])
        return 1 - (np.exp(roots.real * system.step / SECOND) if system.continuous else abs(roots)).max()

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
    guess = partial(first_filter, system.but(unscented=False), settings, survey)
    filter = guess(starts)
    search = _search(filter, settings, survey.floors)
    longest = max((settings.parameters[name].bounds[1] for name in system.durations), default=0)
    whole = Likelihood(training, np.log(1e8 * survey.spread**2), int(np.ceil(longest * SECOND / system.step)))
    if sum(max(stop - first - whole.skip - filter.settle, 0) for first, stop in training.spans) < LEAST_READINGS:
        raise InputError("The stretches of training are too short for the filter and its delays. Give longer ones.")
    whole = sample(whole, filter, max(_SAMPLES[-1], _WORK // (len(search.sizes) * len(system.states) ** 2)))
    stages = [sample(whole, filter, rows) for rows in _SAMPLES if 2 * rows < len(whole.training)] + [whole]
    filter = best_start(filter, guess, search, stages[0]).but(system=system)  # sigma points would only slow that search
    for likelihood in track(stages[1:] or stages, "Fitting the equations"):
        filter, slope, converged = search.climb(likelihood, filter, 0.05 if likelihood is whole else 0.3)
        trace = likelihood.whole_trace(filter)
        filter = with_experience(filter, trace)
    for tag, innovations in zip(system.sensors, trace.innovations.T):
        if np.isfinite(innovations).sum() < LEAST_READINGS / 2:
            raise InputError(f"The filter cannot follow {tag}. Check the equations' signs and the starting values.")
    return Estimate(filter, search, whole, slope, converged, trace, survey.inputs)


def sample(likelihood: Likelihood, filter: Filter, rows: int) -> Likelihood:
    """On about this many rows, in pieces from all over training."""
    training, system = likelihood.training, filter.system
    fresh = likelihood.freshness(filter).min()
    memory = max([likelihood.skip, *map(len, system.feed(filter.parameters.tolist()).start().values())])
    length = max(rows // 8, int(100 / fresh), 5 * memory)
    pieces = [(row, min(row + length, stop)) for first, stop in training.spans for row in range(first, stop, length)]
    stride = max(len(training) // max(rows, 8 * length), 1)
    return likelihood if stride == 1 else replace(likelihood, training=replace(training, spans=tuple(pieces[::stride])))


def _search(filter: Filter, settings: KalmanSettings, floors: Array) -> Search:
    system, noises = filter.system, unknowns(filter)[len(filter.parameters) :]
    least = np.concatenate([noises[: len(system.states)] * 1e-10, floors])
    bounds = [parameter.bounds for parameter in settings.parameters.values()]
    for name, noise, floor in zip(system.states + system.sensors, noises, least):
        bounds.append((max(settings.noise[name] ** 2, floor),) * 2 if name in settings.noise else (floor, noise * 1e10))
    sizes = [abs(parameter.start) or 1.0 for parameter in settings.parameters.values()]
    low, high = np.array(bounds).T
    return Search(low, high, np.concatenate([sizes, np.zeros(len(noises))]))
