"""A model at work on readings as they come."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import datetime
from typing import Any, NamedTuple

from offnominal.alarms.events import Event
from offnominal.config import Config
from offnominal.data.clock import Clock
from offnominal.data.feed import Feed
from offnominal.data.periods import Periods
from offnominal.data.table import Table
from offnominal.errors import InputError
from offnominal.files import seal, unseal
from offnominal.pipeline.checkpoints import Checkpoints
from offnominal.pipeline.detection import check_clock, checked_tags, drive, in_own_spelling
from offnominal.pipeline.knowledge import Knowledge
from offnominal.pipeline.sources import Source, table_of
from offnominal.pipeline.stream import Closing, Stream
from offnominal.result import Result

_FOREVER = 2**62
_NO_TABLE = Table("the monitor", lambda: iter(()))


class Latest(NamedTuple):
    """The latest closed row. Before the first, the score is NaN."""

    score: float
    alarm: bool


class Monitor:
    """Keeps its state from call to call, so any cutting of the rows gives what `detect` gives on all of them."""

    def __init__(self, knowledge: Knowledge, state: bytes | None = None, skipped: Periods | None = None) -> None:
        saved = {} if state is None else unseal("monitor state", state, "The saved state")
        if saved and saved["model"] != knowledge.fingerprint:
            raise InputError("The saved state belongs to another model. Give that model, or start without the state.")
        self._knowledge, self._skipped = knowledge, skipped
        self._stream = Stream(knowledge, saved.get("stream"), skipped)
        self._clock = Clock(knowledge.layout.zone)
        self.latest = Latest(*saved.get("latest", (math.nan, False)))

    def update(self, data: Source = None, logs: Source = None, **reading: str | None) -> Result:
        """Judge the next rows. The result has the events that closed since the last result, and all that are open."""
        table = self.read(data, logs, **reading)
        return self._judge(table, lambda feed, source: feed.table(source, final=False))

    def finish(self, data: Source = None, logs: Source = None, **reading: str | None) -> Result:
        """Like `update` for the last rows there will be: a row that is still open closes, and absent tags are named."""
        table, notices = self.read(data, logs, **reading), list[str]()
        checked = checked_tags(self._knowledge, table, notices)
        result = self._judge(table, lambda feed, source: feed.table(source, final=True), checked)
        result.notices[:0] = notices
        members = self._knowledge.ensemble.members
        for member, state in zip(members, self._stream.detectors):
            result.notices.extend(member.detector.unfinished(state))
        if table.lines is None and any(member.kind == "log" for member in members):
            result.notices.append("The model watches a log too, and none was given (--log, logs=).")
        elif table.lines is not None and all(member.kind != "log" for member in members):
            result.notices.append("The log was not judged, since the model has no log detector.")
        return result

    def push(self, time: datetime, readings: Mapping[str, Any]) -> Latest:
        """Take some or all tags' readings at one time. None is no new reading, and NaN a bad one."""
        stream = self._stream
        for piece in stream.pieces(stream.feed.push(self._clock.stamp(time), readings)):
            if piece.stopped:
                self.latest = Latest(math.nan, False)
            else:
                judged, alarm = stream.step(piece)
                self.latest = Latest(judged.score.item(-1), alarm.item(-1))
        return self.latest

    def advance(self, time: datetime) -> Result:
        """Close the rows up to this time. A silence long enough to be a gap opens a data event."""
        stamp = self._clock.stamp(time)
        result = self._judge(_NO_TABLE, lambda feed, _: feed.advance(stamp))
        if (since := self._stream.feed.aligner.silent_since(stamp)) is not None:
            self._stream.book.fall_silent(since)
            result.events[:] = [event for event in result.events if event.end] + self.events()
        return result

    def events(self) -> list[Event]:
        """For use with `push`: the events that closed since they were last handed out, and all that are open."""
        return self._stream.book.collect()

    def shelve(self, tag: str, until: datetime | None = None) -> None:
        """Take a tag out of the score until a time, or until `unshelve`. The others stay watched."""
        stamp = _FOREVER if until is None else self._clock.stamp(until)
        self._stream.feed.aligner.shelve(self._knowledge.layout.column(tag), stamp)

    def unshelve(self, tag: str) -> None:
        """Put a tag back into the score."""
        self._stream.feed.aligner.shelve(self._knowledge.layout.column(tag), -_FOREVER)

    def dump(self) -> bytes:
        """The state, for `model.monitor(state)`. Closed events are not part of it, so take them first."""
        state = {"model": self._knowledge.fingerprint, "stream": self._stream.state(), "latest": self.latest}
        return seal("monitor state", state)

    def read(self, data: Source, logs: Source = None, **reading: str | None) -> Table:
        """Data as this model reads it, with the options that it remembers."""
        knowledge = self._knowledge
        table = table_of(data, logs, Config(knowledge.choices, folder=None), reading, knowledge.options)
        check_clock(knowledge, table)
        return in_own_spelling(knowledge, table)

    def _judge(self, table: Table, close: Callable[[Feed, Table], Closing], first_time: Table | None = None) -> Result:
        knowledge, skipped, stream = self._knowledge, self._skipped, self._stream
        before, checkpoints = deepcopy(stream.state()), Checkpoints()

        def rerun() -> tuple[Stream, Closing]:
            again = Stream(knowledge, before, skipped)
            return again, close(again.feed, table)

        scores, notices = drive(stream, close(stream.feed, first_time or table), knowledge, table, checkpoints)
        if scores.height:
            self.latest = Latest(scores["score"][-1], scores["alarm"][-1])
        clock = Clock(knowledge.layout.zone, table.runs)
        notices = [*table.notices, *notices]
        return Result(table.name, scores, self.events(), notices, clock, knowledge, rerun, checkpoints)
