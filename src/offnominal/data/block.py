"""Rows on the model's grid: what every detector reads."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from offnominal.arrays import Array


class Quality(IntEnum):
    """Why a value is what it is. From ABSENT on, the value is NaN."""

    FRESH = 0
    HELD = 1  # no new reading, so the last one stands
    ABSENT = 2  # no reading yet
    BAD = 3
    STALE = 4
    SHELVED = 5


class Block(NamedTuple):
    """Closed, consecutive rows of one stretch. The arrays are C-ordered and writable, but detectors only read them."""

    time: Array  # (rows,) int64 microseconds since 1970
    values: Array  # (rows, tags) float64; NaN is unusable
    quality: Array  # (rows, tags) uint8 Quality
    lines: pl.DataFrame | None = None  # log lines in order: row (its index here), time, key, text

    def cut(self, first: int, stop: int) -> Block:
        """A view of the rows from `first` up to `stop`."""
        lines = self.lines
        if lines is not None:
            begin, end = np.searchsorted(lines["row"].to_numpy(), [first, stop]).tolist()
            lines = lines[begin:end].with_columns(pl.col("row") - first)
        return Block(self.time[first:stop], self.values[first:stop], self.quality[first:stop], lines)

    def without_holds(self, columns: Array) -> Block:
        """With NaN wherever a column marked True only repeats its last reading."""
        held = (self.quality == Quality.HELD) & columns
        return self._replace(values=np.where(held, np.nan, self.values)) if held.any() else self


def join(blocks: list[Block]) -> Block:
    """The blocks' rows, one after another."""
    firsts = np.cumsum([0] + [len(block.time) for block in blocks]).tolist()
    lines = [
        block.lines.with_columns(pl.col("row") + first)
        for block, first in zip(blocks, firsts)
        if block.lines is not None
    ]
    time, values, quality = (np.concatenate(arrays) for arrays in list(zip(*blocks))[:3])
    return Block(time, values, quality, pl.concat(lines) if lines else None)
