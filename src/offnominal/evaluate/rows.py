"""The rows that labels are about, and the columns of a file of scores or labels."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.clock import Clock
from offnominal.data.reading import parse_times
from offnominal.data.table import ReadOptions, Run, Table
from offnominal.errors import InputError, nearest
from offnominal.words import listing

_EPOCHS_BEGIN = 10**14  # microseconds; smaller numbers in a time column count from the start of a run
_TIME = r"time.?(stamp)?|date.?(time)?"


@dataclass(frozen=True)
class Rows:
    """The data that labels are about."""

    name: str
    columns: Sequence[str]
    select: Callable[[str], pl.Series]  # one whole column
    stamps: Callable[[], Array]  # microseconds, or row numbers from 0 if there is no clock
    clock: Clock | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    keyed: bool = False  # it has log lines, which may be about keys

    def text(self, stamp: int) -> str:
        return self.clock.text(self.clock.moment(stamp)) if self.clock else f"row {stamp}"

    @classmethod
    def of(cls, table: Table) -> Rows:
        def select(name: str) -> pl.Series:
            return pl.concat(chunk[name] for chunk in table.chunks())

        return cls(
            table.name,
            next(table.chunks(), pl.DataFrame()).columns[1:],
            select,
            lambda: select("time").to_physical().to_numpy(),
            Clock(table.zone, table.runs),
            table.options,
            table.lines is not None and table.lines["key"].count() > 0,
        )

    @classmethod
    def of_cells(cls, cells: pl.DataFrame, name: str, options: ReadOptions) -> Rows:
        """A plain table in its own order, which need not have times."""
        times = time_column(cells, options.time_column)
        if times is None:
            return cls(name, cells.columns, cells.get_column, lambda: np.arange(cells.height))
        parsed = _times(times, name, options)
        if parsed.has_nulls():
            raise InputError(f'{name}: row {parsed.is_null().arg_true()[0] + 1} has no "{times.name}". Fill it in.')
        clock = Clock(options.timezone or getattr(times.dtype, "time_zone", getattr(parsed.dtype, "time_zone", None)))
        if times.dtype.is_numeric() and (parsed.to_physical() < _EPOCHS_BEGIN).all():
            clock = Clock(runs=(Run(name=Path(name).name, origin=0),))
        return cls(name, cells.columns, cells.get_column, parsed.to_physical().to_numpy, clock, options)


def pick_column(cells: pl.DataFrame, name: str, place: str) -> pl.Series:
    column = cells[name] if name in cells.columns else named_column(cells, re.escape(name))
    if column is None:
        hint = nearest(name, cells.columns) or f" It has {listing(cells.columns, 8)}."
        raise InputError(f'{place} has no column "{name}".{hint}')
    return column


def named_column(cells: pl.DataFrame, pattern: str) -> pl.Series | None:
    return next((column for column in cells if re.fullmatch(pattern, column.name, re.IGNORECASE)), None)


def time_column(cells: pl.DataFrame, name: str | None) -> pl.Series | None:
    if name:
        return pick_column(cells, name, "The file")
    return next((column for column in cells if column.dtype.is_temporal()), named_column(cells, _TIME))


def _times(texts: pl.Series, place: str, options: ReadOptions) -> pl.Series:
    try:
        return parse_times(texts, options)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def moments_of(texts: pl.Series, rows: Rows, place: str) -> pl.Series:
    """Times in the data's zone."""
    zone = rows.clock.zone if rows.clock else None
    times = _times(texts, place, rows.options.but(timezone=zone))
    if zone is None and getattr(times.dtype, "time_zone", None):
        raise InputError(f"{place}: these times have a zone, and those of {rows.name} have none. Write both alike.")
    return times.dt.convert_time_zone(zone) if zone else times
