"""One pass over training data to settle the schema: which tags to watch, and on what grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.clock import Clock
from offnominal.data.periods import Periods, period_text
from offnominal.data.sampling import GAP_STEPS, check_grid_size, choose_grid, choose_log_grid, grid_rows
from offnominal.data.schema import Schema, Tag, matching
from offnominal.data.table import BAD_STATE, Table
from offnominal.errors import InputError
from offnominal.progress import track
from offnominal.words import count

MOST_STATES = 100  # text with more values than this names things, not states
_LEAST_RISES = 50  # a counter has risen at least this often
_STALE_SILENCES = 3  # a tag is stale after this many times its longest silence in training


class Survey(NamedTuple):
    schema: Schema
    left_out: dict[str, str]  # each tag's reason
    constant: list[str]
    rows: int  # about how many the grid will have
    span: tuple[int, int]  # the first and last stamps, excluded ones too


@dataclass
class _Column:
    """What has been seen of one tag so far."""

    text: bool
    present: list[Array | int] = field(default_factory=list)  # for each chunk: packed bits, or a count if it is full
    good: int = 0
    states: set[str] = field(default_factory=set)
    last: float = np.nan
    may_count: bool = True  # it has never fallen, except by half
    low: float = np.inf  # and `high`, for as long as it may count
    high: float = -np.inf
    rises: int = 0
    unit_rises: int = 0
    resets: int = 0

    def add(self, series: pl.Series, runs: Array) -> None:
        """Take the next readings. `runs` has the rows at which a new run begins."""
        self.present.append(np.packbits(series.is_not_null().to_numpy()) if series.has_nulls() else len(series))
        if self.text:
            readings = series.filter(series != BAD_STATE)
            self.good += len(readings)
            if len(self.states) <= MOST_STATES:
                self.states.update(readings.unique().head(MOST_STATES + 1))
            return
        for index, run in enumerate(np.split(series.to_numpy(), runs) if self.may_count else ()):
            self.last = np.nan if index else self.last
            for piece in np.split(run, [256]):  # the first few readings settle it for most tags
                if self.may_count:
                    self._follow(piece[np.isfinite(piece)])

    def _follow(self, readings: Array) -> None:
        if len(readings):
            before = np.r_[self.last, readings[:-1]]
            change = readings - before
            self.may_count = not np.any((change < 0) & ((readings > before / 2) | (readings < 0)))
            self.good += len(readings)
            self.rises += int(np.count_nonzero(change > 0))
            self.unit_rises += int(np.count_nonzero(change == 1))
            self.resets += int(np.count_nonzero(change < 0))
            self.last, self.low, self.high = (
                readings[-1],
                readings.min(initial=self.low),
                readings.max(initial=self.high),
            )

    @property
    def counter(self) -> bool:
        # A batch's sawtooth resets often, and its level matters.
        return self.may_count and self.rises >= _LEAST_RISES and self.resets <= min(self.rises / 200, self.good / 200)

    @property
    def constant(self) -> bool:
        return len(self.states) == 1 if self.text else self.low == self.high

    def reason_to_leave_out(self) -> str | None:
        if not self.good:
            return "it has no good reading"
        if len(self.states) > min(MOST_STATES, max(self.good // 2, 10)):
            return "it is an identifier or free text, not a state"
        if self.counter and self.unit_rises >= 0.98 * self.good - 1:
            return "it is an identifier that numbers the rows"
        return None

    def stamps(self, chunks: list[Array]) -> Array | None:
        """When it reported, or None if it did on every row."""
        if all(isinstance(present, int) for present in self.present):
            return None
        return np.concatenate([
            stamps if isinstance(present, int) else stamps[np.unpackbits(present, count=len(stamps)).view(bool)]
            for present, stamps in zip(self.present, chunks)
        ])  # fmt: skip


def survey(
    table: Table,
    ignore: Sequence[str] = (),
    context: Sequence[str] = (),
    excluded: Periods | None = None,
    step: int | None = None,
) -> Survey:
    columns: dict[str, _Column] = {}
    left_out: dict[str, str] = {}
    chunks: list[Array] = []
    ends = [] if table.lines is None else _ends(table.lines)
    origins, last_run = np.array([run.origin for run in table.runs], np.int64), 0
    for chunk in track(table.chunks(), "Surveying"):
        if not chunks:
            names = sorted(chunk.columns[1:])
            left_out = dict.fromkeys(matching(ignore, names), "it was ignored on request")
            kinds = chunk.schema
            columns = {name: _Column(kinds[name] == pl.String) for name in names if name not in left_out}
        ends += _ends(chunk)
        if excluded:
            chunk = chunk.filter(~excluded.holds(chunk["time"].to_physical().to_numpy()))
        chunks.append(np.array(chunk["time"].to_physical()))
        runs = np.searchsorted(origins, chunks[-1], "right") if len(origins) else origins
        run_starts = np.flatnonzero(np.diff(runs, prepend=last_run))
        last_run = runs[-1] if len(runs) else last_run
        for name, column in columns.items():
            column.add(chunk[name], run_starts)
    left_out |= {name: reason for name, column in columns.items() if (reason := column.reason_to_leave_out())}
    columns = {name: column for name, column in columns.items() if name not in left_out}

    if table.lines is not None and not columns:
        stamps = np.unique(table.lines["time"].to_physical().to_numpy())
        stamps = stamps[~excluded.holds(stamps)] if excluded else stamps
    else:
        stamps = np.concatenate(chunks)
    spacings = _spacings(stamps, origins)
    if not len(spacings):
        where, remedy = "", "Give more time."
        if excluded and ends:
            whole = period_text(min(ends), max(ends), Clock(table.zone, table.runs))
            where, remedy = " in the chosen periods", f"The data covers {whole}."
        raise InputError(f"{table.name}: {count(len(stamps), 'row')}{where} is too few to learn from. {remedy}")
    if not columns and table.lines is None:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in list(left_out.items())[:5])
        raise InputError(
            f"{table.name}: no tag is left to watch ({reasons}). Give a file with readings beside the time."
        )

    if columns:
        grid = choose_grid(spacings, _fastest_pace(columns, chunks, spacings, origins), step, bool(table.runs))
    else:
        grid = choose_log_grid(spacings, step)
    rows = grid_rows(stamps, grid.step, grid.gap)
    check_grid_size(rows, grid.step, table.name)

    # Silence is measured on a clock that stops during gaps, since a gap is no tag's fault.
    apart = np.diff(stamps, prepend=stamps[0])
    active = np.cumsum(np.where(apart > grid.gap, 0, apart))
    longest_spacing = int(np.diff(active).max())
    context_tags = matching(context, list(columns))
    tags = []
    for name, column in columns.items():
        reported = column.stamps(chunks)
        silence = longest_spacing
        if reported is not None:
            silence = int(np.diff(active[np.searchsorted(stamps, reported)], prepend=0, append=active[-1]).max())
        fresh = stamps if reported is None else reported
        tags.append(
            Tag(
                name=name,
                unit=table.units.get(name, ""),
                states=tuple(sorted(column.states)),
                counter=column.counter,
                context=name in context_tags,
                fresh_share=min(len(fresh) / rows, 1.0),
                hold=max(2 * GAP_STEPS * grid.step, 2 * silence if reported is None else _STALE_SILENCES * silence),
            )
        )
    schema = Schema(tags=tuple(tags), **grid._asdict(), zone=table.zone, elapsed=bool(table.runs))
    constant = [name for name, column in columns.items() if column.constant]
    return Survey(schema, left_out, constant, rows, (min(ends), max(ends)))


def _ends(frame: pl.DataFrame) -> list[int]:
    return frame["time"].to_physical().gather([0, -1]).to_list() if frame.height else []


def _spacings(stamps: Array, origins: Array) -> Array:
    """The times between stamps of one run."""
    spacings = np.diff(stamps)
    return spacings[np.diff(np.searchsorted(origins, stamps, "right")) == 0] if len(origins) else spacings


def _fastest_pace(columns: dict[str, _Column], chunks: list[Array], spacings: Array, origins: Array) -> int:
    """The shortest median time between one tag's readings, among the tags that report often."""
    paces, every_row = [], (len(spacings), int(np.median(spacings)))
    for column in columns.values():
        reported = column.stamps(chunks)
        if reported is None:
            paces.append(every_row)
        elif len(own := _spacings(reported, origins)):
            paces.append((len(own), int(np.median(own))))
    busiest = max((readings for readings, _ in paces), default=0)
    return min((pace for readings, pace in paces if readings >= busiest / 10), default=every_row[1])
