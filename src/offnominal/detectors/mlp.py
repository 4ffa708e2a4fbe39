"""A small neural network that forecasts a tag from its own last readings."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from offnominal.arrays import Array
from offnominal.detectors.forecaster import Forecaster, ForecastSettings, TagModel, least_error
from offnominal.detectors.perceptron import Perceptron
from offnominal.errors import InputError

_LEAST_WINDOWS, _MOST_WINDOWS = 20, 8000


class MlpSettings(ForecastSettings):
    lags: int = Field(default=8, ge=1, le=500, description="How many past readings a forecast uses.")
    hidden: tuple[Annotated[int, Field(ge=1, le=512)], ...] = Field(
        default=(16,), min_length=1, max_length=4, description="The units in each hidden layer."
    )


class Network(TagModel):
    """Forecasts the next change from the last reading and the changes before it."""

    perceptron: Perceptron
    noise: float

    @classmethod
    def fit(cls, stretches: list[Array], settings: Any, like: Self | None = None) -> Self:
        series = np.concatenate([part for stretch in stretches for part in (np.full(settings.lags, np.nan), stretch)])
        gaps = np.cumsum(np.isnan(series))
        firsts = np.flatnonzero((gaps[settings.lags :] == gaps[: -settings.lags]) & ~np.isnan(series[: -settings.lags]))
        if len(firsts) < _LEAST_WINDOWS:
            if like:
                return like
            raise InputError(f"too few unbroken runs of {settings.lags + 1} readings. Give more data, or fewer lags.")
        firsts = np.random.default_rng(0).permutation(firsts)[:_MOST_WINDOWS]
        inputs = _inputs(series, firsts, settings.lags)
        changes = (series[firsts + settings.lags] - inputs[:, -1])[:, None]
        perceptron = Perceptron.fit(inputs, changes, settings.hidden, iterations=max(100, 300_000 // len(firsts)))
        noise = np.sqrt(np.mean((perceptron.predict(inputs) - changes) ** 2))
        return cls(perceptron=perceptron, noise=max(noise, least_error(series)))

    def start(self) -> Array:
        return np.full(len(self.perceptron.weights[0]), np.nan)

    def forecast(self, memory: Array, readings: Array) -> Array:
        series = np.concatenate([memory, readings])
        inputs = _inputs(series, np.arange(len(readings)), len(memory))
        memory[:] = series[len(readings) :]
        forecasts = np.empty((2, len(readings)))
        forecasts[0], forecasts[1] = inputs[:, -1] + self.perceptron.predict(inputs)[:, 0], self.noise
        return forecasts


class Mlp(Forecaster):
    settings_type = MlpSettings
    model_type = Network
    folds_refitted = 1

    models: tuple[Network, ...]


def _inputs(series: Array, firsts: Array, lags: int) -> Array:
    windows = series[firsts[:, None] + np.arange(lags)]
    windows[:, :-1] -= windows[:, 1:]
    return windows
