"""Readings as the network gets them: complete, less what the context predicts, and in units of what is left."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.data.clock import Clock
from offnominal.detectors.training import Span, Training
from offnominal.records import Record
from offnominal.words import DAY

CYCLES = {"day": DAY, "week": 7 * DAY}
_RIDGE, _FURTHEST = 1e-3, 1e6
_GLITCH = 10.0  # central ranges: a training value so far outside them is not learned from


class Features(Record):
    """The watched tags, then the context tags, then the clock."""

    columns: Array  # of a block
    states: Array  # for each column, the text state that it marks with 1; or -1, to take the value itself
    periods: tuple[int, ...] = ()  # of the clock's cycles
    zone: str | None = None

    @classmethod
    def choose(cls, training: Training, watched: Sequence[int], context: bool) -> Features:
        # Tags are ordered by the shape of their data, so that renaming one does not change its random first weights.
        values = np.ma.masked_invalid(training.rows.values)
        order = (
            (np.abs(values.anom(axis=0)).mean(axis=0) / values.std(axis=0)).filled(0).round(6).argsort(kind="stable")
        )
        schema, pairs = training.schema, [(column, -1) for column in order if column in watched]
        for column in order:
            if context and schema.tags[column].context:
                pairs += [(column, state) for state in range(len(schema.tags[column].states)) or [-1]]
        # A cycle that was seen only once cannot be told from a drift.
        periods = [period for period in CYCLES.values() if 2 * schema.step < period <= len(training) * schema.step / 2]
        columns, states = np.array(pairs).T.copy()
        timed = context and not schema.elapsed
        return cls(columns=columns, states=states, periods=tuple(periods) if timed else (), zone=schema.zone)

    def dependable(self, training: Training) -> int | None:
        """How many features a straight line may rest on. A few days' clock would pass a holiday off as every day."""
        return None if len(training) * training.schema.step >= CYCLES["week"] else len(self.columns)

    def __call__(self, block: Block) -> Array:
        values = block.values[:, self.columns]
        values = np.where((self.states < 0) | np.isnan(values), values, values == self.states)
        if not self.periods:
            return values
        phases = 2 * np.pi * (Clock(self.zone).wall(block.time)[:, None] % self.periods) / self.periods
        return np.hstack([values, np.sin(phases), np.cos(phases), np.sin(2 * phases), np.cos(2 * phases)])


class Scaling(Record):
    centre: Array  # (features,)
    spread: Array  # (features,)
    precision: Array  # (features, features) after centring and scaling: fills in what is missing
    baseline: Array  # (context features, tags) the linear prediction from the context, in spreads
    unit: Array  # (tags,) the spread, in plant units, about that prediction
    resolution: Array  # (tags,) in plant units

    @classmethod
    def fit(cls, features: Array, tags: int, fitted: Sequence[Span], dependable: int | None = None) -> Scaling:
        """Sizes come from all rows, and relations from the `fitted` ones. The baseline uses `dependable` features."""
        centre, spread, resolution = np.array([_sizes(column) for column in features.T]).T.copy()
        scaled = (np.concatenate([features[first:stop] for first, stop in fitted]) - centre) / spread
        complete = np.nan_to_num(scaled)
        for _ in range(4 if np.isnan(scaled).any() else 1):
            moments = complete.T @ complete / len(complete) + _RIDGE * np.eye(len(centre))
            precision = np.linalg.inv(moments)
            complete = _filled(scaled.copy(), precision)
        baseline, used = np.zeros((len(centre), tags)), slice(tags, dependable)
        baseline[used] = np.linalg.solve(moments[used, used], moments[used, :tags])
        baseline = baseline[tags:]
        left = (complete[:, :tags] - complete[:, tags:] @ baseline).std(axis=0) if len(baseline) else 1
        unit = np.maximum(spread[:tags] * np.maximum(left, 0.01), resolution[:tags])
        return cls(
            centre=centre,
            spread=spread,
            precision=precision,
            baseline=baseline,
            unit=unit,
            resolution=resolution[:tags],
        )

    def __call__(self, features: Array) -> tuple[Array, Array]:
        """The tags (rows, tags) and the context (rows, context features)."""
        scaled = _filled(np.clip((features - self.centre) / self.spread, -_FURTHEST, _FURTHEST), self.precision)
        tags, context = np.split(scaled, [len(self.unit)], axis=1)
        return (tags - context @ self.baseline) * self.gain, context

    @cached_property
    def gain(self) -> Array:
        """Each tag's whole spread, in its `unit`."""
        return self.spread[: len(self.unit)] / self.unit


def without_glitches(features: Array) -> Array:
    """NaN in place of wild readings, such as a historian's -9999."""
    ordered = np.sort(features, axis=0)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    low, high = np.take_along_axis(ordered, np.array([last // 200, last - last // 200]), axis=0)
    reach = np.where(high > low, _GLITCH * (high - low), np.inf)
    return np.where((features < low - reach) | (features > high + reach), np.nan, features)


def _sizes(column: Array) -> tuple[float, float, float]:
    """A feature's centre, spread and smallest step. A constant's step is taken as half its size."""
    known = column[np.isfinite(column)]
    steps = np.diff(np.unique(known))
    centre = known.mean() if len(known) else 0.0
    resolution = steps.min() if len(steps) else abs(centre) / 2 or 0.5
    return centre, max(known.std() if len(known) else 0, resolution), resolution


def _filled(scaled: Array, precision: Array) -> Array:
    """Each missing value becomes its likeliest one, given the rest of its row."""
    missing = np.isnan(scaled)
    rows = np.flatnonzero(missing.any(axis=1))
    scaled[missing] = 0
    patterns: dict[bytes, list[int]] = {}
    for row in rows.tolist():
        patterns.setdefault(missing[row].tobytes(), []).append(row)
    for alike in patterns.values():
        gaps = np.flatnonzero(missing[alike[0]])
        pull = precision[gaps] @ scaled[alike].T
        scaled[np.array(alike)[:, None], gaps] = -np.linalg.solve(precision[np.ix_(gaps, gaps)], pull).T
    return scaled
