"""The book of events: alarms and outages, numbered in order of their start."""

from collections import deque
from dataclasses import replace
from typing import Any

from offnominal.alarms.describe import alarm_event
from offnominal.alarms.events import Event
from offnominal.alarms.machine import START, AlarmMachine
from offnominal.alarms.outages import OutageWatch, outage_event
from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.data.clock import Clock
from offnominal.data.coding import Coder
from offnominal.fusion.ensemble import Ensemble, Judgement

MOST_UNCOLLECTED = 200_000  # closed events; beyond this the oldest are dropped


class EventBook:
    def __init__(self, ensemble: Ensemble, coder: Coder, state: dict[str, Any] | None = None) -> None:
        state = state or {}
        self._ensemble, self._coder, self._clock = ensemble, coder, Clock(coder.schema.zone)
        self._alarms = AlarmMachine(ensemble.subjects, state.get("alarms"))
        self._outages = OutageWatch(coder.schema.names, coder.schema.step, state.get("outages"))
        self._ids: dict[str, int] = state.get("ids", {})  # of the open events
        self._count: int = state.get("count", 0)
        self._closed: deque[Event] = deque(maxlen=MOST_UNCOLLECTED)

    def state(self) -> dict[str, Any]:
        return {"alarms": self._alarms.state, "outages": self._outages.state, "ids": self._ids, "count": self._count}

    def step(self, block: Block, troubled: bool, judged: Judgement, alarm: Array) -> None:
        """Fill `alarm` for the block's rows, and keep the events up to date."""
        if len(alarm) == 1 and not (troubled or self._alarms.busy or self._outages.open or judged.score.item() > 1):
            alarm[0] = False  # a quiet live row is spared the calls, which cost more than scoring it
            return
        closed = [self._alarm(slot, True) for slot in self._alarms.step(block.time, judged, alarm)]
        if troubled or self._outages.open:
            closed += [outage_event(outage, self._clock, True) for outage in self._outages.step(block)]
        if closed or self._alarms.busy or self._outages.open:
            self._number(closed)

    def fall_silent(self, since: int) -> None:
        self._outages.fall_silent(since)
        self._number([])

    def close_all(self) -> None:
        closed = [self._alarm(slot, True) for slot in self._alarms.close_all()]
        self._number(closed + [outage_event(outage, self._clock, True) for outage in self._outages.close_all()])

    def collect(self) -> list[Event]:
        """The events that closed since the last call, and those that are open."""
        still_open = [self._alarm(slot, False) for slot in self._alarms.open_slots()]
        still_open += [outage_event(outage, self._clock, False) for outage in self._outages.open]
        events = [*self._closed, *(replace(event, id=self._ids[str(self._key(event))]) for event in still_open)]
        self._closed.clear()
        return sorted(events, key=lambda event: event.id)

    def _alarm(self, slot: int, closed: bool) -> Event:
        return alarm_event(self._alarms.state, slot, self._ensemble, self._coder, self._clock, closed)

    def _key(self, event: Event) -> int:
        """No two alarms start on one row, nor two outages; so this is unique, and sorts by start."""
        return 2 * self._clock.stamp(event.start) + (event.kind == "data")

    def _number(self, closed: list[Event]) -> None:
        keys = [self._key(event) for event in closed] + [2 * outage["start"] + 1 for outage in self._outages.open]
        keys += [2 * int(self._alarms.state["slots"][slot, START]) for slot in self._alarms.open_slots()]
        for key in sorted(keys):
            if str(key) not in self._ids:
                self._ids[str(key)] = self._count = self._count + 1
        self._closed.extend(replace(event, id=self._ids.pop(str(self._key(event)))) for event in closed)
