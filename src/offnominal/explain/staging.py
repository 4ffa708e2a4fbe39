"""From a detection to scenes: which row to explain, how far back its window reaches, and which tags are suspects."""

from dataclasses import replace
from datetime import datetime

import numpy as np

from offnominal.alarms.describe import MOST_SUSPECTS
from offnominal.alarms.events import Event
from offnominal.arrays import Array
from offnominal.data.periods import Periods, parse_moment
from offnominal.errors import InputError
from offnominal.explain.healthy import Healer, Normal
from offnominal.explain.replay import Replay, Target
from offnominal.explain.scene import Scene, TagDial
from offnominal.result import Result
from offnominal.words import count

_LEAD_ROWS = 32  # before the score began to rise, so that the join to a stand-in has faded by the event
_MOST_ROWS = 256  # of an event, and of the rise before it
_MOST_SCREENED = 100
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
            chosen = next(
                (each for each in reversed(alarms) if self._rows(each)[0] <= last <= self._rows(each)[1]), None
            )
            return chosen, max(self._rows(chosen)[0], last - _MOST_ROWS + 1) if chosen else last, last
        if not alarms:
            raise InputError(f"{self.result.name} raises no alarm. To explain the score at some time, give --at TIME.")
        chosen = max(alarms, key=lambda each: each.peak)
        if event is not None and not (chosen := next((each for each in alarms if each.id == event), None)):
            known = len(self.result.events)
            why = (
                "is a data event, with no score" if 1 <= event <= known else f"is not among the {count(known, 'event')}"
            )
            raise InputError(f"Event {event} {why}. `offnominal detect` lists them.")
        first, last = self._rows(chosen)
        later = self._begins[self._begins > first]
        return chosen, first, min(last, first + _MOST_ROWS - 1, *(later[:1] - 1).tolist())

    def scene(self, event: Event | None, first: int, last: int, at_peak: bool) -> tuple[Scene, Normal]:
        """The window up to the last of these rows, or up to the one where the target is largest."""
        quiet = self.score[~self.alarm & ~np.isnan(self.score)]
        calm = np.flatnonzero(self.score[: first + 1] <= (np.median(quiet) if len(quiet) else 0))
        rise = max(calm[-1] if len(calm) else 0, first - _MOST_ROWS)
        [replay] = self._replays([(rise - _LEAD_ROWS, first, last)])
        replay = replace(replay, others=self._others(event, first))
        sizes = np.nan_to_num(np.abs(self.target.series(replay.judge(replay.block))), nan=-1.0)[replay.onset :]
        row = int(sizes.argmax()) if at_peak else len(sizes) - 1
        if sizes[row] < 0:
            raise InputError(f"There is no value of {self.target.name} at that time. Choose another event or time.")
        replay = replace(replay, block=replay.block.cut(0, replay.onset + row + 1))

        ranked = self._ranked(replay)
        normal = Normal(self.result.knowledge, ranked[:_MOST_SCREENED])
        healer = Healer(replay, normal)
        schema, named = self.result.schema, {suspect.tag for suspect in event.suspects} if event else set()
        effects = {
            column: healer.effect(column)
            for column in normal.columns
            if self.target.subject is not None or not schema.tags[column].context
        }
        if self.target.name == "the score":
            effects |= {column: np.inf for column in effects if schema.names[column] in named}
        leading = sorted(filter(effects.get, effects), key=lambda column: -effects[column])[:MOST_SUSPECTS]
        columns = healer.by_relief(leading)
        healed = healer.heal(columns)
        return Scene(replay, [TagDial.of(replay, normal, healed, column) for column in columns]), normal

    def run_scenes(self, scene: Scene, normal: Normal) -> list[Scene]:
        """Short windows spread over the run, in alarm and out of it, with the same suspects."""
        rows = [np.flatnonzero((self.alarm == side) & ~np.isnan(self.score)) for side in (False, True)]
        lasts = [int(part[len(part) // 2]) for side in rows for part in np.array_split(side, _RUN_MOMENTS) if len(part)]
        scenes = []
        for replay in self._replays([(last - _LEAD_ROWS + 1, last, last) for last in sorted(lasts)]):
            columns = [dial.column for dial in scene.dials]
            present = [column for column in self._ranked(replay) if column in columns]
            if len(present) == len(columns):
                healed = Healer(replay, normal).heal(present)
                scenes.append(Scene(replay, [TagDial.of(replay, normal, healed, column) for column in columns]))
        return scenes

    def run_readings(self, scene: Scene) -> tuple[Array, Array]:
        """The suspects' readings on the judged rows of the whole run, and whether the target was past its limit."""
        columns = [dial.column for dial in scene.dials]
        values = np.concatenate([block.values[:, columns] for block in self.result.blocks()])
        ensemble, alarm = self.target.ensemble, self.alarm
        if self.target.subject is not None:
            trend = self.result.trend(ensemble.subjects[self.target.subject], ensemble.names[0]).drop("time")
            observed, _, low, high = trend.to_numpy().T
            alarm = (observed < low) | (observed > high)
        elif self.target.members != slice(None):
            alarm = self.result.detector_scores()[ensemble.names[0]].to_numpy() > 1
        judged = ~np.isnan(self.score)
        return values[judged], alarm[judged]

    def _replays(self, windows: list[tuple[int, int, int]]) -> list[Replay]:
        """For (start, onset, last) rows. No window reaches back across a gap."""
        starts = [max(start, self._begins[self._begins <= last][-1]) for start, _, last in windows]
        times = self.result.scores["time"]
        found = self.result.replays([(times[int(start)], times[last]) for start, (*_, last) in zip(starts, windows)])
        return [
            Replay(self.target, state, block, max(int(onset - start), 0))
            for (state, block), start, (_, onset, _) in zip(found, starts, windows)
        ]

    def _ranked(self, replay: Replay) -> list[int]:
        """The tags that have readings in the window, the most blamed first."""
        blame, names = replay.blame(), self.result.schema.names
        present = np.flatnonzero(~np.isnan(replay.block.values).all(axis=0)).tolist()
        return sorted(
            present, key=lambda column: -blame.get(names[column], np.inf if len(blame) < _MOST_SCREENED / 2 else 0)
        )

    def _others(self, event: Event | None, first: int) -> list[int]:
        earlier = [each for each in self.result.alarms if self._rows(each)[0] < first <= self._rows(each)[1]]
        names = {suspect.tag for each in earlier if each is not event for suspect in each.suspects}
        names -= {suspect.tag for suspect in event.suspects} if event else names
        return [place for place, subject in enumerate(self.target.ensemble.subjects) if subject in names]

    def _rows(self, event: Event) -> tuple[int, int]:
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
