"""Fewer points for a figure, with every peak kept and every gap left open."""

import numpy as np

from offnominal.arrays import Array


class Thinning:
    """Cuts rows into equal buckets of two points each. Every series of a figure shares one `x`."""

    def __init__(self, x: Array, most: int, gap: float) -> None:
        self._rows = len(x)
        self._size = 1 if len(x) <= most else -(-2 * len(x) // most)
        if self._size > 1:
            firsts = np.arange(0, len(x), self._size)
            x = x[np.column_stack([firsts, np.minimum(firsts + self._size, len(x)) - 1]).ravel()]
        self._breaks = np.repeat(np.flatnonzero(np.diff(x) > gap * self._size) + 1, 2)
        self.x = np.insert(x, self._breaks, x[self._breaks - np.resize([1, 0], len(self._breaks))])

    def line(self, values: Array) -> Array:
        """Each bucket's lowest and highest value, in the order in which they came."""
        if self._size > 1:
            buckets = self._buckets(values)
            missing = np.isnan(buckets)
            ends = [np.where(missing, np.inf, buckets).argmin(1), np.where(missing, -np.inf, buckets).argmax(1)]
            values = np.take_along_axis(buckets, np.sort(np.column_stack(ends)), 1).ravel()
        return np.insert(values, self._breaks, np.nan)

    def band(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The band's outline. Where there is none it has no width, since plotly fills across missing points."""
        if self._size > 1:
            low, high = (
                np.fmin.reduce(self._buckets(low), 1).repeat(2),
                np.fmax.reduce(self._buckets(high), 1).repeat(2),
            )
        low, high = np.insert(low, self._breaks, np.nan), np.insert(high, self._breaks, np.nan)
        known = np.isfinite(low) & np.isfinite(high)
        if known.any() and not known.all():
            middle = np.interp(np.arange(len(low)), np.flatnonzero(known), (low[known] + high[known]) / 2)
            low, high = np.where(known, low, middle), np.where(known, high, middle)
        return low, high

    def _buckets(self, values: Array) -> Array:
        return np.r_[values, np.full(-self._rows % self._size, np.nan)].reshape(-1, self._size)
