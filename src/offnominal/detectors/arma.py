"""Autoregressive moving-average forecasts, by exact maximum likelihood."""

from collections import Counter
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field
lazy from scipy.optimize import least_squares

from offnominal.arrays import Array, kernel
from offnominal.detectors.forecaster import Forecaster, ForecastSettings, TagModel, least_error
from offnominal.words import listing

_MOST_AR, _MOST_MA = 5, 3  # of the orders that are tried
_LONG_AR = 24
_ORDER_ROWS = 20_000
_EDGE = 1 - 1e-6  # partial autocorrelations stay within this, so that the process has a variance
_WORST = 1e6  # the error of terms at which the filter breaks down
Order = Annotated[int, Field(ge=0, le=24)]


class ArmaSettings(ForecastSettings):
    order: tuple[Order, Order] | None = Field(
        default=None, description="The numbers of AR and MA terms. By default they are chosen from the data."
    )


class Process(TagModel):
    """x(t) = Σ ar[i] x(t-1-i) + e(t) + Σ ma[i] e(t-1-i), for the tag less its mean; e has the spread `noise`."""

    mean: float
    ar: Array
    ma: Array
    noise: float

    @classmethod
    def fit(cls, stretches: list[Array], settings: Any, like: Self | None = None) -> Self:
        readings = np.concatenate(stretches)
        seen = np.isfinite(readings)
        mean, scale, floor = np.nanmean(readings), np.nanstd(readings), least_error(readings)
        if scale <= floor:
            return cls(mean=mean, ar=np.zeros(0), ma=np.zeros(0), noise=floor)
        scaled = (readings - mean) / scale
        pieces = np.split(scaled, np.cumsum([len(stretch) for stretch in stretches])[:-1])
        ar, ma = (like.ar, like.ma) if like else _first_guess(pieces, settings.order)

        def process(free: Array) -> Any:
            terms = _terms(_EDGE * np.tanh(free[1 : 1 + len(ar)])), -_terms(_EDGE * np.tanh(free[1 + len(ar) :]))
            return cls.model_construct(mean=free[0], ar=terms[0], ma=terms[1], noise=1.0)

        def errors(free: Array, weighted: bool = True) -> Array:
            """Their sum of squares falls as the likelihood rises, once the noise is concentrated out."""
            model = process(free)
            expected, spread = np.hstack([model.forecast(model.start(), piece) for piece in pieces])
            whitened = np.nan_to_num(((scaled - expected) / spread)[seen], nan=_WORST, copy=False).clip(-_WORST, _WORST)
            return (
                whitened * np.exp(np.log(spread[seen & (spread != 1)]).sum() / len(whitened)) if weighted else whitened
            )

        start = np.concatenate([[0], np.arctanh(_partials(ar)), np.arctanh(_partials(-ma))])
        tolerance = 1e-5 if like else 1e-10  # a fold only sets the limit
        free = least_squares(errors, start, method="lm", ftol=tolerance, x_scale=1.0, max_nfev=40 * len(start)).x
        best, noise = process(free), scale * np.sqrt(np.mean(errors(free, False) ** 2))
        return cls(mean=mean + scale * best.mean, ar=best.ar, ma=best.ma, noise=max(noise, floor))

    @property
    def warm_up(self) -> int:
        return len(self.ar)

    @cached_property
    def _system(self) -> Array:
        """The state-space form: the first column of the transition, and how the noise enters."""
        system = np.zeros((2, max(len(self.ar), len(self.ma) + 1)))
        system[0, : len(self.ar)], system[1, : len(self.ma) + 1] = self.ar, [1, *self.ma]
        return system

    def start(self) -> Array:
        """The state's mean, on top of its stationary covariance."""
        size = self._system.shape[1]
        transition, covariance = np.eye(size, k=1), np.outer(self._system[1], self._system[1])
        transition[:, 0] = self._system[0]
        while 1e-9 < abs(transition).max() < 1e9:  # each turn doubles the terms of the series
            covariance, transition = covariance + transition @ covariance @ transition.T, transition @ transition
        memory = np.zeros((size + 2, size + 1))  # a border of zeros spares the filter its edge cases
        memory[1:-1, :-1] = covariance
        return memory

    def forecast(self, memory: Array, readings: Array) -> Array:
        return _filter(self._system, self.mean, self.noise, memory, readings)


