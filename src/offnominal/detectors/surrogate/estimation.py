"""From rows of history to the best fit, the sensors' noise and the likelihood."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.surrogate.history import History, principal_axes
from offnominal.detectors.surrogate.likelihood import Likelihood
from offnominal.detectors.surrogate.sampling import latin_hypercube
from offnominal.detectors.surrogate.search import Search
from offnominal.detectors.surrogate.simulator import Simulator
from offnominal.errors import InputError
from offnominal.words import count, listing

_SCREENED, _STARTS, _SCREENING_ROWS = 128, 12, 64
_TOLERANCE, _SCREENING_TOLERANCE, _MOST_ROUNDS = 1e-10, 1e-6, 12
_WILD = 10.0  # robust standard deviations
_RIVAL_RISE, _RIVAL_DISTANCE = 16.0, 0.01
_BATCHES, _BY_CHANCE = 20, 2.2  # the variance of so many batch means is this many times too large 1 time in 500
# A surrogate errs alike at like operating points, so its error averages out over this many rows and no more.
_INDEPENDENT_ERRORS = 10


class Estimate(NamedTuple):
    likelihood: Likelihood
    history: History  # every row that was used, in full
    rows: Array  # their numbers
    scatter: dict[str, float]  # the standard deviation of each sensor's readings about the model
    wild: int  # readings left out as spikes


class _Sensor(NamedTuple):
    """What one sensor's misses say about it."""

    kept: Array  # (rows,) readings that are no spikes
    scatter: float
    freedom: float
    noise: float
    variance: float  # at which each reading counts


def estimate(simulator: Simulator, tags: Any, names: Sequence[str], stated: Mapping[str, float]) -> Estimate:
    """Fit the named sensors' readings, in a frame or in arrays by tag. Noise that is not stated is estimated."""
    screened = latin_hypercube(_SCREENED, len(simulator.uncertain))
    rows, known, readings = _usable_rows(simulator, tags, names)
    present = np.isfinite(readings) & _defined(simulator, known, screened[:8])
    columns = {name: simulator.output(name) for name in names}
    history = History(known=known, readings=np.where(present, readings, 0.0), weights=present * 1.0)
    for name, column in columns.items():
        if not len(read := readings[present[:, column], column]):
            raise InputError(
                f"On no row has {name} both a reading and a value in the model. Check it, or leave it out of `sensors`."
            )
        history.weights[:, column] /= stated.get(name, _robust_deviation(read) or 1) ** 2 + simulator.error[column] ** 2

    for round_ in range(_MOST_ROUNDS):
        if round_ < 2:  # again once the spikes are out, and the sensors are weighed rightly
            fits = _local_fits(simulator, history.take(history.spread(_SCREENING_ROWS)), screened)
        fits[0] = _descend(simulator, history, fits[:1]).position[0]
        axes, determined = principal_axes(history.misfit(simulator, fits[:1]).curvature[0])
        absorbed = history.leverages(simulator, fits[0], axes[:, determined]).sum(axis=0)
        predicted, weights, sensors = history.predictions(simulator, fits[0]), np.zeros_like(readings), {}
        for name, column in columns.items():
            expected = np.where(present[:, column], predicted[:, column], np.nan)
            sensor = _sensor(readings[:, column], expected, absorbed[column], stated.get(name), simulator.error[column])
            sensors[name], weights[:, column] = sensor, sensor.kept / sensor.variance
        settled, history = np.allclose(weights, history.weights, rtol=0.01, atol=0), history.but(weights=weights)
        if settled:
            break

    freedoms = {name: sensor.freedom for name, sensor in sensors.items() if name not in stated}
    if short := [name for name, freedom in freedoms.items() if freedom < 1.99]:
        raise InputError(
            f"With {count(len(rows), 'usable row')}, the noise of {listing(short)} cannot be estimated. "
            "Give it under `noise`, or give more rows."
        )
    noise = np.array([sensors[name].noise if name in sensors else stated.get(name, 0.0) for name in simulator.outputs])
    freedom = min(freedoms.values(), default=None)
    likelihood = Likelihood(simulator=simulator, history=history, fits=fits, noise=noise, freedom=freedom)
    scatter, wild = {name: sensor.scatter for name, sensor in sensors.items()}, present.sum() - (weights > 0).sum()
    return Estimate(refitted(likelihood, history), history, rows, scatter, int(wild))


