"""What each tag does by itself in training: its range, its resolution, its states and how long it stands still."""

import numpy as np

from offnominal.arrays import Array, vector_kernel
from offnominal.data.schema import Tag
from offnominal.records import Record

# The rows of `Habits.table`.
LOW, HIGH, STEP, STRIDE, IS_STATE, REST, REST_ROWS, STILL_ROWS, TURNS = range(9)
_MOVES, _READINGS, _LAST, _HEADING, _RUN = range(9, 14)  # only while they are counted

_MOST_LEVELS = 8  # a number with more values than this is a measurement
_LEAST_VISITS = 2  # a value that came only once says that more are to come
_PATIENCE, _LEAST_STILL = 10.0, 10.0  # a tag is frozen after this many times its longest standstill, plus these rows


class Habits(Record):
    table: Array  # (9, tags) float32, in standard units and rows
    levels: Array  # (tags, most states) the values that a state tag took, then NaN


@vector_kernel
def _count(z: Array, table: Array) -> None:
    for row in range(len(z)):
        for tag in range(z.shape[1]):
            value, last, run = z[row, tag], table[_LAST, tag], table[_RUN, tag]
            if np.isnan(value):
                continue
            change = value - last
            table[LOW, tag], table[HIGH, tag] = min(table[LOW, tag], value), max(table[HIGH, tag], value)
            table[_LAST, tag] = value
            table[_READINGS, tag] += 1
            if abs(change) > 0:
                table[STEP, tag] = min(table[STEP, tag], abs(change))
                table[STRIDE, tag] += abs(change)
                table[_MOVES, tag] += 1
                table[TURNS, tag] += change * table[_HEADING, tag] <= 0
                table[_HEADING, tag], table[_RUN, tag] = change, 0
            elif change == 0:
                run = table[_RUN, tag] = run + 1
                if value != table[REST, tag] and run > table[REST_ROWS, tag]:
                    table[STILL_ROWS, tag], table[REST, tag] = table[REST_ROWS, tag], value
                longest = REST_ROWS if value == table[REST, tag] else STILL_ROWS
                table[longest, tag] = max(table[longest, tag], run)


def habits_of(z: Array, tags: list[Tag]) -> Habits:
    table = np.zeros((_RUN + 1, z.shape[1]), np.float32)
    table[[LOW, STEP]], table[HIGH], table[[REST, _LAST]] = np.inf, -np.inf, np.nan
    _count(z, table)
    constant = table[_MOVES] == 0
    table[STEP, constant] = 1
    table[[LOW, HIGH]] = np.where(table[_READINGS] > 0, table[[LOW, HIGH]], 0)
    levels = [
        table[LOW, place, None] if constant[place] else _levels(z[:, place], tag) for place, tag in enumerate(tags)
    ]
    table[IS_STATE] = [len(own) > 0 for own in levels]
    lively = (table[_MOVES] > table[_READINGS] / 2) & (table[IS_STATE] == 0)
    table[STRIDE] = np.where(lively, table[STRIDE] / np.maximum(table[_MOVES], 1), 0)
    table[[REST_ROWS, STILL_ROWS]] = (
        _PATIENCE * (table[[REST_ROWS, STILL_ROWS]] + table[_READINGS] / (table[TURNS] + 1)) + _LEAST_STILL
    )
    padded = np.full((len(levels), max(map(len, levels))), np.nan, np.float32)
    for tag, own in enumerate(levels):
        padded[tag, : len(own)] = own
    return Habits(table=table[: TURNS + 1].copy(), levels=padded)


def _levels(z: Array, tag: Tag) -> Array:
    """The closed set of values that a state tag takes; none for a measurement."""
    glimpse = z[:: len(z) // 100 + 1]
    if not tag.states and (tag.counter or len(np.unique(glimpse)) > _MOST_LEVELS + 1):
        return z[:0]
    z = z[~np.isnan(z)]
    levels, visits = np.unique(z[np.diff(z, prepend=np.inf) != 0], return_counts=True)
    return levels if tag.states or (len(levels) <= _MOST_LEVELS and visits.min() >= _LEAST_VISITS) else z[:0]
