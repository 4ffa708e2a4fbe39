"""The alarm state machine: scores in, alarms and open events out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offnominal.arrays import Array, kernel
from offnominal.detectors.protocol import EXPECTED, HIGH, LOW, OBSERVED, Note
from offnominal.fusion.ensemble import Judgement
from offnominal.words import DAY

CLEAR_ROWS = 2  # an alarm clears after this many rows under the limit
_BRIDGE, _MOST_BRIDGED = 1.5, 16  # once it has come back, it outlasts such a lull by this much, so it does not chatter
GRACE_ROWS = 30  # its event closes once its subjects have been back this long, so a flickering fault is one event
BACK = 0.5  # subjects are back when their parts of the squared score add up to less
SPREAD_ROWS = 60  # a subject that goes wrong this soon after an event last grew belongs to that event
_DISTINCT = 0.6  # beside a larger event, a new one needs a subject whose part is this large
_EARLY_ROWS = 5  # these have most say in an event's blame, since a cause comes before its effects
STANDING_ROWS = 1000  # a shift may be excused once its event has lasted a day and this many rows
MOST_EXCUSED = 16.0  # its parts are then divided by up to this, so a score of 4 or more stays in alarm
_LEFT = 0.25  # what excused subjects may still add to the squared score, all together
MOST_OPEN = 8
MOST_NOTES, MOST_KEYS = 20, 10_000  # for each event

# The columns of `slots`, which has a row for each event that can be open.
OPEN, START, LAST, PEAK_TIME, _QUIET, _BACK, _STEADY, _LEAD, _LULL, _ROWS, _SINCE = range(11)
# The last axis of `suspects` (slots, subjects, 9). SOURCE and BAND are from the row where it was furthest off.
BLAME, _FURTHEST, SYMPTOM, _VOTES, SOURCE, BAND = range(6)
# The rows of `claims`: the event that answers for a subject's part, and the one that answers for what is excused.
_OWNER, _HOLDER = range(2)
# The rows of `shifts`: a subject's part of late, and the most that its part may be divided by.
_RECENT, _EXCUSE = range(2)


@kernel
def _excuse(parts: Array, claims: Array, shifts: Array, rate: float, owned: Array, held: Array) -> float:
    """Take what is excused out of one row's parts and share both out by event. Returns the share that is left."""
    whole, left, allowance = 0.0, 0.0, _LEFT / len(parts)
    for slot in range(len(owned)):
        owned[slot] = held[slot] = 0
    for subject in range(len(parts)):
        part = parts[subject]
        shifts[_RECENT, subject] += rate * (min(part, MOST_EXCUSED) - shifts[_RECENT, subject])
        parts[subject] = part / max(min(shifts[_EXCUSE, subject], shifts[_RECENT, subject] / allowance), 1.0)
        owned[claims[_OWNER, subject]] += parts[subject]
        held[claims[_HOLDER, subject]] += part - parts[subject]
        whole, left = whole + part, left + parts[subject]
    return left / whole if left < whole else 1.0


@kernel
def _answering(parts: Array, owned: Array, now: int, slots: Array, suspects: Array, peaks: Array, owners: Array) -> int:
    """The event that answers for a row above the limit: a new one if subjects that none owns pass it by themselves."""
    main, youngest, unused = -1, -1, -1
    for slot in range(len(slots) - 1, -1, -1):
        if not slots[slot, OPEN]:
            unused = slot
            continue
        if owned[slot] > 0 and (main < 0 or owned[slot] > owned[main]):
            main = slot
        if youngest < 0 or slots[slot, _STEADY] < slots[youngest, _STEADY]:
            youngest = slot
    largest = 0.0
    for subject in range(len(owners)):
        largest = max(largest, parts[subject] if owners[subject] < 0 else 0.0)
    # A fault also disturbs, a little, each of the many subjects that are predicted from its own.
    if main >= 0 and (owned[-1] <= 1 or (largest < _DISTINCT and owned[-1] < owned[main])):
        return main
    main = youngest
    if unused >= 0 and (youngest < 0 or slots[youngest, _STEADY] >= SPREAD_ROWS):
        main = unused
        slots[main], suspects[main], peaks[main] = 0, 0.0, 0.0
        slots[main, OPEN], slots[main, START], slots[main, _SINCE] = 1, now, now
    slots[main, _STEADY] = 0
    for subject in range(len(owners)):
        if owners[subject] < 0 and parts[subject] >= largest / 10:
            owners[subject] = main
            owned[main], owned[-1] = owned[main] + parts[subject], owned[-1] - parts[subject]
    return main


