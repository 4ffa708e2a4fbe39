"""Data events: readings that are bad or stale, and a source that has fallen silent."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offnominal.alarms.events import Event
from offnominal.arrays import Array, kernel
from offnominal.data.block import Block, Quality
from offnominal.data.clock import Clock
from offnominal.words import listing

SOUND_ROWS = 30  # a tag is sound again after this many usable rows; tags that fail this close together share an event
_BAD, _STALE = int(Quality.BAD), int(Quality.STALE)
_SOUND = -1


@kernel
def _changes(time: Array, quality: Array, waits: Array, last_failed: Array, changes: Array) -> int:
    """Write (row, tag, quality or _SOUND, when it last failed) wherever a tag fails or is sound again."""
    found = 0
    for row in range(len(time)):
        for tag in range(len(waits)):
            status, change = int(quality[row, tag]), 0
            if status in (_BAD, _STALE):
                change = 0 if waits[tag] else status
                waits[tag], last_failed[tag] = SOUND_ROWS, time[row]
            elif waits[tag]:
                waits[tag] -= 1
                change = 0 if waits[tag] else _SOUND
            if change:
                changes[found, 0], changes[found, 1] = row, tag
                changes[found, 2], changes[found, 3] = change, last_failed[tag]
                found += 1
    return found


class OutageWatch:
    """An outage is a dict: start, last, joined (when a tag last did), and failing, bad and stale (columns by tag)."""

    def __init__(self, tags: tuple[str, ...], step: int, state: dict[str, Any] | None = None) -> None:
        self.state = state or {
            "waits": np.zeros(len(tags), np.int64),
            "last_failed": np.zeros(len(tags), np.int64),
            "open": [],
        }
        self.open: list[dict[str, Any]] = self.state["open"]
        self._tags, self._step = tags, step

    def step(self, block: Block) -> Iterator[dict[str, Any]]:
        """Yield the outages that end in this block."""
        if self._silent:
            yield self.open.pop() | {"last": int(block.time[0])}
        changes = np.empty((len(self._tags) * (2 * len(block.time) // SOUND_ROWS + 2), 4), np.int64)
        found = _changes(block.time, block.quality, self.state["waits"], self.state["last_failed"], changes)
        for row, column, change, last_failed in changes[:found].tolist():
            tag, now = self._tags[column], int(block.time[row])
            if change == _SOUND:
                outage = next(outage for outage in self.open if tag in outage["failing"])
                del outage["failing"][tag]
                outage["last"] = max(outage["last"], last_failed)
                if not outage["failing"]:
                    self.open.remove(outage)
                    yield outage
                continue
            if not self.open or now - self.open[-1]["joined"] > SOUND_ROWS * self._step:
                self.open.append(_outage(now))
            outage = self.open[-1]
            outage["joined"] = now
            outage["failing"][tag] = outage["bad" if change == _BAD else "stale"][tag] = column

    def fall_silent(self, since: int) -> None:
        if not self._silent:
            self.open.append(_outage(since + self._step))

    def close_all(self) -> Iterator[dict[str, Any]]:
        while self.open:
            outage = self.open.pop()
            failed = self.state["last_failed"][list(outage["failing"].values())]
            yield outage | {"last": int(failed.max(initial=outage["last"]))}
        self.state["waits"][:] = 0

    @property
    def _silent(self) -> bool:
        return bool(self.open) and not self.open[-1]["failing"]


def _outage(start: int) -> dict[str, Any]:
    return {"start": start, "last": start, "joined": start, "failing": {}, "bad": {}, "stale": {}}


def outage_event(outage: dict[str, Any], clock: Clock, closed: bool) -> Event:
    """The event, not yet numbered."""
    clauses = []
    if outage["bad"]:
        clauses.append(f"{listing(list(outage['bad']))} gave bad readings")
    if outage["stale"]:
        clauses.append(f"{listing(list(outage['stale']))} stopped reporting")
    return Event(
        id=0,
        start=clock.moment(outage["start"]),
        end=clock.moment(outage["last"]) if closed else None,
        kind="data",
        summary="; ".join(clauses) or "No readings arrived",
        suspects=[],
        tags=tuple(outage["bad"] | outage["stale"]),
    )