class Arma(Forecaster):
    settings_type = ArmaSettings
    model_type = Process
    folds_refitted = 5

    models: tuple[Process, ...]

    def remarks(self) -> list[str]:
        orders = Counter(f"ARMA({len(model.ar)}, {len(model.ma)})" for model in self.models)
        return [f"Fitted {listing([order for order, _ in orders.most_common()])}."]


@kernel
def _filter(system: Array, mean: float, noise: float, memory: Array, readings: Array) -> Array:
    """The Kalman filter, which is exact from the first row and across missing ones."""
    ar, entry, state, covariance = system[0], system[1], memory[0], memory[1:]
    size, settled = len(ar), False
    forecasts, first = np.empty((2, len(readings))), np.zeros(size + 1)
    variance = spread = 1.0
    for row, reading in enumerate(readings):
        missing = np.isnan(reading)
        if missing or not settled:
            variance = max(covariance[0, 0], 1.0)
            spread, change = noise * np.sqrt(variance), 0.0
            for i in range(size):
                first[i] = covariance[0, i]
            for i in range(size):
                for j in range(size):
                    new = covariance[i + 1, j + 1] + entry[i] * entry[j]
                    if missing:
                        new += ar[i] * (ar[j] * variance + first[j + 1]) + ar[j] * first[i + 1]
                    else:
                        new -= first[i + 1] * first[j + 1] / variance
                    change, covariance[i, j] = max(change, abs(new - covariance[i, j])), new
            settled = change < 1e-13 and not missing
        forecasts[0, row], forecasts[1, row] = mean + state[0], spread
        level = state[0] if missing else reading - mean
        surprise = (level - state[0]) / variance
        for i in range(size):
            state[i] = ar[i] * level + state[i + 1] + first[i + 1] * surprise
    return forecasts


def _terms(partials: Array) -> Array:
    """A stationary autoregression from its partial autocorrelations (Durbin and Levinson)."""
    terms = partials.copy()
    for order in range(1, len(terms)):
        terms[:order] -= partials[order] * terms[:order][::-1]
    return terms


def _partials(terms: Array) -> Array:
    """The inverse of `_terms`, drawn in where the terms are not stationary."""
    partials = terms.copy()
    for order in range(len(terms) - 1, -1, -1):
        last = partials[order] = np.clip(partials[order], -0.999, 0.999)
        partials[:order] = (partials[:order] + last * partials[:order][::-1]) / (1 - last**2)
    return partials


def _first_guess(pieces: list[Array], order: tuple[int, int] | None) -> tuple[Array, Array]:
    """Hannan and Rissanen: regress on past readings and a long autoregression's errors, and take the least BIC."""
    series = np.concatenate([part for piece in pieces for part in (piece, [np.nan])])
    series = series[np.argmax(np.isfinite(series)) :][:_ORDER_ROWS]
    most_ar, most_ma = order or (_MOST_AR, _MOST_MA)

    def lagged(values: Array, lags: int) -> Array:
        return sliding_window_view(np.concatenate([np.zeros(lags), np.nan_to_num(values)]), lags + 1)[:, ::-1]

    def complete(lags: int) -> Array:
        """The rows whose past is all there or, if those are too few, all rows with a reading."""
        rows = np.asarray(lagged(np.isfinite(series), lags).all(axis=1))
        return rows if rows.sum() > 3 * lags + 20 else np.isfinite(series)

    lags = min(_LONG_AR, np.isfinite(series).sum() // 10)
    past, rows = lagged(series, lags), complete(max(lags + most_ma, most_ar))
    gram = past[rows].T @ past[rows]
    shocks = series - past[:, 1:] @ np.linalg.lstsq(gram[1:, 1:], gram[1:, 0])[0]
    design = np.hstack([lagged(series, most_ar), lagged(shocks, most_ma)[:, 1:]])[rows]
    gram, guesses = design.T @ design, []
    for p, q in [order] if order else product(range(most_ar + 1), range(most_ma + 1)):
        used = [*range(1, p + 1), *range(most_ar + 1, most_ar + q + 1)]
        terms = np.linalg.lstsq(gram[np.ix_(used, used)], gram[used, 0])[0]
        left = max(gram[0, 0] - terms @ gram[used, 0], 1e-10 * len(design))
        guesses.append((len(design) * np.log(left) + (p + q) * np.log(len(design)), terms[:p], terms[p:]))
    return min(guesses, key=lambda guess: guess[0])[1:]
