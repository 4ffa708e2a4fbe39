"""Evidence that builds up while a residual leans one way, and is dropped as soon as it stops leaning."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.signal import lfilter

from offnominal.arrays import Array, kernel
from offnominal.records import Record

WINDOWS = np.array([1.0, 4.0, 16.0, 64.0])  # rows
_WHITE = 1 / np.sqrt(2 * WINDOWS - 1)  # the spread of each running mean of white noise
_RELEASE = 6.0  # the log-odds, that a shift has ended, at which its evidence is dropped
_SHARED_RELEASE = 12.0  # the same, added up over the channels that clearly lean
_CLEAR = 4.0  # the z-score from which one does
_USUAL_DOUBT = 1.0  # the log-odds that noise gives while a shift lasts
_TAIL, _TAIL_SPREADS = 0.9999, 4.0  # a channel with heavy tails is widened until this quantile is so many spreads


class Accumulator(Record):
    """Running means of each channel over several windows, each measured against its own spread in normal running."""

    spreads: Array  # (windows, channels)

    @classmethod
    def fit(cls, stretches: Sequence[Array], finest: Array) -> Accumulator:
        """From normal (rows, channels) residuals. No channel counts as quieter than white noise of spread `finest`."""
        spreads = np.outer(_WHITE, finest)
        for channel in range(len(finest)):
            known = [stretch[:, channel][np.isfinite(stretch[:, channel])] for stretch in stretches]
            known = [series for series in known if len(series)]
            for index, window in enumerate(WINDOWS if known else ()):
                sizes = np.abs(np.concatenate([lfilter([1 / window], [1, 1 / window - 1], run) for run in known]))
                tail = np.quantile(sizes, _TAIL, method="lower")
                usual = np.sqrt(np.mean(np.minimum(sizes, tail) ** 2))
                white = spreads[0, channel] * _WHITE[index]
                spreads[index, channel] = max(usual, tail / _TAIL_SPREADS, white)
        return cls(spreads=spreads)

    def start(self) -> Array:
        """For each channel and window, the mean and the doubt that it still holds."""
        return np.zeros((*self.spreads.shape[::-1], 2))

    def __call__(self, means: Array, residuals: Array) -> Array:
        """The z-score of each channel's most unusual mean, or 0 where it is missing. `means` moves on."""
        scores = np.zeros(residuals.shape)
        _accumulate(np.ascontiguousarray(residuals), self.spreads, means, scores)
        return scores


@kernel
def _accumulate(residuals: Array, spreads: Array, means: Array, scores: Array) -> None:
    for row in range(len(residuals)):
        shared = 0.0
        for channel in range(residuals.shape[1]):
            residual, most = residuals[row, channel], 0.0
            for window in range(1, len(WINDOWS) if np.isfinite(residual) else 0):
                mean, doubt = means[channel, window, 0], means[channel, window, 1]
                # A CUSUM of "no shift" against "a shift of this mean", or a fault would leave a long tail.
                doubt = max(doubt + mean * (mean / 2 - residual) / spreads[0, channel] ** 2, 0.0)
                means[channel, window, 1] = doubt
                if abs(mean) > _CLEAR * spreads[window, channel]:
                    most = max(most, doubt - _USUAL_DOUBT)
            shared += most
        release = _RELEASE if shared <= _SHARED_RELEASE else 0.0  # channels that lean together stop together
        for channel in range(residuals.shape[1]):
            residual, ended = residuals[row, channel], False
            for window in range(len(WINDOWS) if np.isfinite(residual) else 0):
                ended = ended or means[channel, window, 1] > release
                if ended:
                    means[channel, window, 0] = means[channel, window, 1] = 0.0
                mean = means[channel, window, 0] + (residual - means[channel, window, 0]) / WINDOWS[window]
                means[channel, window, 0] = mean
                if abs(mean) > abs(scores[row, channel]) * spreads[window, channel]:
                    scores[row, channel] = mean / spreads[window, channel]
