"""From a detection to windows: which row to explain, and how far back to replay."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from offnominal.alarms.events import Event
from offnominal.data.periods import Periods, parse_moment
from offnominal.errors import InputError
from offnominal.explain.replay import Replay, Target
from offnominal.result import Result
from offnominal.words import count

_LEAD_ROWS = 32  # before the score began to rise, so that the join to a stand-in has faded by the event
_MOST_ROWS = 256  # of an event, and of the rise before it
_RUN_MOMENTS = 15  # in alarm, and as many out of it


class Stage:
    def __init__(self, result: Result, target: Target) -> None:
        self.result, self.target = result, target
        self.stamps = result.scores["time"].to_physical().to_numpy()
        self.score, self.alarm = (result.scores[column].to_numpy() for column in ("score", "alarm"))
        stopped = result.scores["stopped"].to_numpy()
        self._begins = np.flatnonzero(np.r_[True, (np.diff(self.stamps) != result.schema.step) | stopped[:-1]])

    def choose(self, event: int | None, at: datetime | str | None) -> tuple[Event | None, int, int]:
        """The event, if there is one, and its first and last rows that are to be looked at."""
        alarms = self.result.alarms
        if event is not None and at is not None:
            raise InputError("Give --event or --at, not both.")
        if at is not None:
            last = self._row_at(at)
            chosen = next(reversed(self._open_at(last)), None)
            return chosen, max(self.rows(chosen)[0], last - _MOST_ROWS + 1) if chosen else last, last
        if not alarms:
            raise InputError(f"{self.result.name} raises no alarm. To explain the score at some time, give --at TIME.")
        chosen = max(alarms, key=lambda each: each.peak)
        if event is not None and not (chosen := next((each for each in alarms if each.id == event), None)):
            known = len(self.result.events)
            why = (
                "is a data event, with no score" if 1 <= event <= known else f"is not among the {count(known, 'event')}"
            )
            raise InputError(f"Event {event} {why}. `offnominal detect` lists them.")
        first, last = self.rows(chosen)
        later = self._begins[self._begins > first]
        return chosen, first, min(last, first + _MOST_ROWS - 1, *(later[:1] - 1).tolist())

    def window(self, event: Event | None, first: int, last: int, at_peak: bool) -> Replay:
        """The window up to the last of these rows, or up to the one where the target is largest."""
        quiet = self.score[~self.alarm & ~np.isnan(self.score)]
        calm = np.flatnonzero(self.score[: first + 1] <= (np.median(quiet) if len(quiet) else 0))
        rise = max(calm[-1] if len(calm) else 0, first - _MOST_ROWS)
        rise = min(rise, self._first_line(event.keys, first)) if event and event.keys else rise
        [replay] = self._replays([(rise - _LEAD_ROWS, first, last)])
        replay = replace(replay, others=self._others(event, first))
        sizes = np.nan_to_num(np.abs(self.target.series(replay.judge(replay.block))), nan=-1.0)[replay.onset :]
        row = int(sizes.argmax()) if at_peak else len(sizes) - 1
        if sizes[row] < 0:
            raise InputError(f"There is no value of {self.target.name} at that time. Choose another event or time.")
        return replace(replay, block=replay.block.cut(0, replay.onset + row + 1))

    def run_windows(self) -> list[Replay]:
        """Short windows spread over the run, in alarm and out of it."""
        rows = [np.flatnonzero((self.alarm == side) & ~np.isnan(self.score)) for side in (False, True)]
        lasts = [int(part[len(part) // 2]) for side in rows for part in np.array_split(side, _RUN_MOMENTS) if len(part)]
        return self._replays([(last - _LEAD_ROWS + 1, last, last) for last in sorted(lasts)])

    def _first_line(self, keys: tuple[str, ...], first: int) -> int:
        """The row where the story of these keys begins, within reach of the event's first row."""
        for block in self.result.blocks():
            if block.lines is not None and len(rows := block.lines.filter(pl.col("key").is_in(keys))["row"]):
                return max(int(np.searchsorted(self.stamps, block.time[rows[0]])), first - 4 * _MOST_ROWS)
        return first

    def _replays(self, windows: list[tuple[int, int, int]]) -> list[Replay]:
        """For (start, onset, last) rows. No window reaches back across a gap."""
        starts = [max(start, self._begins[self._begins <= last][-1]) for start, _, last in windows]
        times = self.result.scores["time"]
        found = self.result.replays([(times[int(start)], times[last]) for start, (*_, last) in zip(starts, windows)])
        return [
            Replay(self.target, state, block, max(int(onset - start), 0))
            for (state, block), start, (_, onset, _) in zip(found, starts, windows)
        ]

    def _others(self, event: Event | None, first: int) -> list[int]:
        names = {suspect.tag for each in self._open_at(first) if each is not event for suspect in each.suspects}
        names -= {suspect.tag for suspect in event.suspects} if event else names
        return [place for place, subject in enumerate(self.target.ensemble.subjects) if subject in names]

    def _open_at(self, row: int) -> list[Event]:
        return [event for event in self.result.alarms if self.rows(event)[0] <= row <= self.rows(event)[1]]

    def rows(self, event: Event) -> tuple[int, int]:
        """Its first and last."""
        ends = [self.result.clock.stamp(moment) if moment else self.stamps[-1] for moment in (event.start, event.end)]
        first, last = np.searchsorted(self.stamps, ends).tolist()
        return first, last

    def _row_at(self, at: datetime | str) -> int:
        clock, options = self.result.clock, self.result.knowledge.options
        if isinstance(at, str) and clock.runs:
            stamp = int(Periods.parse([f"{at}.."], clock, options).edges[0])
        else:
            stamp = parse_moment(at if isinstance(at, str) else at.isoformat(), clock, options)
        row = int(np.searchsorted(self.stamps, stamp, "right")) - 1
        if row < 0 or stamp - self.stamps[row] >= self.result.schema.step or np.isnan(self.score[row]):
            first, last = (clock.text(clock.moment(self.stamps[end])) for end in (0, -1))
            raise InputError(f"No row was judged at {at}. The data runs from {first} to {last}.")
        return row