@kernel
def _blame(suspect: Array, part: float, symptom: int, source: int, band: Array) -> None:
    suspect[BLAME] += part
    suspect[_VOTES] += part if symptom == suspect[SYMPTOM] else -part  # finds the symptom with most of the blame
    if suspect[_VOTES] < 0:
        suspect[SYMPTOM], suspect[_VOTES] = symptom, -suspect[_VOTES]
    off = abs(band[OBSERVED] - band[EXPECTED]) / (band[HIGH] - band[LOW])
    if not np.isfinite(off):  # a state, or a subject with no band
        off = part * (1e-9 if band[OBSERVED] == band[EXPECTED] else 1.0)
    if part > 0 and off > suspect[_FURTHEST] * 1.2:  # a fault's start wins against the like jump at its end
        suspect[_FURTHEST], suspect[SOURCE] = off, source
        for edge in range(4):
            suspect[BAND + edge] = band[edge]


@kernel
def _run(
    time: Array, judged: tuple[Array, ...], at: int, stop: int, state: tuple[Array, ...], alarm: Array
) -> tuple[int, int]:
    """Take rows until `stop`, or until one closes an event. Returns the next row and how many slots are in use."""
    score, parts, bands, symptoms, sources = judged
    slots, suspects, peaks, claims, shifts = state
    owners, in_use = claims[_OWNER], 0
    for slot in range(len(slots)):
        in_use += slots[slot, OPEN]
    owned, held = np.empty(len(slots) + 1), np.empty(len(slots) + 1)  # the last place is for what no event claims
    for row in range(at, stop):
        alarm[row] = False
        if not (score[row] > 1 or in_use):
            continue
        score[row] *= np.sqrt(_excuse(parts[row], claims, shifts, 4 / STANDING_ROWS, owned, held))
        main = _answering(parts[row], owned, time[row], slots, suspects, peaks, owners) if score[row] > 1 else -1
        in_use, closing = 0, False
        for slot in range(len(slots)):
            event = slots[slot]
            if not event[OPEN]:
                continue
            in_use += 1
            event[_STEADY] += 1
            event[_ROWS] += 1
            clear_rows = min(max(int(_BRIDGE * event[_LULL]), CLEAR_ROWS), _MOST_BRIDGED)
            blind = np.isnan(score[row] + bands[row, event[_LEAD], OBSERVED])  # missing data never clears an alarm
            if slot == main or (main >= 0 and owned[slot] > 1):
                if CLEAR_ROWS <= event[_QUIET] < GRACE_ROWS:
                    event[_LULL] = max(event[_LULL], event[_QUIET] + 1)
                event[_QUIET] = event[_BACK] = 0
                mine = owned[slot] + (owned[-1] if slot == main else 0.0)
                strength = max(score[row] * np.sqrt(mine / max(owned.sum(), 1e-300)), 1.0)
                if strength > peaks[slot]:
                    peaks[slot], event[PEAK_TIME] = strength, time[row]
                say = (
                    1 / (_EARLY_ROWS + event[_ROWS]) / score[row] ** 2
                )  # a louder row has no more, so no spike decides
                for subject in range(len(owners)):
                    if owners[subject] == slot or (owners[subject] < 0 and slot == main):
                        suspect = suspects[slot, subject]
                        _blame(
                            suspect,
                            parts[row, subject] * say,
                            symptoms[row, subject],
                            sources[row, subject],
                            bands[row, subject],
                        )
                        if suspect[BLAME] > suspects[slot, event[_LEAD], BLAME]:
                            event[_LEAD] = subject
            elif not blind or (event[_QUIET] >= clear_rows and event[_BACK]):
                event[_QUIET] += 1
                event[_BACK] = 0 if owned[slot] + held[slot] > BACK else event[_BACK] + 1
            sounding = event[_QUIET] < clear_rows
            alarm[row] |= sounding
            if sounding or held[slot] > BACK:
                event[LAST] = time[row]
            if event[_ROWS] >= STANDING_ROWS and time[row] - event[_SINCE] > DAY:
                event[_ROWS], event[_SINCE] = 0, time[row]
                for subject in range(len(owners)):
                    if owners[subject] == slot or owners[subject] < 0:
                        shifts[_EXCUSE, subject] = min(2 * shifts[_RECENT, subject] * len(owners) / _LEFT, MOST_EXCUSED)
                        if owners[subject] == slot or claims[_HOLDER, subject] < 0:
                            claims[_HOLDER, subject] = slot
            if event[_QUIET] == GRACE_ROWS:  # what its excused subjects do from now on is another matter
                for subject in range(len(owners)):
                    if owners[subject] == claims[_HOLDER, subject] == slot:
                        owners[subject] = -1
            closing |= event[_BACK] >= GRACE_ROWS
        if closing:
            return row + 1, -in_use
    return stop, in_use


