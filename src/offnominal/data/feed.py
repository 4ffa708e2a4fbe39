"""Tables, single readings and log lines into closed blocks on one clock."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.align import LINE, NOTHING, PART, WHOLE, Aligner
from offnominal.data.block import Block
from offnominal.data.coding import Coder
from offnominal.data.sampling import check_grid_size, grid_rows
from offnominal.data.schema import Schema
from offnominal.data.table import Table

_SLICE_CELLS = 1 << 19  # readings are copied out of a frame in slices that fit the processor's cache
_LINES = {"time": pl.Int64, "key": pl.String, "text": pl.String}


class Closed(NamedTuple):
    block: Block  # overwritten by the next one
    begins: bool  # it begins a stretch
    troubled: bool  # a reading in it may be bad or stale


class Feed:
    def __init__(self, schema: Schema, rows: int, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        self.schema = schema
        self.aligner = Aligner(schema, rows, state.get("aligner"))
        self.coder = Coder(schema, state.get("new_states"))
        self._lines = pl.DataFrame(state["lines"], _LINES) if state.get("lines") else None  # their rows are still open
        self._stamp, self._kind = np.zeros(1, np.int64), np.zeros(1, np.uint8)

    def state(self) -> dict[str, Any]:
        lines = None if self._lines is None else self._lines.to_dict(as_series=False)
        return {"aligner": self.aligner.state, "new_states": self.coder.new_states, "lines": lines}

    def table(self, table: Table, final: bool) -> Iterator[Closed | None]:
        """The rows that a table closes, with None after each run. A final table leaves no row open."""
        origins = [run.origin for run in table.runs[1:]]
        for stamps, kinds, readings in self._slices(table):
            while origins and stamps[-1] >= origins[0]:
                cut = np.searchsorted(stamps, origins.pop(0))
                yield from self._closed(self.aligner.take(stamps[:cut], kinds[:cut], readings[:cut]))
                yield from self._closed(self.aligner.flush())
                self.aligner.forget()
                yield None
                stamps, kinds, readings = stamps[cut:], kinds[cut:], readings[cut:]
            yield from self._closed(self.aligner.take(stamps, kinds, readings))
        if final:
            yield from self._closed(self.aligner.flush())
            yield from [None] * bool(table.runs)

    def push(self, stamp: int, readings: Mapping[str, Any]) -> Iterator[tuple[Block, bool, bool]]:
        row, whole = self.coder.row(readings)
        self._stamp[0], self._kind[0] = stamp, WHOLE if whole else PART
        closing = self.aligner.take(self._stamp, self._kind, row)
        return closing if self._lines is None else self._closed(closing)

    def advance(self, stamp: int) -> Iterator[Closed]:
        return self._closed(self.aligner.advance(stamp))

    def _slices(self, table: Table) -> Iterator[tuple[Array, Array, Array]]:
        """Stamps, their kinds and their readings, with a stamp for each log line merged in."""
        ticks = np.empty(0, np.int64)
        if table.lines is not None:
            lines = table.lines.select(pl.col("time").to_physical(), "key", "text")
            self._lines = (
                lines if self._lines is None else pl.concat([self._lines, lines]).sort("time", maintain_order=True)
            )
            ticks = np.unique(lines["time"].to_numpy())
        tags, rows = len(self.schema.tags), 0
        size = max(_SLICE_CELLS // max(tags, 1), 1000)
        for chunk in table.chunks():
            rows += grid_rows(chunk["time"].to_physical().to_numpy(), self.schema.step, self.schema.gap)
            check_grid_size(rows, self.schema.step, table.name)
            for frame in chunk.iter_slices(size):
                stamps, readings = np.array(frame["time"].to_physical()), self.coder.matrix(frame)
                kinds = np.full(len(stamps), WHOLE, np.uint8)
                due, ticks = np.split(ticks, [np.searchsorted(ticks, stamps[-1], "right")])
                if len(due):
                    places = np.searchsorted(stamps, due)
                    stamps, kinds = np.insert(stamps, places, due), np.insert(kinds, places, LINE)
                    readings = np.insert(readings, places, NOTHING, axis=0)
                yield stamps, kinds, readings
        for first in range(0, len(ticks), size):
            stamps = ticks[first : first + size]
            yield stamps, np.full(len(stamps), LINE, np.uint8), np.empty((len(stamps), tags))

    def _closed(self, closing: Iterator[tuple[Block, bool, bool]]) -> Iterator[Closed]:
        for block, begins, troubled in closing:
            if self._lines is not None:
                due = int(self._lines["time"].search_sorted(int(block.time[-1]), "right"))
                lines, self._lines = self._lines[:due], self._lines[due:]
                row = pl.Series("row", np.searchsorted(block.time, lines["time"].to_numpy()))
                block = block._replace(lines=lines.select(row, pl.col("time").cast(pl.Datetime("us")), "key", "text"))
            yield Closed(block, begins, troubled)
