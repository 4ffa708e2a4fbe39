"""The one scoring path: align, gate, judge, alarm. Files, replays and the live monitor all drive it."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from offnominal.alarms.book import EventBook
from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.data.feed import Feed
from offnominal.data.periods import Periods
from offnominal.fusion.ensemble import Judgement
from offnominal.pipeline.gate import Gate, Mode
from offnominal.pipeline.knowledge import Knowledge

Closing = Iterable[tuple[Block, bool, bool] | None]  # as a Feed yields it


class Piece(NamedTuple):
    block: Block
    begins: bool
    troubled: bool
    stopped: bool


class Stream:
    def __init__(
        self, knowledge: Knowledge, state: dict[str, Any] | None = None, skipped: Periods | None = None
    ) -> None:
        state = deepcopy(state or {})
        self.ensemble = knowledge.ensemble
        self.feed = Feed(knowledge.layout, self.ensemble.block_rows, state.get("feed"))
        self.gate = Gate(knowledge.layout, knowledge.choices.running, knowledge.settle, skipped, state.get("gate"))
        self.book = EventBook(self.ensemble, self.feed.coder, state.get("book"))
        self.detectors = state.get("detectors") or self.ensemble.start()
        self._buffers: dict[int, tuple[Judgement, Array]] = {}

    def state(self) -> dict[str, Any]:
        """JSON values and arrays, which change with the stream: copy them to keep them."""
        return {
            "feed": self.feed.state(),
            "gate": self.gate.state,
            "book": self.book.state(),
            "detectors": self.detectors,
        }

    def pieces(self, closing: Closing) -> Iterator[Piece]:
        """The closed rows that are to be reported. `detectors` is ready for each piece as it comes."""
        for closed in closing:
            if closed is None:
                self.book.close_all()
                continue
            block, begins, troubled = closed
            cuts = ((block, begins, Mode.JUDGED),) if self.gate.wide_open else self.gate.cut(block, begins)
            for block, begins, mode in cuts:
                if begins and mode:
                    self.book.close_all()
                elif begins:
                    self.detectors = self.ensemble.start()
                if mode != Mode.SKIPPED:
                    yield Piece(block, begins, troubled, mode == Mode.STOPPED)

    def judge(self, block: Block) -> Judgement:
        return self.ensemble.step(self.detectors, block, self._buffers_for(len(block.time))[0])

    def step(self, piece: Piece) -> tuple[Judgement, Array]:
        """The judgement and the alarm for rows of a running plant. Both are overwritten by the next step."""
        judged, alarm = self._buffers_for(len(piece.block.time))
        self.ensemble.step(self.detectors, piece.block, judged)
        self.book.step(piece.block, piece.troubled, judged, alarm)
        return judged, alarm

    def _buffers_for(self, rows: int) -> tuple[Judgement, Array]:
        if rows not in self._buffers:
            if len(self._buffers) == 4:  # sizes change only at the ends of chunks and stretches
                self._buffers.clear()
            self._buffers[rows] = self.ensemble.blank(rows), np.zeros(rows, bool)
        return self._buffers[rows]
