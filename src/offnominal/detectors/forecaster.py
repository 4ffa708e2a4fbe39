"""What `arma` and `mlp` share: each tag is judged against a forecast from its own past."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field
lazy from scipy.signal import lfilter

from offnominal.arrays import Array, kernel
from offnominal.data.block import Block
from offnominal.detectors.protocol import Detector, Evidence, Fitted, Settings, State, held_out
from offnominal.detectors.strongest import keep_strongest
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.progress import track
from offnominal.records import Record
from offnominal.words import listing

LEAST_READINGS = 60
_MEMORY = 16  # rows over which errors of one sign add up
_BAND = 3.0


class ForecastSettings(Settings):
    tags: tuple[str, ...] = Field(default=("*",), min_length=1, description="The tags to forecast, as names or globs.")


class TagModel(Record):
    """A model of one tag."""

    @classmethod
    @abstractmethod
    def fit(cls, stretches: list[Array], settings: ForecastSettings, like: Self | None = None) -> Self:
        """Learn from the tag's stretches. `like` is the same tag's model from all rows, whose form is to be kept."""

    @property
    def warm_up(self) -> int:
        """Readings at the start of a stretch that have too little past to be judged."""
        return 0

    @abstractmethod
    def start(self) -> Array: ...

    @abstractmethod
    def forecast(self, memory: Array, readings: Array) -> Array:
        """Each reading's forecast from those before it, and that forecast's standard error: (2, rows)."""


class Forecaster(Detector):
    model_type: ClassVar[type[TagModel]]
    folds_refitted: ClassVar[int]

    columns: Array
    models: tuple[TagModel, ...]
    widths: Array  # (tags, 2): the spread of one error and of their running mean, in standard errors

    @classmethod
    def fit(cls, settings: ForecastSettings, training: Training) -> Fitted:
        schema, folds = training.schema, training.folds[-cls.folds_refitted :]
        columns = [column for column in schema.select(settings.tags) if not schema.tags[column].states]
        columns = [column for column in columns if not schema.tags[column].context]
        readings = np.isfinite(training.rows.values[:, columns]).sum(axis=0)
        few = [schema.names[column] for column, count in zip(columns, readings) if count < LEAST_READINGS]
        columns = [column for column in columns if schema.names[column] not in few]
        if not columns:
            raise InputError(
                f"None of {listing(settings.tags)} is a numeric tag with {LEAST_READINGS} readings or more."
            )
        whole = cls._learn(settings, training, columns, [None] * len(columns))
        raw = held_out(
            training, lambda fold: cls._learn(settings, training.without(fold), columns, whole.models), folds
        )
        remarks = [f"Left out {listing(few)}, with under {LEAST_READINGS} readings."] if few else []
        return Fitted(whole, raw, remarks + whole.remarks())

    @classmethod
    def _learn(cls, settings: ForecastSettings, training: Training, columns: list[int], likes: Sequence) -> Self:
        models, widths = [], []
        pairs = list(zip(columns, likes))
        for column, like in track(pairs, "Fitting forecasts") if len(pairs) > 1 else pairs:
            stretches = [block.values[:, column].copy() for block in training.stretches()]
            sparse = like is not None and sum(np.isfinite(stretch).sum() for stretch in stretches) < LEAST_READINGS / 2
            try:
                models.append(like if sparse else cls.model_type.fit(stretches, settings, like))
            except InputError as error:
                raise InputError(f"{training.schema.names[column]}: {error}") from None
            widths.append(_widths(models[-1], stretches))
        names = tuple(training.schema.names[column] for column in columns)
        return cls(subjects=names, columns=np.array(columns), models=tuple(models), widths=np.array(widths))

    def remarks(self) -> list[str]:
        return []

    def start(self) -> State:
        return {"drift": np.array([[0.0, model.warm_up] for model in self.models])} | {
            str(tag): model.start() for tag, model in enumerate(self.models)
        }

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        for tag, model in enumerate(self.models):
            readings = block.values[:, self.columns[tag]].copy()
            forecasts = model.forecast(state[str(tag)], readings)
            _judge(readings, forecasts, tag, self.widths, state["drift"], evidence.parts, evidence.bands)
        keep_strongest(evidence.parts, evidence.raw)


def least_error(readings: Array) -> float:
    """A floor for a standard error, so that a constant tag stays watched."""
    return float(np.nanstd(readings) * 1e-6 + abs(np.nanmean(readings)) * 1e-9) or 1e-9


def _widths(model: TagModel, stretches: list[Array]) -> list[float]:
    """Spreads that cover the tails of training, which are seldom Gaussian."""
    forecasts = np.hstack([model.forecast(model.start(), stretch) for stretch in stretches])
    errors = (np.concatenate(stretches) - forecasts[0]) / forecasts[1]
    errors = errors[np.isfinite(errors)]
    width = max(1.0, np.quantile(abs(errors), 0.999) / 3.3)
    drifts = lfilter([1 / _MEMORY], [1, 1 / _MEMORY - 1], (errors / width).clip(-_BAND, _BAND))
    return [width, max((2 * _MEMORY - 1) ** -0.5, np.quantile(abs(drifts), 0.999) / 3.3)]


@kernel
def _judge(
    readings: Array, forecasts: Array, tag: int, widths: Array, drift: Array, parts: Array, bands: Array
) -> None:
    """`drift` holds each tag's running mean error, and how much of its warm-up is left."""
    for row, reading in enumerate(readings):
        expected, spread = forecasts[0, row], forecasts[1, row] * widths[tag, 0]
        error = parts[row, tag] = (reading - expected) / spread
        bands[row, tag, 0], bands[row, tag, 1] = reading, expected
        bands[row, tag, 2], bands[row, tag, 3] = expected - _BAND * spread, expected + _BAND * spread
        if not np.isnan(error) and drift[tag, 1] > 0:
            drift[tag, 1], parts[row, tag] = drift[tag, 1] - 1, np.nan
        elif not np.isnan(error):
            drift[tag, 0] += (min(max(error, -_BAND), _BAND) - drift[tag, 0]) / _MEMORY  # a spike leaves no tail
            parts[row, tag] = min(max(abs(error), abs(drift[tag, 0]) / widths[tag, 1]), 1e15) ** 2
