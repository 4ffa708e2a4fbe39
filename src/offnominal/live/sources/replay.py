"""A file played as if it were live."""

import time

import polars as pl

from offnominal.live.readings import NONE
from offnominal.live.sources.protocol import Batch, Setting, Source
from offnominal.words import SECOND


class Replay(Source):
    """Holds back another source's readings until they are due. A gap in the data is skipped."""

    def __init__(self, source: Source, speed: float, setting: Setting) -> None:
        self.name = f"{source.name}, replayed at {speed:g} times its speed"
        self._source, self._speed, self._gap = source, speed, setting.schema.gap
        self._resumed_at = setting.frontier
        self._batch, self._held = Batch(), NONE
        self._played: float | None = None  # the data's time now
        self._polled_at = time.monotonic()

    def poll(self, timeout: float) -> Batch:
        if self._held.is_empty():
            self._batch = self._source.poll(timeout)
            self._held = self._batch.readings.sort("time", maintain_order=True)
            if self._resumed_at is not None:
                self._held = self._held.filter(pl.col("time") > self._resumed_at)
        self.connected, self.problem = self._source.connected, self._source.problem
        due = NONE
        if self._held.height:
            upcoming = self._held["time"][0]
            if self._played is None or upcoming - self._played > self._gap:
                self._played, self._polled_at = upcoming, time.monotonic()
            time.sleep(min(timeout, max((upcoming - self._played) / SECOND / self._speed, 0.02)))
            before, self._polled_at = self._polled_at, time.monotonic()
            self._played += (self._polled_at - before) * self._speed * SECOND
            cut = int(self._held["time"].search_sorted(int(min(self._played, 2**62)), "right"))
            due, self._held = self._held[:cut], self._held[cut:]
        self.drained = self._held.is_empty() and self._source.drained
        if self._held.is_empty():
            self._batch.readings = due
            return self._batch
        return Batch(due, horizon=min(self._held["time"][0], self._batch.horizon or 2**62))
