"""Readings onto the model's grid, causally and with explicit state."""

from collections.abc import Iterator

import numpy as np

from offnominal.arrays import Array, kernel
from offnominal.data.block import Block, Quality
from offnominal.data.schema import Schema

NOTHING = -np.finfo(np.float64).max  # in a matrix of readings: no new reading
NEVER = -(2**62)

# What a stamp brings: a whole row, some tags of a row, a log line, or only the news that time has passed.
WHOLE, PART, LINE, SILENCE = range(4)

_FRESH, _HELD, _ABSENT, _BAD, _STALE, _SHELVED = (int(quality) for quality in Quality)
_PATIENCE = 5  # input slower than the model's is waited for, for this many of its own spacings
_SLOWEST = 100  # steps; input that is slower still is judged row by row

# The slots of the state's `clock`.
_OPEN = 0  # the time of the next row to close; NEVER between stretches
_HEARD = 1  # the latest stamp of any kind
_READ = 2  # the latest stamp with readings, and the two spacings before it
_SPACING, _SPACING_BEFORE = 3, 4
_PENDING = 5  # whether the open row holds anything
_BEGINS = 6  # whether the next row to close begins a stretch
_FIRST, _BEFORE = 7, 8  # this stretch's first stamp, and the last stretch's last
_CLOSED = 9  # the latest closed row
_LATE = 10  # how many stamps came after their row had closed

# The rows of the state's `values` and `marks`, which have a column for each tag.
_VALUE, _TOTAL, _RISE = range(3)  # the last two serve counters
_SEEN, _STATUS, _TOTAL_SEEN, _SHELVED_UNTIL = range(4)


@kernel
def _close_row(
    clock: Array,
    values: Array,
    marks: Array,
    step: int,
    patience: int,
    holds: Array,
    counters: Array,
    out_values: Array,
    out_quality: Array,
) -> bool:
    """The loops over tags here and in `_take` have no branches, so that they vectorise."""
    now, failing = clock[_OPEN], 0
    value, seen, status, shelved_until = values[_VALUE], marks[_SEEN], marks[_STATUS], marks[_SHELVED_UNTIL]
    for tag in range(len(holds)):
        old = (seen[tag] != NEVER) & (now - seen[tag] > max(holds[tag], patience))
        quality = _STALE if old & (status[tag] != _FRESH) & (status[tag] != _BAD) else status[tag]
        status[tag] = max(quality, _HELD)
        quality = _SHELVED if now < shelved_until[tag] else quality
        failing += (quality == _BAD) | (quality == _STALE)
        out_quality[tag] = quality
    for tag in range(len(holds)):
        out_values[tag] = value[tag] + (0.0 if out_quality[tag] <= _HELD else np.nan)
    for tag in counters:
        if out_quality[tag] == _FRESH:
            total, since = values[_TOTAL, tag], marks[_TOTAL_SEEN, tag]
            if NEVER < since < seen[tag] and value[tag] >= total / 2:  # a fall by half is a reset
                values[_RISE, tag] = (value[tag] - total) * step / (seen[tag] - since)
            values[_TOTAL, tag], marks[_TOTAL_SEEN, tag] = value[tag], seen[tag]
        if out_quality[tag] <= _HELD:
            out_values[tag] = values[_RISE, tag]
            out_quality[tag] = _ABSENT if np.isnan(out_values[tag]) else out_quality[tag]
    clock[_CLOSED], clock[_OPEN], clock[_PENDING] = now, now + step, 0
    return failing > 0


@kernel
def _take(readings: Array, stamp: int, late: bool, value: Array, seen: Array, status: Array) -> bool:
    """Keep each reading that is newer than its tag's last. Returns whether there was one."""
    taken = 0
    for tag in range(len(readings)):
        reading = readings[tag]
        new = (reading != NOTHING) & (stamp >= seen[tag] + late)
        value[tag] = reading if new else value[tag]
        seen[tag] = stamp if new else seen[tag]
        status[tag] = (_FRESH if abs(reading) < 1e100 else _BAD) if new else status[tag]
        taken += new
    return taken > 0


@kernel
def _begin_stretch(clock: Array, values: Array, marks: Array, stamp: int, gap: int, holds: Array) -> None:
    clock[_BEFORE] = min(clock[_HEARD], clock[_BEFORE]) if stamp < clock[_HEARD] else clock[_HEARD]
    clock[_OPEN] = clock[_FIRST] = clock[_HEARD] = stamp
    clock[_READ], clock[_CLOSED], clock[_BEGINS] = min(clock[_READ], clock[_BEFORE]), NEVER, 1
    for tag in range(len(holds)):
        seen = marks[_SEEN, tag]
        values[_RISE, tag], marks[_TOTAL_SEEN, tag] = np.nan, NEVER
        # Only a tag that is logged on change keeps its value across a gap.
        if seen != NEVER and not (holds[tag] > 2 * gap and 0 <= stamp - seen <= holds[tag]):
            marks[_SEEN, tag], marks[_STATUS, tag] = stamp - 1, _ABSENT


