"""What a detection found, and replays of it for the details that were too many to keep."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offnominal.alarms.events import Event
from offnominal.arrays import Array
from offnominal.data.block import Block, join
from offnominal.data.clock import Clock
from offnominal.data.schema import Schema
from offnominal.detectors.protocol import State, fork
from offnominal.errors import InputError, nearest
from offnominal.fusion.ensemble import Judgement
from offnominal.pipeline.checkpoints import Checkpoints
from offnominal.pipeline.knowledge import Knowledge
from offnominal.pipeline.stream import Closing, Piece, Stream
from offnominal.words import count, duration

_BAND = ("observed", "expected", "low", "high")
_INCLUSIVE = np.array([0, 1])


class Window(NamedTuple):
    """A tag's band, or with no tag every detector's score, from `start` to `end` (both included; None is no bound)."""

    tag: str | None
    detector: str | None = None  # the default is the first that watches the tag
    start: datetime | None = None
    end: datetime | None = None


@dataclass(frozen=True, repr=False)
class Findings:
    name: str  # of the data
    scores: pl.DataFrame  # time, score, alarm, trained, stopped; in runs also run, seconds
    events: list[Event]
    notices: list[str]
    clock: Clock
    knowledge: Knowledge
    rerun: Callable[[], tuple[Stream, Closing]] = field(compare=False)  # the same rows again, from the same state
    checkpoints: Checkpoints = field(default_factory=Checkpoints, compare=False)

    @property
    def schema(self) -> Schema:
        return self.knowledge.layout

    @property
    def alarms(self) -> list[Event]:
        """The events that set the alarm: all but the data events."""
        return [event for event in self.events if event.kind != "data"]

    @property
    def verdict(self) -> str:
        judged = self.scores.filter(pl.col("score").is_not_nan()).height
        if not judged:
            return "Nothing could be judged."
        span, alarms = duration(judged * self.schema.step), self.alarms
        if not alarms:
            return f"No alarm in {span}."
        still_open = sum(event.end is None for event in alarms)
        worst = max(alarms, key=lambda event: event.peak)
        return (
            f"{count(len(alarms), 'alarm')} in {span}{f', {still_open} still open' if still_open else ''}. "
            f"{'The worst' if len(alarms) > 1 else 'It'} began {self.clock.text(worst.start)}: "
            f"{worst.summary.rstrip('.')}."
        )

    def run_verdicts(self) -> list[dict[str, Any]]:
        """For files timed in elapsed seconds: each run's name, its count of alarms and its verdict."""
        by_run: dict[str, list[Event]] = {run.name: [] for run in self.clock.runs}
        for event in self.alarms if by_run else ():
            by_run[self.clock.run(event.start)[0]].append(event)
        judged = set(self.scores.filter(pl.col("score").is_not_nan())["run"].unique()) if by_run else set()
        return [
            {
                "run": run,
                "alarms": len(events),
                "verdict": "alarm" if events else "normal" if run in judged else "not judged",
            }
            for run, events in by_run.items()
        ]

    def as_json(self) -> dict[str, Any]:
        document = {"verdict": self.verdict, "rows": self.scores.height, "notices": self.notices}
        runs = {"runs": self.run_verdicts()} if self.clock.runs else {}
        return document | runs | {"events": [event.as_json(self.clock) for event in self.events]}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.name}: {self.verdict}>"

    def trend(self, tag: str, detector: str | None = None) -> pl.DataFrame:
        """A tag against its expected band: time, observed, expected, low, high. Text states are given as codes."""
        return self.trends([Window(tag, detector)])[0]

    def detector_scores(self) -> pl.DataFrame:
        """Time, and each detector's own score."""
        return self.trends([Window(None)])[0]

    def trends(self, windows: Sequence[Window]) -> list[pl.DataFrame]:
        """A frame for each window, from one replay. Rows while the plant was stopped are NaN."""
        sources = [None if window.tag is None else self.source(window.tag, window.detector) for window in windows]
        bounds = np.array([self._bounds(window.start, window.end) for window in windows], np.int64).reshape(-1, 2)
        columns = [self.knowledge.ensemble.names if source is None else _BAND for source in sources]
        found = [([np.empty(0, np.int64)], [np.empty((0, len(names)))]) for names in columns]
        for stream, piece in self._replay(bounds):
            time = piece.block.time
            judged = None if piece.stopped else stream.judge(piece.block)
            for index in np.flatnonzero((bounds[:, 0] <= time[-1]) & (bounds[:, 1] >= time[0])).tolist():
                rows = slice(*np.searchsorted(time, bounds[index] + _INCLUSIVE))
                blank = np.full((len(time[rows]), len(columns[index])), np.nan)
                found[index][0].append(time[rows].copy())
                found[index][1].append(blank if judged is None else _pick(judged, sources[index])[rows].copy())
        return [
            pl.DataFrame([self.clock.series(np.concatenate(times)), *map(pl.Series, names, np.concatenate(values).T)])
            for (times, values), names in zip(found, columns)
        ]

    def replay(self, start: datetime, end: datetime | None) -> tuple[list[State], Block]:
        """The judged rows from `start` to `end`, as far as one stretch goes, and the ensemble's state before them."""
        return self.replays([(start, end)])[0]

    def replays(self, periods: Sequence[tuple[datetime, datetime | None]]) -> list[tuple[list[State], Block]]:
        """`replay` for each period, from one pass. Periods may overlap."""
        bounds = np.array([self._bounds(start, end) for start, end in periods], np.int64).reshape(-1, 2)
        states: dict[int, list[State]] = {}
        blocks: dict[int, list[Block]] = {}
        ended: set[int] = set()
        for stream, piece in self._replay(bounds):
            if piece.begins:
                ended.update(states)
            if piece.stopped:
                continue
            judged, rows = 0, np.searchsorted(piece.block.time, bounds + _INCLUSIVE)
            for index in np.argsort(rows[:, 0], kind="stable").tolist():
                begin, stop = rows[index].tolist()
                if begin == stop or index in ended:
                    continue
                if index not in states:
                    if begin > judged:
                        stream.judge(piece.block.cut(judged, begin))
                    judged, states[index] = begin, [fork(own) for own in stream.detectors]
                blocks.setdefault(index, []).append(join([piece.block.cut(begin, stop)]))
            if len(states) < len(periods) and judged < len(piece.block.time):
                stream.judge(piece.block.cut(judged, len(piece.block.time)))
        for index, (start, _) in enumerate(periods):
            if index not in states:
                raise InputError(
                    f"{self.name}: no row was judged at {self.clock.text(start)}. Choose a time within the data."
                )
        return [(states[index], join(blocks[index])) for index in range(len(periods))]

    def blocks(self) -> Iterator[Block]:
        """The readings behind the rows of `scores`, in order. Each block is overwritten by the next."""
        return (piece.block for _, piece in self._replay(np.array([self._bounds(None, None)])))

    def _replay(self, bounds: Array) -> Iterator[tuple[Stream, Piece]]:
        """The pieces within these periods, and those that must be judged on the way to them."""
        stream, closing = self.rerun()
        starts, ends = self.checkpoints.before(bounds[:, 0]), bounds[:, 1]
        for piece in stream.pieces(closing):
            time = piece.block.time
            if not (to_come := ends >= time[0]).any():
                return
            if (starts[to_come] <= time[-1]).any():
                stream.detectors = self.checkpoints.at(time.item(0)) or stream.detectors
                yield stream, piece

    def _bounds(self, start: datetime | None, end: datetime | None) -> tuple[int, int]:
        return self.clock.stamp(start) if start else -(2**62), self.clock.stamp(end) if end else 2**62

    def source(self, tag: str, detector: str | None) -> tuple[int, int]:
        """Which detector has the tag's band, and the tag's place among its subjects."""
        ensemble = self.knowledge.ensemble
        if detector is not None and detector not in ensemble.names:
            raise InputError(f'The model has no detector "{detector}".{nearest(detector, ensemble.names)}')
        for index, member in enumerate(ensemble.members):
            if detector in (None, member.name) and tag in member.detector.subjects:
                return index, member.detector.subjects.index(tag)
        who = f'The detector "{detector}" does not watch' if detector else "No detector watches"
        raise InputError(f'{who} "{tag}".{"" if tag in ensemble.subjects else nearest(tag, ensemble.subjects)}')


def _pick(judged: Judgement, source: tuple[int, int] | None) -> Array:
    return judged.scores if source is None else judged.evidence[source[0]].bands[:, source[1]]