def refitted(likelihood: Likelihood, history: History) -> Likelihood:
    """The likelihood under another history with much the same best fit, summarised."""
    simulator = likelihood.simulator
    best = _descend(simulator, history, likelihood.fits[:1]).position
    summary = history.summary(simulator, best[0])
    rivals = _descend(simulator, summary, likelihood.fits)
    rise = rivals.cost - summary.cost(simulator, best)
    fits = _distinct(np.vstack([best, rivals.position[(rise > -1e-3) & (rise < _RIVAL_RISE)]]))
    return likelihood.but(history=summary, fits=fits)


def _usable_rows(simulator: Simulator, tags: Any, sensors: Sequence[str]) -> tuple[Array, Array, Array]:
    """Their numbers, their known inputs, and their readings of every output: NaN but for the sensors."""
    outputs = [simulator.output(name) for name in sensors]
    if absent := [name for name in (*simulator.known, *sensors) if name not in tags]:
        raise InputError(f"The history has no {listing(absent)}.")
    columns = np.column_stack([simulator.numbers(name, tags[name]) for name in (*simulator.known, *sensors)])
    known, measured = np.hsplit(np.where(np.abs(columns) < 1e100, columns, np.nan), [len(simulator.known)])
    rows = np.flatnonzero(simulator.covers(known) & np.isfinite(measured).any(axis=1))
    if not len(rows):
        raise InputError(
            f"No row has a reading of {listing(sensors)} with every known input present and within the model's range. "
            "Check the tags' units against the model's."
        )
    readings = np.full((len(rows), len(simulator.outputs)), np.nan)
    readings[:, outputs] = measured[rows]
    return rows, known[rows], readings


def _descend(simulator: Simulator, history: History, starts: Array, tolerance: float = _TOLERANCE) -> Search:
    return Search(partial(history.misfit, simulator), starts).settle(tolerance)


def _local_fits(simulator: Simulator, history: History, screened: Array) -> Array:
    """Where descents from the most promising positions end, best first."""
    search = _descend(
        simulator, history, screened[np.argsort(history.cost(simulator, screened))[:_STARTS]], _SCREENING_TOLERANCE
    )
    return _distinct(search.position[np.argsort(search.cost)])


def _distinct(positions: Array) -> Array:
    close = np.abs(positions - positions[:, None]).max(axis=-1) < _RIVAL_DISTANCE
    return positions[~np.tril(close, -1).any(axis=1)]


def _defined(simulator: Simulator, known: Array, positions: Array) -> Array:
    """(rows, outputs) where the model mostly has a value, unlike a stopped pump that divides by 0."""
    if not isinstance(simulator.source, tuple):
        return np.array(True)
    votes = np.sum([np.isfinite(simulator.predict(known, position)) for position in positions], axis=0)
    return votes >= np.maximum(votes.max(axis=0) / 2, 1)


def _sensor(readings: Array, predicted: Array, absorbed: float, stated: float | None, error: float) -> _Sensor:
    kept = np.isfinite(readings - predicted)
    readings, predicted = readings[kept], predicted[kept]
    misses = readings - predicted
    if len(misses) >= _BATCHES:
        # A spike is far from the model's own range too: a pump that seldom runs is noisier then, and that is no spike.
        far = max(_WILD * max(_robust_deviation(misses), stated or 0), np.ptp(predicted) / 2)
        tame = np.abs(misses - np.median(misses)) <= far
        kept[kept], misses = tame, misses[tame]
    # A meter that reads exactly 0 at rest, as the model does, says nothing of its noise.
    freedom = float(max(int(np.count_nonzero(misses)), min(len(misses), _BATCHES)) - absorbed)
    scatter = float(np.sqrt(misses @ misses / max(freedom, 1.0)))
    noise = stated or max(scatter, 1e-6 * (np.median(np.abs(readings)) or np.abs(readings).max() or 1.0))
    return _Sensor(kept, scatter, freedom, noise, _long_run_variance(misses, noise, error))


def _robust_deviation(values: Array) -> float:
    """From the middle 90%, which a coarse sensor or a plant that mostly rests does not shrink to nothing."""
    low, high = np.quantile(values, [0.05, 0.95])
    return (high - low) / 3.29 or float(values.std())


def _long_run_variance(residuals: Array, noise: float, error: float) -> float:
    """The variance at which a past reading counts: more than its own, where misses persist from row to row."""
    variance = noise**2 + error**2 * max(len(residuals) / _INDEPENDENT_ERRORS, 1)
    size = len(residuals) // _BATCHES
    if size < 3:
        return variance
    batched = size * residuals[: size * _BATCHES].reshape(_BATCHES, size).mean(axis=1).var(ddof=1)
    return max(batched, variance) if batched > _BY_CHANCE * max(noise**2, residuals.var()) else variance
