"""How plausible each value of the uncertain inputs is, given the history."""

from functools import cached_property

import numpy as np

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
        from scipy.special import chdtri, fdtri

        if not 0 < level < 1:
            raise InputError(f"A level lies between 0 and 1, such as 0.95. It cannot be {level:g}.")
        if self.freedom is None:
            return float(chdtri(dimensions, 1 - level))
        return float(dimensions * fdtri(dimensions, self.freedom, level))

    def level(self, threshold: float, dimensions: int) -> float:
        """The inverse of `threshold`."""
        from scipy.special import chdtr, fdtr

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
