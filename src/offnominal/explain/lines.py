"""A kind of log message as a suspect: its lines are taken out of the window, or more are put in."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.explain.function import Feature
from offnominal.explain.replay import CALM, Replay


@dataclass(frozen=True)
class Message:
    """One subject of a log detector. In an event about keys, only their lines count."""

    detector: Any
    subject: int
    example: str
    keys: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.detector.subjects[self.subject]

    def found_in(self, lines: pl.DataFrame) -> Array:
        every_line = self.subject == len(self.detector.subjects) - 1
        return (self.detector.subjects_of(lines["text"]) == self.subject) | every_line

    def counts(self, block: Block) -> Array:
        """How many such lines each row has."""
        rows = [] if block.lines is None else block.lines["row"].to_numpy()[self.found_in(block.lines)]
        return np.bincount(np.asarray(rows, np.int64), minlength=len(block.time)).astype(float)


@dataclass(frozen=True)
class LineDial:
    """How many lines of a message the window holds. The latest go first; new ones fill the silence after the last."""

    feature: Feature
    message: Message
    own: pl.DataFrame  # its lines in the window
    window: Block
    healthy: float
    observed: float

    @classmethod
    def of(cls, replay: Replay, message: Message) -> LineDial:
        """Its healthy count is the nearest to the observed one that calms the log detector, which `replay` runs."""
        lines = replay.block.lines
        assert lines is not None
        own = lines.filter(message.found_in(lines))
        own = own.filter(pl.col("key").is_in(message.keys)) if message.keys else own
        dial = cls(Feature(message.name, "lines", noun="line"), message, own, replay.block, len(own), len(own))
        steps = 2 ** np.arange(int(np.log2(len(own) + 16)) + 2)
        counts = [len(own), *np.maximum(len(own) + np.outer(steps, [-1, 1]).ravel(), 0).tolist()]
        unrest = {count: replay.unrest(dial.turn(replay.block, count)) for count in dict.fromkeys(counts)}
        return replace(dial, healthy=float(min(unrest, key=lambda count: max(unrest[count], CALM))))

    def turn(self, block: Block, value: float) -> Block:
        lines, more = block.lines, round(value - self.observed)
        if lines is None or not more:
            return block
        if more < 0:
            return block._replace(
                lines=lines.join(self.own[more:], lines.columns, "anti", nulls_equal=True, maintain_order="left")
            )
        key = next(iter(self.message.keys), None)
        before = lines.filter(pl.col("key") == key) if key else self.own
        after = before["row"][-1] if len(before) else 0
        rows = np.linspace(after, after if key else len(block.time) - 1, more + 1)[1:].astype(np.int64)
        added = pl.DataFrame({"row": rows, "time": block.time[rows], "key": key, "text": self.message.example})
        return block._replace(lines=pl.concat([lines, added.cast(lines.schema)]).sort("row", maintain_order=True))

    @property
    def courses(self) -> Array:
        """(2, rows) lines in each row, healthy and observed."""
        return np.array([self.message.counts(block) for block in (self.turn(self.window, self.healthy), self.window)])

    def complaint(self, frozen: bool) -> str:
        had = f"{self.feature.text(self.observed)} of {self.feature.name}"
        return f"the log had {had} where {self.healthy:,.0f} would be healthy"

    def readings(self, block: Block) -> Array:
        return self.message.counts(block)

    def between(self, shares: Array) -> Array:
        return np.round(self.healthy + shares * (self.observed - self.healthy))

    def grid(self) -> Array:
        most = 1.5 * max(self.healthy, self.observed, 2)
        return np.union1d(np.linspace(0, most, 8).round(), [self.healthy, self.observed])
