"""The rule for late, repeated and out-of-order readings.

A reading waits a little for earlier ones, and all are then scored in order of their own times. A scored row never
changes: a reading that comes after its row serves the next row if it is still its tag's newest, and is dropped if not.
"""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from offnominal.data.clock import Clock
from offnominal.data.schema import Schema
from offnominal.live.readings import COLUMNS, NONE, plant_now, widen
from offnominal.live.sources.protocol import Batch
from offnominal.words import DAY

OUTCOMES = {
    "received": "Readings received",
    "out_of_order": "Out of order, and put in order",
    "repeated": "Repeated",
    "late": "Late, and used in the next row",
    "too_late": "Too late, and dropped",
    "ahead": "Dated far ahead, and dropped",
    "unreadable": "Unreadable payloads or lines",
}
MOST_WAITING = 5_000_000  # readings; beyond this they are scored without waiting
_LONGEST_TICK = 0.3  # seconds; a stall of this process must not use up a reading's wait
_NEVER = -(2**62)


class Intake:
    def __init__(self, schema: Schema, wait: float, state: dict[str, Any], waiting: list[pl.DataFrame]) -> None:
        self._schema, self._wait = schema, wait
        self.sampled = [tag.name for tag in schema.tags if tag.fresh_share > 0.5]
        self.listened: float = state.get("listened", 0.0)  # seconds for which the source could have delivered
        self.batches: int = state.get("batches", 0)
        self.frontier: int | None = state.get("frontier")  # the latest time handed on
        self.counts = Counter[str](state.get("counts", {}))
        self._newest: dict[str, int] = state.get("newest", {})
        self._standing: dict[str, list[Any]] = state.get("standing", {})
        self._unchanged: dict[str, Any] = state.get("unchanged", {})
        known = pl.col("tag").is_in(schema.names)
        self.waiting = self._unscored(pl.concat([self._stamped(NONE), *waiting]).filter(known))

    def state(self) -> dict[str, Any]:
        names = ("listened", "batches", "frontier", "counts", "_newest", "_standing", "_unchanged")
        return {name.lstrip("_"): getattr(self, name) for name in names}

    def tick(self, seconds: float) -> None:
        self.listened += min(seconds, _LONGEST_TICK)

    def latest(self) -> int | None:
        """The latest time that has come, scored or not."""
        times = self.waiting["time"].to_numpy()
        return int(times.max(initial=self.frontier or _NEVER)) if len(times) else self.frontier

    def due_in(self) -> float:
        """Seconds until the next reading has waited long enough."""
        left = self.waiting["arrived"].to_numpy() + self._wait - self.listened
        return float(left[left > 0].min(initial=np.inf))

    def take(self, batch: Batch) -> int:
        """Returns how many of the readings are news."""
        self.batches += 1
        self.counts.update(received=batch.readings.height, unreadable=batch.unreadable)
        self._standing |= {reading[1]: list(reading) for reading in batch.standing.rows()}
        if batch.readings.is_empty():
            return 0
        news = batch.readings
        if self.frontier is not None and news["time"].to_numpy().min() <= self.frontier:
            repeated = int((news["time"] == self._newest_of(news)).sum())
            news = self._unscored(news)
            late = int((news["time"] <= self.frontier).sum())
            self.counts.update(repeated=repeated, late=late, too_late=batch.readings.height - news.height - repeated)
        self.waiting = pl.concat([self.waiting, self._stamped(news)], rechunk=True)
        return news.height

    def release(self, horizon: int | None, *, final: bool, vouched: bool) -> pl.DataFrame | None:
        """The rows to score now. `final` ends the wait; `vouched` means that an unreported tag has not changed."""
        times, arrived = self.waiting["time"].to_numpy(), self.waiting["arrived"].to_numpy()
        if final or len(times) > MOST_WAITING:
            ripe = np.ones(len(times), bool)
        else:
            ripe = arrived + self._wait <= self.listened if horizon is None else times < horizon
        if not ripe.any() and not (final and self._standing):
            return None
        wild, doubted = self._leaps(times, arrived, ripe)
        ripe &= ~wild & (final | ~doubted)
        due = times <= times[ripe].max(initial=_NEVER)
        self.counts["ahead"] += int(wild.sum())
        readings, self.waiting = self.waiting.filter(due & ~wild), self.waiting.filter(~due & ~wild)
        if self._standing and (readings.height or final):
            readings = pl.concat([self._placed_standing(readings), readings.select(*COLUMNS)])
        if readings.is_empty():
            return None

        time = pl.col("time")
        tags = readings.group_by("tag").agg(time.max(), (time < time.cum_max()).sum().alias("disordered"))
        self._newest.update(zip(tags["tag"], tags["time"]))
        self.frontier = max(self._newest.values())
        rows = widen(readings, self._schema)
        cells = rows.height * (rows.width - 1) - sum(rows.null_count().row(0))
        self.counts.update(repeated=readings.height - cells, out_of_order=int(tags["disordered"].sum()))
        return self._filled(rows) if vouched else rows

    def _stamped(self, readings: pl.DataFrame) -> pl.DataFrame:
        marks = {"arrived": np.full(readings.height, self.listened), "batch": np.full(readings.height, self.batches)}
        return readings.hstack([pl.Series(name, values) for name, values in marks.items()])

    def _newest_of(self, readings: pl.DataFrame) -> pl.Series:
        return readings["tag"].replace_strict({"": _NEVER} | self._newest, default=_NEVER, return_dtype=pl.Int64)

    def _unscored(self, readings: pl.DataFrame) -> pl.DataFrame:
        return readings.filter(readings["time"] > self._newest_of(readings))

    def _leaps(self, times: np.ndarray, arrived: np.ndarray, ripe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which readings bear a wrong date, and which may. Believing one would make every true reading late."""
        gap, now = self._schema.gap, plant_now(Clock(self._schema.zone))
        line = np.unique(times if self.frontier is None else np.maximum(np.r_[self.frontier, times], self.frontier))
        leaps = np.flatnonzero(np.diff(line) > gap) + 1
        wild = doubted = np.zeros(len(times), bool)
        into_future = leaps[(line[leaps] > now + DAY) & (line[leaps - 1] <= now + DAY)]
        if len(into_future):
            wild = times >= line[into_future[0]]
        elif len(leaps) and abs(line[leaps[-1]] - now) > gap:
            beyond = times >= line[leaps[-1]]
            in_line = ~beyond & (times > (self.frontier or _NEVER))
            wild = beyond & ripe & (arrived < arrived[in_line].max(initial=-1))  # the old time line went on after it
            if len(np.unique(times[beyond & ~wild])) < 2 or wild.any():
                doubted = beyond
        elif self.frontier is None and len(line) == 1 and line[0] > now + gap:
            doubted = ~wild  # the very first time has no other to be held against
        return wild, doubted

    def _placed_standing(self, readings: pl.DataFrame) -> pl.DataFrame:
        """Last known values join the next row, unless their own time would do. They never set the clock."""
        known = [reading for tag, reading in self._standing.items() if tag in self._schema.columns]
        standing, self._standing = pl.DataFrame(known, COLUMNS, orient="row"), {}
        if readings.is_empty():
            return self._unscored(standing.with_columns(pl.col("time").max()))
        first = readings["time"].to_numpy().min()
        earliest = max(first - self._schema.gap, (self.frontier or _NEVER) + 1)
        own = pl.col("time").is_between(earliest, first)
        return self._unscored(standing.with_columns(time=pl.when(own).then("time").otherwise(first)))

    def _filled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Repeat the unchanged values of tags that training had in every row, which would otherwise go stale."""
        columns = rows.to_dict()
        for tag in self.sampled:
            if columns[tag].has_nulls():
                columns[tag] = columns[tag].forward_fill()
                if self._unchanged.get(tag) is not None:
                    columns[tag] = columns[tag].fill_null(self._unchanged[tag])
            self._unchanged[tag] = columns[tag][-1]
        return pl.DataFrame(columns)
