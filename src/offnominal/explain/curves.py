"""Individual conditional expectation (Goldstein et al. 2015), and its mean, partial dependence (Friedman 2001)."""

from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.explain.function import Function


@dataclass(frozen=True)
class Curves:
    grid: Array  # the feature's values
    individual: Array  # (samples, grid)

    @property
    def mean(self) -> Array:
        return self.individual.mean(axis=0)


def curves(function: Function, samples: Array, feature: int, grid: Array) -> Curves:
    """The function as one feature runs over the grid, with the others held as in each sample."""
    varied = np.repeat(samples, len(grid), axis=0)
    varied[:, feature] = np.tile(grid, len(samples))
    return Curves(grid, function(varied).reshape(len(samples), len(grid)))
