"""Which rows are learned from and judged: not those while the plant is stopped or settling, nor skipped periods."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.data.periods import Periods
from offnominal.data.schema import Schema
lazy from offnominal.equations import Calculation, Scope

_LONG_AGO = -(2**61)


class Mode(IntEnum):
    JUDGED = 0
    STOPPED = 1
    SKIPPED = 2


class Gate:
    def __init__(
        self,
        schema: Schema,
        running: str | None,
        settle: int,
        skipped: Periods | None = None,
        state: dict[str, Any] | None = None,
    ) -> None:
        self._settle, self._skipped, self._running = settle, skipped, None
        self.state = state or {"mode": int(Mode.JUDGED), "running": True, "started": _LONG_AGO, "windows": {}}
        if running is not None:
            self._running = Calculation([Scope.of(schema).parse(running, "--running")], schema.step)
            self._columns = {name: schema.column(name) for name in self._running.names}
        self.wide_open = running is None and not skipped

    def cut(self, block: Block, begins: bool) -> Iterator[tuple[Block, bool, Mode]]:
        """The block in pieces of one mode, and whether each begins a stretch."""
        modes = self._stopped(block, begins).astype(np.int8)
        if self._skipped:
            modes[self._skipped.holds(block.time)] = Mode.SKIPPED
        edges = [0, *(np.flatnonzero(np.diff(modes)) + 1).tolist(), len(modes)]
        for first, stop in zip(edges, edges[1:]):
            mode, before = int(modes[first]), self.state["mode"]
            self.state["mode"] = mode
            yield block.cut(first, stop), mode != before or (begins and first == 0), Mode(mode)

    def _stopped(self, block: Block, begins: bool) -> Array:
        if self._running is None:
            return np.zeros(len(block.time), bool)
        if begins:
            self.state["windows"] = self._running.start()
        values = {name: block.values[:, column] for name, column in self._columns.items()}
        truth = np.broadcast_to(self._running(values, self.state["windows"])[0], block.time.shape)
        # While the condition cannot be told, the plant is taken to stay as it was.
        truth = np.r_[float(self.state["running"]), truth]
        running = truth[np.maximum.accumulate(np.where(np.isnan(truth), 0, np.arange(len(truth))))] != 0
        started = np.maximum.accumulate(np.where(running[1:] & ~running[:-1], block.time, self.state["started"]))
        self.state["running"], self.state["started"] = bool(running[-1]), int(started[-1])
        return ~running[1:] | (block.time - started < self._settle)
