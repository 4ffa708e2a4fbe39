"""The alarm state machine: scores in, alarms and open events out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offnominal.arrays import Array, kernel
from offnominal.detectors.protocol import OBSERVED, Note
from offnominal.fusion.ensemble import Judgement

CLEAR_ROWS = 2  # an alarm clears after this many rows under the limit
GRACE_ROWS = 30  # and its event closes after this many, so that a fault that flickers is one event
SPREAD_ROWS = 60  # a subject that goes wrong this soon after an event last grew belongs to that event
MOST_OPEN = 8
MOST_NOTES, MOST_KEYS = 20, 10_000  # for each event

# The columns of `slots`, which has a row for each event that can be open.
OPEN, START, LAST, PEAK_TIME, _QUIET, _STEADY, _LEAD = range(7)
# The last axis of `suspects` (slots, subjects, 8). The rest is from the row where the subject's part was largest.
BLAME, _LARGEST, SYMPTOM, SOURCE, BAND = range(5)


@kernel
def _slot_for_newcomers(slots: Array, suspects: Array, peaks: Array, now: int) -> int:
    youngest, unused = -1, -1
    for slot in range(len(slots) - 1, -1, -1):
        if not slots[slot, OPEN]:
            unused = slot
        elif youngest < 0 or slots[slot, _STEADY] < slots[youngest, _STEADY]:
            youngest = slot
    if unused < 0 or (youngest >= 0 and slots[youngest, _STEADY] < SPREAD_ROWS):
        return youngest
    slots[unused], suspects[unused], peaks[unused] = 0, 0.0, 0.0
    slots[unused, OPEN], slots[unused, START] = 1, now
    return unused


@kernel
def _run(
    time: Array,
    score: Array,
    parts: Array,
    bands: Array,
    symptoms: Array,
    sources: Array,
    at: int,
    stop: int,
    slots: Array,
    suspects: Array,
    peaks: Array,
    owners: Array,
    alarm: Array,
) -> tuple[int, int]:
    """Take rows until `stop`, or until one closes an event. Returns the next row and how many slots are in use."""
    in_use = 0
    for slot in range(len(slots)):
        in_use += slots[slot, OPEN]
    for row in range(at, stop):
        above = score[row] > 1
        alarm[row] = False
        if not above and not in_use:
            continue
        owned, main = np.zeros(len(slots) + 1), -1  # the last place is for subjects that no event owns
        if above:
            largest = 0.0
            for subject, owner in enumerate(owners):
                owned[owner] += parts[row, subject]
                largest = max(largest, parts[row, subject] if owner < 0 else 0.0)
            if owned[-1] > 1 or not in_use:
                main = _slot_for_newcomers(slots, suspects, peaks, time[row])
                slots[main, _STEADY] = 0
                for subject, owner in enumerate(owners):
                    if owner < 0 and parts[row, subject] >= largest / 10:
                        owners[subject] = main
                owned[main] += owned[-1]
            else:
                for slot in range(len(slots)):
                    if slots[slot, OPEN] and (main < 0 or owned[slot] > owned[main]):
                        main = slot
        in_use, closing = 0, False
        for slot in range(len(slots)):
            event = slots[slot]
            if not event[OPEN]:
                continue
            in_use += 1
            event[_STEADY] += 1
            if slot == main or owned[slot] > 1:
                event[_QUIET] = 0
                strength = score[row] * np.sqrt(owned[slot] / max(parts[row].sum(), 1e-300))
                if max(strength, 1.0) > peaks[slot]:
                    peaks[slot], event[PEAK_TIME] = max(strength, 1.0), time[row]
                for subject, owner in enumerate(owners):
                    if owner == slot or (owner < 0 and slot == main):
                        part, suspect = parts[row, subject], suspects[slot, subject]
                        suspect[BLAME] += part
                        if suspect[BLAME] > suspects[slot, event[_LEAD], BLAME]:
                            event[_LEAD] = subject
                        if part > suspect[_LARGEST] * (1 + 1e-6):
                            suspect[_LARGEST] = part
                            suspect[SYMPTOM], suspect[SOURCE] = symptoms[row, subject], sources[row, subject]
                            for edge in range(4):
                                suspect[BAND + edge] = bands[row, subject, edge]
            elif event[_QUIET] >= CLEAR_ROWS or not np.isnan(score[row] + bands[row, event[_LEAD], OBSERVED]):
                event[_QUIET] += 1  # missing data never clears an alarm
            if event[_QUIET] < CLEAR_ROWS:
                alarm[row], event[LAST] = True, time[row]
            closing |= event[_QUIET] >= GRACE_ROWS
        if closing:
            return row + 1, -in_use
    return stop, in_use


class AlarmMachine:
    """Several events can be open, each owning its subjects. Subjects that alarm by themselves open another."""

    def __init__(self, subjects: tuple[str, ...], state: dict[str, Any] | None = None) -> None:
        self.state = state or {
            "slots": np.zeros((MOST_OPEN, _LEAD + 1), np.int64),
            "suspects": np.zeros((MOST_OPEN, len(subjects), BAND + 4)),
            "peaks": np.zeros(MOST_OPEN),
            "owners": np.full(len(subjects), -1),
            "words": [_no_words() for _ in range(MOST_OPEN)],
        }
        self._places = {subject: place for place, subject in enumerate(subjects)}
        self._arrays = self.state["slots"], self.state["suspects"], self.state["peaks"], self.state["owners"]
        self.busy = bool(self.open_slots())

    def open_slots(self) -> list[int]:
        return np.flatnonzero(self.state["slots"][:, OPEN]).tolist()

    def step(self, time: Array, judged: Judgement, alarm: Array) -> Iterator[int]:
        """Fill `alarm`, and yield each slot whose event closes. Read it before asking for the next."""
        at = 0
        for note in [*judged.notes, None]:
            stop = len(time) if note is None else note.row + 1
            while at < stop:
                at, in_use = _run(
                    time,
                    judged.score,
                    judged.parts,
                    judged.bands,
                    judged.symptoms,
                    judged.sources,
                    at,
                    stop,
                    *self._arrays,
                    alarm,
                )
                self.busy = in_use != 0
                if in_use < 0:
                    yield from self._close(GRACE_ROWS)
            if note and alarm[note.row]:
                self._attach(note)

    def close_all(self) -> Iterator[int]:
        """End every event, as when the plant stops or a run ends."""
        return self._close(0)

    def _close(self, quiet_rows: int) -> Iterator[int]:
        slots, owners = self.state["slots"], self.state["owners"]
        for slot in self.open_slots():
            if slots[slot, _QUIET] >= quiet_rows:
                yield slot
                slots[slot, OPEN], owners[owners == slot], self.state["words"][slot] = 0, -1, _no_words()
        self.busy = bool(self.open_slots())

    def _attach(self, note: Note) -> None:
        slots = self.state["slots"]
        slot = self.state["owners"][self._places[note.subject]] if note.subject in self._places else -1
        if slot < 0:
            slot = max(self.open_slots(), key=lambda slot: (slots[slot, LAST], slots[slot, START]))
        words = self.state["words"][slot]
        if len(words["notes"]) < MOST_NOTES and note.text not in words["notes"]:
            words["notes"].append(note.text)
        if note.key is not None and len(words["keys"]) < MOST_KEYS:
            words["keys"][note.key] = True
        if note.subject is not None:
            words["headlines"].setdefault(note.subject, note.text)


def _no_words() -> dict[str, Any]:
    return {"notes": [], "keys": {}, "headlines": {}}