@kernel
def _align(
    stamps: Array,
    kinds: Array,
    readings: Array,
    at: int,
    grid: Array,
    holds: Array,
    counters: Array,
    clock: Array,
    values: Array,
    marks: Array,
    times: Array,
    out_values: Array,
    out_quality: Array,
) -> tuple[int, int, bool, bool]:
    """Take stamps from `at` on, until they end, a stretch ends or the output is full.

    Returns the next stamp to take, the rows closed, whether they begin a stretch, and whether any is bad or stale.
    """
    step, gap, slack = grid[0], grid[1], grid[2]
    rows, begins, troubled = 0, False, False
    while at < len(stamps):
        stamp, kind = stamps[at], kinds[at]
        usual = min(clock[_SPACING], clock[_SPACING_BEFORE])
        patience = _PATIENCE * usual if usual <= _SLOWEST * step else 0
        reach = clock[_HEARD] + max(gap, patience, step)
        after_wild_stamp = clock[_FIRST] == clock[_HEARD] and NEVER < clock[_BEFORE] < stamp < clock[_HEARD] - gap
        breaks = kind != SILENCE and (clock[_OPEN] == NEVER or stamp > reach or after_wild_stamp)
        spacing = stamp - clock[_READ]
        snap = slack if kind <= PART and spacing >= step - slack else 0

        due = min(stamp, reach) if kind == SILENCE else stamp - snap - 1
        if breaks:
            due = clock[_OPEN] if clock[_PENDING] else NEVER
        for taken in range(2):  # close the rows that are due before this stamp, take it, then close its own
            while NEVER < clock[_OPEN] <= due:
                if rows == len(times) - 1 + taken:  # the last place is kept for a stamp's own row
                    return at, rows, begins, troubled
                begins |= clock[_BEGINS] == 1
                times[rows], clock[_BEGINS] = clock[_OPEN], 0
                troubled |= _close_row(
                    clock, values, marks, step, patience, holds, counters, out_values[rows], out_quality[rows]
                )
                rows += 1
            if taken or kind == SILENCE:
                break
            if rows and (breaks or rows == len(times) - 1):
                return at, rows, begins, troubled
            if breaks:
                _begin_stretch(clock, values, marks, stamp, gap, holds)

            late = stamp <= clock[_CLOSED]
            clock[_LATE] += late
            clock[_HEARD] = max(clock[_HEARD], stamp)
            if kind == LINE:
                clock[_PENDING] = 1
                break
            if spacing > 0:
                # The grid follows a logger whose clock jitters, or which settles on another phase.
                if not late and (abs(stamp - clock[_OPEN]) <= snap or (slack and spacing == step == clock[_SPACING])):
                    clock[_OPEN] = stamp
                if clock[_READ] != NEVER:
                    clock[_SPACING_BEFORE] = clock[_SPACING] or spacing
                    clock[_SPACING] = spacing
                clock[_READ] = stamp
            clock[_PENDING] |= _take(readings[at], stamp, late, values[_VALUE], marks[_SEEN], marks[_STATUS]) | (
                not late
            )
            waiting = False
            for tag in range(len(holds) if kind == PART else 0):
                reporting = marks[_STATUS, tag] != _ABSENT and marks[_STATUS, tag] != _STALE
                waiting |= marks[_SEEN, tag] < stamp and (reporting or clock[_BEGINS] == 1)
            due = NEVER if waiting else stamp
        at += 1
    return at, rows, begins, troubled


class Aligner:
    """Each row holds every tag's latest reading at or before the row's time."""

    def __init__(self, schema: Schema, rows: int, state: dict[str, Array] | None = None) -> None:
        tags = len(schema.tags)
        self.state = state or _blank_state(tags)
        self._schema = schema
        self._out = Block(
            np.empty(rows + 1, np.int64), np.empty((rows + 1, tags)), np.empty((rows + 1, tags), np.uint8)
        )
        self._one_row = self._out.cut(0, 1)
        self._arguments = (
            np.array([schema.step, schema.gap, schema.slack], np.int64),
            np.array([tag.hold for tag in schema.tags], np.int64),
            np.flatnonzero([tag.counter for tag in schema.tags]),
            *(self.state[name] for name in ("clock", "values", "marks")),
            *self._out[:3],
        )

    def take(self, stamps: Array, kinds: Array, readings: Array) -> Iterator[tuple[Block, bool, bool]]:
        """The rows that close, whether they begin a stretch, and whether any reading in them is bad or stale.

        `readings` is (stamps, tags). Each block is overwritten by the next.
        """
        at = 0
        while at < len(stamps):
            at, rows, begins, troubled = _align(stamps, kinds, readings, at, *self._arguments)
            if rows:
                yield self._one_row if rows == 1 else self._out.cut(0, rows), begins, troubled

    def advance(self, stamp: int) -> Iterator[tuple[Block, bool, bool]]:
        """Close the rows up to this time, as far as a stretch can reach past its last reading."""
        return self.take(np.array([stamp]), np.array([SILENCE], np.uint8), np.empty((1, len(self._schema.tags))))

    def flush(self) -> Iterator[tuple[Block, bool, bool]]:
        """Close the open row, if it holds anything."""
        clock = self.state["clock"]
        return self.advance(int(clock[_OPEN])) if clock[_PENDING] else iter(())

    def forget(self) -> None:
        """Start a run that has nothing to do with the last. Shelved tags stay shelved."""
        for name, blank in _blank_state(len(self._schema.tags)).items():
            kept = _SHELVED_UNTIL if name == "marks" else None
            self.state[name][:kept] = blank[:kept]

    def shelve(self, column: int, until: int) -> None:
        self.state["marks"][_SHELVED_UNTIL, column] = until

    def silent_since(self, stamp: int) -> int | None:
        """When the last reading came, if the silence since then has ended the stretch."""
        clock = self.state["clock"]
        return int(clock[_HEARD]) if NEVER < clock[_OPEN] <= stamp else None

    @property
    def late(self) -> int:
        return int(self.state["clock"][_LATE])


def _blank_state(tags: int) -> dict[str, Array]:
    clock = np.zeros(_LATE + 1, np.int64)
    clock[[_OPEN, _HEARD, _READ, _FIRST, _BEFORE, _CLOSED]] = NEVER
    marks = np.full((_SHELVED_UNTIL + 1, tags), NEVER)
    marks[_STATUS] = _ABSENT
    return {"clock": clock, "values": np.full((_RISE + 1, tags), np.nan), "marks": marks}
