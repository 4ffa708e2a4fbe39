"""How plausible each value of the uncertain inputs is, given the history."""

from functools import cached_property

import numpy as np
lazy from scipy.special import chdtr, chdtri, fdtr, fdtri

from offnominal.arrays import Array
from offnominal.detectors.surrogate.history import History, principal_axes
from offnominal.detectors.surrogate.search import Misfit, Search, Watch
from offnominal.detectors.surrogate.simulator import Simulator
from offnominal.errors import InputError
from offnominal.records import Record


class Likelihood(Record):
    simulator: Simulator
    history: History
    fits: Array  # (fits, uncertain) the best position, then any others far from it that fit about as well
    noise: Array  # (outputs,) the sensors' standard deviations; 0 for an output without a sensor
    freedom: float | None = None  # the degrees of freedom behind the noise, if it was estimated

    @property
    def best(self) -> Array:
        return self.fits[0]

    def variances(self, noise: bool = True) -> Array:
        """Of each output about the model: the surrogate's error, and the sensor's noise if that is wanted."""
        return self.simulator.error**2 + noise * self.noise**2

    def threshold(self, level: float, dimensions: int = 1) -> float:
        """The rise in misfit that bounds a region: chi-square's, or Fisher's where the noise was estimated."""
        if not 0 < level < 1:
            raise InputError(f"A level lies between 0 and 1, such as 0.95. It cannot be {level:g}.")
        if self.freedom is None:
            return float(chdtri(dimensions, 1 - level))
        return float(dimensions * fdtri(dimensions, self.freedom, level))

    def level(self, threshold: float, dimensions: int) -> float:
        """The inverse of `threshold`."""
        if self.freedom is None:
            return float(chdtr(dimensions, threshold))
        return float(fdtr(dimensions, self.freedom, threshold / dimensions))

    def rise(self, positions: Array) -> Array:
        """The misfit above its least: -2 log of the likelihood ratio."""
        return self.history.cost(self.simulator, positions) - self._at_fits.cost[0]

    def search(self, watch: Watch, starts: Array) -> Search:
        """Problems that start from these of the `fits`. Their cost is the rise."""
        cost, gradient, curvature = self._at_fits
        at_start = Misfit(cost[starts] - cost[0], gradient[starts], curvature[starts])
        return Search(self._misfit, self.fits[starts], watch, at_start)

    def spread(self, slopes: Array, fits: Array | int = 0) -> Array:
        """The standard deviation of quantities with these slopes at these fits, or what the bounds allow if less."""
        free = np.linalg.norm(slopes[..., None, :] @ self.axes[fits], axis=(-2, -1))
        return np.minimum(free, np.abs(slopes).sum(axis=-1))

    def pressures(self) -> Array:
        """How many standard deviations each input would move up (or down) if the bound that it rests on gave way."""
        pull, axes = -self._at_fits.gradient[0], self.axes[0]
        alone = pull / np.sqrt(np.diag(self._at_fits.curvature[0]) + 1e-12)
        together = axes @ (pull @ axes) / np.linalg.norm(axes, axis=1)
        outward = (self.best > 1 - 1e-12) * 1.0 - (self.best < 1e-12)
        return outward * np.maximum(np.maximum(outward * alone, outward * together), 0)

    def likeliest(self, known: Array, outputs: Array, readings: Array, variances: Array) -> Array:
        """For each row of these outputs' readings, which of the `fits` explains it and the history best."""
        if len(self.fits) == 1:
            return np.zeros(len(readings), int)
        misses = readings[:, None] - self.simulator.predict(known[..., None, :], self.fits)[..., outputs]
        squares = np.square(misses.clip(-1e100, 1e100)) / variances
        totals = np.where(np.isfinite(readings[:, None]), squares, 0).sum(axis=-1) + self._at_fits.cost
        return np.where(np.isnan(totals), np.inf, totals).argmin(axis=1)

    def furthest(self, values: Array, limits: Array | float) -> Array:
        """For (fits, problems) values, the plausible fit with the highest: a ridge may lie between it and the best."""
        plausible = (self._at_fits.cost - self._at_fits.cost[0])[:, None] < limits
        return np.where(plausible & np.isfinite(values), values, -np.inf).argmax(axis=0)

    @cached_property
    def axes(self) -> Array:
        """(fits, uncertain, axes)."""
        return np.array([principal_axes(curvature)[0] for curvature in self._at_fits.curvature])

    @cached_property
    def _at_fits(self) -> Misfit:
        return self.history.misfit(self.simulator, self.fits)

    def _misfit(self, positions: Array) -> Misfit:
        misfit = self.history.misfit(self.simulator, positions)
        misfit.cost[:] -= self._at_fits.cost[0]
        return misfit
