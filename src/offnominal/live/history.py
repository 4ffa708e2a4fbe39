"""What the monitor was given, kept so that it can be played again: after a crash, for a figure, or for a refit.

History is a chain of segments. Each holds the monitor's state at its start and the rows that followed. The rows of the
last, open segment are in the journal, one entry for each call, so a row costs a small write and not a whole state.
"""

import time
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import polars as pl

from offnominal.live.readings import merged
from offnominal.live.store import Store, pack, unpack

_MOST_ENTRIES = 200  # in the journal, which bounds the time that a restart takes
_MOST_JOURNAL_BYTES = 1 << 20
_MOST_UNMERGED = 16


class Retention(NamedTuple):
    seconds: float = 90 * 86_400
    size: int = 1_000_000_000  # bytes


class History:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The journal's rows, merged a few at a time, so that closing a segment delays no alarm.
        self._blobs: list[bytes] = []
        self._unpacked: list[pl.DataFrame] = []

    def start(self) -> tuple[str, bytes] | None:
        """The digest of the model that the open segment is scored with, and the monitor's state at its start."""
        rows = self._store.run("SELECT model, state FROM segments WHERE stored IS NULL")
        return (rows[0]["model"], rows[0]["state"]) if rows else None

    def journal(self) -> Iterator[pl.DataFrame | int]:
        """The rows that the monitor was given since then, and the times to which it was advanced."""
        for rows, until in self._store.run("SELECT rows, until FROM journal ORDER BY id"):
            yield until if rows is None else unpack(rows)

    def append(self, entry: pl.DataFrame | int) -> bool:
        """Returns whether it is time for a new segment."""
        if isinstance(entry, int):
            self._store.run("INSERT INTO journal (until) VALUES (?)", entry)
        else:
            self._store.run("INSERT INTO journal (rows) VALUES (?)", blob := pack(entry))
            self._blobs.append(blob)
            self._unpacked.append(entry)
            if len(self._unpacked) > _MOST_UNMERGED:
                self._unpacked = [merged(self._unpacked)]
        ((entries, size),) = self._store.run("SELECT count(*), total(length(rows)) FROM journal")
        return entries >= _MOST_ENTRIES or size >= _MOST_JOURNAL_BYTES

    def begin_segment(self, model: str, state: bytes, scores: pl.DataFrame) -> None:
        """`scores` are the latest, so that a restarted monitor has some to show."""
        blobs = self._open_rows()
        if blobs:
            rows = merged(self._unpacked if blobs == self._blobs else [unpack(blob) for blob in blobs])
            self._blobs, self._unpacked = [], []
            self._store.run(
                "UPDATE segments SET first = ?, last = ?, stored = ?, rows = ?, scores = NULL WHERE stored IS NULL",
                *(rows["time"].min(), rows["time"].max(), time.time(), blobs[0] if len(blobs) == 1 else pack(rows)),
            )
        self._store.run("DELETE FROM segments WHERE stored IS NULL")
        self._store.run("DELETE FROM journal")
        self._store.run("INSERT INTO segments (model, state, scores) VALUES (?, ?, ?)", model, state, pack(scores))

    def recent_scores(self) -> pl.DataFrame:
        return unpack(self._store.value("SELECT scores FROM segments WHERE stored IS NULL"))

    def prune(self, retention: Retention) -> None:
        """Drop the oldest segments. Those under a marked alarm, which a refit needs, go last and only for size."""
        marked = """EXISTS (SELECT 1 FROM alarms WHERE mark IS NOT NULL
            AND start <= segments.last AND coalesce(alarms.last, segments.first) >= segments.first)"""
        self._store.run(f"DELETE FROM segments WHERE stored < ? AND NOT {marked}", time.time() - retention.seconds)
        oldest = f"SELECT id FROM segments WHERE stored IS NOT NULL ORDER BY {marked}, id LIMIT 1"
        while self._store.size() > retention.size and (segment := self._store.value(oldest)):
            self._store.run("DELETE FROM segments WHERE id = ?", segment)

    def rows(self, first: int = -(2**62), last: int = 2**62) -> Iterator[pl.DataFrame]:
        """The stored rows of this period in order, a segment at a time, with `time` in microseconds."""
        with self._store.transaction():
            segments = self._store.run(
                "SELECT id FROM segments WHERE last >= ? AND first <= ? ORDER BY id", first, last
            )
            newest = self._open_rows()
        stored = (
            [row[0] for row in self._store.run("SELECT rows FROM segments WHERE id = ?", *key)] for key in segments
        )
        for blobs in filter(None, chain(stored, [newest])):
            rows = merged([unpack(blob) for blob in blobs]).filter(pl.col("time").is_between(first, last))
            if rows.height:
                first = rows["time"][-1] + 1
                yield rows

    def checkpoint(self, model: str, stamp: int) -> tuple[bytes, int | None] | None:
        """This model's last saved state before a time, and the first time after that state if it is known."""
        sql = "SELECT model, state, first FROM segments WHERE last >= ? OR last IS NULL ORDER BY id LIMIT 1"
        ((digest, state, first),) = self._store.run(sql, stamp)
        if first is None and (blobs := self._open_rows()):
            first = unpack(blobs[0])["time"][0]
        return (state, first) if digest == model else None

    def _open_rows(self) -> list[bytes]:
        return [row[0] for row in self._store.run("SELECT rows FROM journal WHERE rows IS NOT NULL ORDER BY id")]
