"""Past readings as a sum of squares, and a few rows that can stand for a year of them."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.optimize import nnls

from offnominal.arrays import Array
from offnominal.detectors.surrogate.kernels import add_history
from offnominal.detectors.surrogate.search import Misfit
from offnominal.detectors.surrogate.simulator import Simulator
from offnominal.records import Record

KEPT_WHOLE = 32  # rows; a longer history is summarised
_POINTS_AT_ONCE = 2048
_CANDIDATES, _PLAIN_ROWS = 128, 12


class History(Record):
    known: Array  # (rows, known)
    readings: Array  # (rows, outputs)
    weights: Array  # (rows, outputs) 1/variance; 0 where there is no reading

    def take(self, rows: Array | slice) -> History:
        return History(known=self.known[rows], readings=self.readings[rows], weights=self.weights[rows])

    def spread(self, most: int) -> Array:
        """The numbers of up to this many rows, from all through the history."""
        rows = len(self.known)
        return np.sort(np.random.default_rng(0).choice(rows, min(most, rows), replace=False))

    def misfit(self, simulator: Simulator, positions: Array) -> Misfit:
        problems, size = positions.shape
        misfit = Misfit(np.zeros(problems), np.zeros((problems, size)), np.zeros((problems, size, size)))
        for rows in self._pieces(problems):
            values, slopes = simulator.linearise(self.known[rows], positions[:, None])
            values, slopes = values.reshape(problems, -1), slopes.reshape(problems, -1, size)
            add_history(values, slopes, self.readings[rows].ravel(), self.weights[rows].ravel(), *misfit)
        return misfit

    def cost(self, simulator: Simulator, positions: Array) -> Array:
        """The misfit without its slopes; infinite where the model is undefined."""
        cost = np.zeros(len(positions))
        for rows in self._pieces(len(positions)):
            misses = simulator.predict(self.known[rows], positions[:, None]) - self.readings[rows]
            cost += np.where(self.weights[rows] > 0, self.weights[rows] * misses**2, 0.0).sum(axis=(1, 2))
        return np.where(np.isnan(cost), np.inf, cost)

    def predictions(self, simulator: Simulator, position: Array) -> Array:
        return np.concatenate([simulator.predict(self.known[rows], position) for rows in self._pieces(1)])

    def leverages(self, simulator: Simulator, position: Array, axes: Array) -> Array:
        """(rows, outputs) how much of each reading the fit absorbs."""
        pieces = (self.take(rows)._whitened(simulator, position, axes) for rows in self._pieces(1))
        return np.concatenate([np.square(piece).sum(axis=-1) for piece in pieces])

    def summary(self, simulator: Simulator, best: Array) -> History:
        """A few weighted rows whose misfit has, at the best fit, the same slope and curvature as that of all rows.

        They are still rows, passed through the model, so a curved valley stays curved. A Gaussian would straighten it.
        """
        if len(self.known) <= KEPT_WHOLE:
            return self
        _, (gradient,), (curvature,) = self.misfit(simulator, best[None])
        axes, determined = principal_axes(curvature)
        axes = axes[:, determined]
        plain = self.spread(_PLAIN_ROWS)  # these stay, lest the few others allow fits that the history forbids
        if not determined.any():
            return self.take(plain)
        telling = np.argsort(self.leverages(simulator, best, axes).sum(axis=1))[-_CANDIDATES:]
        rows = np.union1d(np.union1d(plain, telling), self.spread(_CANDIDATES))
        whitened = self.take(rows)._whitened(simulator, best, axes)
        shares = whitened.transpose(0, 2, 1) @ whitened  # of the curvature, which is the identity on these axes
        counts = np.isin(rows, plain).astype(float)
        upper = np.triu_indices(axes.shape[1])
        wanted = np.eye(axes.shape[1]) - np.tensordot(counts, shares, 1)
        counts += nnls(shares[:, *upper].T, wanted[upper], maxiter=100 * len(rows))[0]
        # With many parameters the match is not exact. Then claim, in no direction, more than the history knows.
        counts /= np.linalg.eigvalsh(np.tensordot(counts, shares, 1))[-1]
        shift = axes @ np.linalg.lstsq(np.tensordot(counts, shares, 1), axes.T @ gradient)[0]
        kept = self.take(rows[counts > 0])
        values, slopes = simulator.linearise(kept.known, best)
        return History(
            known=kept.known, readings=values - slopes @ shift, weights=kept.weights * counts[counts > 0, None]
        )

    def _whitened(self, simulator: Simulator, position: Array, axes: Array) -> Array:
        slopes = np.nan_to_num(simulator.linearise(self.known, position)[1])
        return np.sqrt(self.weights)[..., None] * slopes @ axes

    def _pieces(self, problems: int) -> Iterator[slice]:
        size = max(_POINTS_AT_ONCE // max(problems, 1), 1)
        return (slice(first, first + size) for first in range(0, len(self.known), size))


def principal_axes(curvature: Array) -> tuple[Array, Array]:
    """Independent steps (as columns) that each raise the misfit by 1, and which of them the data determine at all."""
    scale = 1 / np.sqrt(np.diag(curvature) + 1e-12)
    strengths, directions = np.linalg.eigh(curvature * scale * scale[:, None])
    determined = strengths > 1e-12
    return scale[:, None] * directions / np.sqrt(np.where(determined, strengths, 1e-20)), determined