class AlarmMachine:
    """Several events can be open, each owning its subjects. Subjects that alarm by themselves open another."""

    def __init__(self, subjects: tuple[str, ...], state: dict[str, Any] | None = None) -> None:
        self.state = state or {
            "slots": np.zeros((MOST_OPEN, _SINCE + 1), np.int64),
            "suspects": np.zeros((MOST_OPEN, len(subjects), BAND + 4)),
            "peaks": np.zeros(MOST_OPEN),
            "claims": np.full((2, len(subjects)), -1),
            "shifts": np.ones((2, len(subjects))),
            "words": [_no_words() for _ in range(MOST_OPEN)],
        }
        self._places = {subject: place for place, subject in enumerate(subjects)}
        self._arrays = tuple(self.state[name] for name in ("slots", "suspects", "peaks", "claims", "shifts"))
        self.busy = bool(self.open_slots())

    def open_slots(self) -> list[int]:
        return np.flatnonzero(self.state["slots"][:, OPEN]).tolist()

    def step(self, time: Array, judged: Judgement, alarm: Array) -> Iterator[int]:
        """Fill `alarm`, and yield each slot whose event closes. Read it before asking for the next."""
        at = 0
        for note in [*judged.notes, None]:
            stop = len(time) if note is None else note.row + 1
            while at < stop:
                at, in_use = _run(time, judged[:5], at, stop, self._arrays, alarm)
                self.busy = in_use != 0
                if in_use < 0:
                    yield from self._close(GRACE_ROWS)
            if note and alarm[note.row]:
                self._attach(note)

    def close_all(self) -> Iterator[int]:
        """End every event, as when the plant stops or a run ends."""
        return self._close(0)

    def _close(self, quiet_rows: int) -> Iterator[int]:
        slots, _, _, claims, shifts = self._arrays
        for slot in self.open_slots():
            if slots[slot, _BACK] >= quiet_rows:
                yield slot
                shifts[_EXCUSE, claims[_HOLDER] == slot] = 1
                slots[slot, OPEN], claims[claims == slot], self.state["words"][slot] = 0, -1, _no_words()
        self.busy = bool(self.open_slots())

    def _attach(self, note: Note) -> None:
        slots = self.state["slots"]
        slot = self.state["claims"][_OWNER, self._places[note.subject]] if note.subject in self._places else -1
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
