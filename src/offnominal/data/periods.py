"""Periods as users write them, FROM..TO."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.clock import Clock
from offnominal.data.reading import parse_times
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError, nearest
from offnominal.words import DAY, SECOND

_FOREVER = 2**62
_DATE_LENGTH = len("2024-03-01")


@dataclass(frozen=True)
class Periods:
    """Sorted, separate periods that include both their ends."""

    edges: Array  # first, one past the last, first, ...

    @classmethod
    def of(cls, periods: Iterable[tuple[int, int]]) -> Periods:
        edges: list[int] = []
        for first, last in sorted(periods):
            if edges and first <= edges[-1]:
                edges[-1] = max(edges[-1], last + 1)
            else:
                edges += [first, last + 1]
        return cls(np.array(edges, np.int64))

    @classmethod
    def parse(cls, texts: Iterable[str], clock: Clock, options: ReadOptions) -> Periods:
        """An end may be left out, and a bare date is that whole day. In runs: `FROM..TO` seconds, or `RUN@FROM..TO`."""
        return cls.of(period for text in texts for period in _parse(text, clock, options))

    def __bool__(self) -> bool:
        return len(self.edges) > 0

    def __or__(self, other: Periods) -> Periods:
        return Periods.of((first, stop - 1) for first, stop in np.r_[self.edges, other.edges].reshape(-1, 2).tolist())

    def __invert__(self) -> Periods:
        return Periods(np.r_[-_FOREVER - 1, self.edges, _FOREVER + 2])

    def touches(self, first: int, last: int) -> bool:
        return bool(((self.edges[::2] <= last) & (self.edges[1::2] > first)).any())

    def holds(self, stamps: Array) -> Array:
        return np.searchsorted(self.edges, stamps, "right") % 2 == 1


def period_text(first: int, last: int, clock: Clock) -> str:
    """A period as `Periods.parse` reads it."""
    start, end = clock.moment(first), clock.moment(last)
    if clock.runs:
        return "{}@{:.10g}..{:.10g}".format(*clock.run(start), clock.run(end)[1])
    return f"{start.isoformat()}..{end.isoformat()}"


def parse_moment(text: str, clock: Clock, options: ReadOptions) -> int:
    """A time in ISO form or spelled as in the data, as microseconds. Without an offset it is the plant's time."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parse_times(pl.Series("A period or moment", [text]), options).item()
        if moment is None:
            raise InputError(f'"{text}" is not a time. Write it like 2024-03-01 or 2024-03-01T06:30.') from None
    return clock.stamp(moment.replace(tzinfo=ZoneInfo(clock.zone)) if clock.zone and not moment.tzinfo else moment)


def _parse(text: str, clock: Clock, options: ReadOptions) -> list[tuple[int, int]]:
    run, _, period = text.rpartition("@")
    start, dots, end = (part.strip() for part in period.partition(".."))
    if not dots or not (start or end):
        raise InputError(f'"{text}" is not a period. Write FROM..TO, such as 2024-03-01..2024-03-14T06:00.')
    if clock.runs:
        periods = _in_runs(run, start, end, clock)
    else:
        first = parse_moment(start, clock, options) if start else -_FOREVER
        last = parse_moment(end, clock, options) if end else _FOREVER
        if end and len(end) <= _DATE_LENGTH and not end.isdigit() and " " not in end:
            midnight = clock.moment(last + DAY * 3 // 2).replace(hour=0, minute=0)  # a day is not always 24 hours
            last = clock.stamp(midnight) - 1
        periods = [(first, last)]
    if all(first > last for first, last in periods):
        raise InputError(f'The period "{text}" ends before it starts. Write the earlier time first.')
    return periods


def _in_runs(name: str, start: str, end: str, clock: Clock) -> list[tuple[int, int]]:
    names = [run.name for run in clock.runs]
    if name and name not in names:
        raise InputError(f'There is no run "{name}".{nearest(name, names)}')
    try:
        first, last = round(float(start or 0) * SECOND), round(float(end) * SECOND) if end else _FOREVER
    except ValueError, OverflowError:
        raise InputError(
            f'"{start}..{end}": these files are timed in seconds, so write a period like 0..120.'
        ) from None
    stops = [run.origin for run in clock.runs[1:]] + [_FOREVER]
    return [
        (min(run.origin + first, stop), min(run.origin + last, stop - 1))
        for run, stop in zip(clock.runs, stops)
        if name in ("", run.name)
    ]
