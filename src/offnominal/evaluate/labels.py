"""Labels as users hold them: a column, a file of rows, a file of periods or a file of keys.

labels = read_labels("attacks.csv", Rows.of(table))
result = model.detect(labels.hidden_from(table, model.knowledge, notices))
truth = labels.on(result.scores["time"].to_physical().to_numpy())
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offnominal.arrays import Array, spans
from offnominal.data.periods import Periods
from offnominal.data.reading import read_cells
from offnominal.data.reading.values import as_text
from offnominal.data.table import Table
from offnominal.errors import InputError, nearest
from offnominal.evaluate.rows import Rows, moments_of, named_column, pick_column, time_column
from offnominal.pipeline.knowledge import Knowledge
from offnominal.words import count, listing

_MEANINGS = dict.fromkeys(["0", "false", "no", "normal", "ok", "healthy"], False)
_MEANINGS |= dict.fromkeys(["1", "true", "yes", "abnormal", "anomaly", "anomalous", "attack", "fault"], True)
_LABEL = r"(is.?)?(labels?|anomaly|anomalous|abnormal|attack|fault|truth|class|target|y)"
_LABEL_WORD = "label|anomal|abnormal|attack|flag|truth|class"
_LONGEST_GAP = 100  # steps, within one event
_START = r"(start|begin|from)(.?(time|date|at|row))?"
_END = r"(end|stop|to|until)(.?(time|date|at|row))?"


@dataclass(frozen=True)
class Labels:
    periods: Periods | None = None  # exactly one of periods, flags and keys is given
    flags: Array | None = None
    stamps: Array | None = None  # of the flags, rising
    keys: dict[str, bool] | None = None  # to match against `Event.keys`
    column: str | None = None  # the name that the labels go by, which no detector may see
    notices: Sequence[str] = ()

    def on(self, stamps: Array, slack: int = 0) -> Array:
        """Whether each row is abnormal. A row has the label then in force, or any abnormal one since the row before.

        `slack` is the schema's: a label that late for a row still belongs to it.
        """
        if self.periods is not None:
            return self.periods.holds(stamps) | self.periods.holds(stamps + slack)
        if self.flags is None or self.stamps is None:
            raise InputError("Labels by key say nothing of time. Give a column, or a file of rows or of periods.")
        if np.array_equal(self.stamps, stamps):  # rows may share a stamp
            return self.flags
        due = np.searchsorted(self.stamps, stamps + slack, "right")
        abnormal_so_far = np.r_[0, np.cumsum(self.flags)][due]
        since = np.diff(abnormal_so_far, prepend=abnormal_so_far[:1]) > 0
        return np.r_[False, self.flags][due] | since

    def breaks(self, stamps: Array, step: float | None) -> Array:
        """Abnormal rows that begin an event though the row before is abnormal too, as where one faulty run follows
        another. A long gap lies before them, which no one period spans."""
        truth = self.on(stamps)
        breaks = truth[1:] & truth[:-1] & (np.diff(stamps) > _LONGEST_GAP * (step or np.inf))
        if self.periods is not None:
            breaks &= np.diff(np.searchsorted(self.periods.edges, stamps, "right")) > 0
        return np.flatnonzero(breaks) + 1

    def covered(self, stamps: Array, name: str, notices: list[str], slack: int = 0, step: int = 1) -> Array:
        """Whether each row lies in the time that the labels speak of. What the user should know joins `notices`."""
        notices += self.notices
        covered = np.ones(len(stamps), bool)
        if self.stamps is not None:
            covered = (stamps + slack >= self.stamps[0]) & (stamps - step < self.stamps[-1])
        elif self.periods:
            firsts, stops = self.periods.edges.reshape(-1, 2).T
            rows = np.searchsorted(stamps, stops) - np.searchsorted(stamps + slack, firsts)
            covered &= rows.any()
            if not rows.all():
                notices.append(
                    f"Left out, as {name} has no row there: {count(int((rows == 0).sum()), 'labelled period')}."
                )
        if not covered.any():
            raise InputError(f"No label falls within the time of {name}. Check their dates and time zones.")
        if not covered.all():
            notices.append(f"Left out, as the labels do not reach them: {count(int((~covered).sum()), 'row')}.")
        return covered

    def hidden_from(self, table: Table, knowledge: Knowledge, notices: list[str]) -> Table:
        """The table without the labels, so that a model that was trained on their column cannot read the answer."""
        hidden = [self.column] if self.column in knowledge.layout.names else []
        hidden += self._copies(table, set(knowledge.provenance.constant) - set(hidden))
        notices += [
            f'The model was trained on "{name}", which gives the labels away and is hidden from it here. '
            f"Fit again with --ignore {name}."
            for name in hidden
        ]
        return replace(table, chunks=lambda: (chunk.drop(hidden, strict=False) for chunk in table.chunks()))

    def _copies(self, table: Table, constant: set[str]) -> list[str]:
        """Tags that were constant in training, and now leave one value in exactly the abnormal rows."""
        if self.keys is not None or not constant:
            return []
        frame = pl.concat(chunk.select("time", *sorted(constant & {*chunk.columns})) for chunk in table.chunks())
        truth = self.on(frame["time"].to_physical().to_numpy())
        # A switch may truly mirror one fault, but not several.
        several = len(spans(truth)) > 1
        return [
            tag.name
            for tag in frame.drop("time")
            if truth.any() and not truth.all() and (several or re.search(_LABEL_WORD, tag.name, re.IGNORECASE))
            if np.array_equal(tag.ne_missing(tag[int(truth.argmin())]), truth)
        ]


def read_labels(source: Any, rows: Rows, column: str | None = None, abnormal: Any = ()) -> Labels:
    """Labels from a column's name, a file, a polars frame, or an array with one for each row.

    `column` names the labels within a file. `abnormal` gives the values that mean so, unless they are 0/1 or words.
    """
    if isinstance(source, str) and source not in rows.columns and not Path(source).exists():
        source = next((name for name in rows.columns if name.casefold() == source.casefold()), source)
    if isinstance(source, str) and source in rows.columns:
        return _of_rows(rows.select(source), rows.stamps(), rows.name, abnormal)
    if isinstance(source, str | Path):
        if not Path(source).exists():
            hint = nearest(str(source), rows.columns)
            raise InputError(f'The labels "{source}" are neither a file nor a column of {rows.name}.{hint}')
        cells, place = read_cells(source), str(source)
    else:
        cells = pl.DataFrame(source if hasattr(source, "columns") else {"": np.ravel(source)})
        place = "the labels"
    start, end = named_column(cells, _START), named_column(cells, _END)
    if start is not None and end is not None:
        if column:
            cells = cells.filter(as_flags(pick_column(cells, column, place), place, abnormal).fill_null(False))
        return Labels(periods=_periods(cells, start.name, end.name, rows, place), column=column)

    times = time_column(cells, rows.options.time_column if rows.options.time_column in cells.columns else None)
    if rows.keyed and times is None and cells.width > 1:
        written = read_cells(source, numbers=False) if isinstance(source, str | Path) else cells  # 0041 is not 41
        return _of_keys(cells.with_columns(as_text(written.to_series())), column, place, abnormal)
    values = _label_column(cells.drop([] if times is None else [times.name]), column, place)
    stamps = rows.stamps()
    if times is not None and rows.clock and not rows.clock.runs and not times.has_nulls():
        own = moments_of(times, rows, place).to_physical().to_numpy()
        # Stamps that repeat were cut short, as to the minute, so only the order of the rows is left to go by.
        if len(np.unique(own)) == len(own) or len(own) != len(stamps):
            return _of_rows(values, own, place, abnormal)
    if len(values) != len(stamps):
        raise InputError(
            f"{place}: there are {count(len(values), 'label')} for the {count(len(stamps), 'row')} of {rows.name}. "
            "Give one for each row, or give both files a time column."
        )
    return _of_rows(values, stamps, place, abnormal)


def as_flags(values: pl.Series, place: str, abnormal: Any = ()) -> pl.Series:
    """Labels as booleans, null where there is none."""
    words = _spelled(values)
    found = sorted(words.drop_nulls().unique())
    if not found:
        raise InputError(f'{place}: the column "{values.name}" holds no labels.')
    if meant := _spelled(pl.Series([str(value) for value in np.ravel(abnormal)], dtype=pl.String)).to_list():
        if len(found) > 1 and not set(meant) & set(found):
            raise InputError(f"{place}: no label is {listing(meant)}. They are {listing(found)}.")
        return words.is_in(meant)
    if not set(found) <= _MEANINGS.keys():
        choices = " or ".join(f"--abnormal={word}" for word in found[-2:])
        raise InputError(
            f"{place}: the labels are {listing(found)}, not 0 and 1. "
            f"Say which is abnormal with --abnormal (abnormal=), such as {choices}."
        )
    return words.replace_strict(_MEANINGS, return_dtype=pl.Boolean)


def _spelled(values: pl.Series) -> pl.Series:
    """One spelling for each value, so that 1, 1.0, "+1" and true are the same label."""
    words = values.cast(pl.String).str.strip_chars().str.to_lowercase()
    words = words.str.replace(r"^\+?(-?\d+)(\.0*)?$", "${1}")
    return words.replace({"true": "1", "false": "0", "": None, "nan": None})


def _of_rows(values: pl.Series, stamps: Array, place: str, abnormal: Any) -> Labels:
    order = np.argsort(stamps, kind="stable")
    flags, notices = as_flags(values, place, abnormal).gather(order), []
    if flags.has_nulls():
        only_marks = flags.all()
        fate = "count as normal" if only_marks else "take the label before them"
        notices.append(f"Rows with no label ({flags.null_count():,}) {fate}.")
        flags = (flags if only_marks else flags.forward_fill()).fill_null(False)
    return Labels(flags=flags.to_numpy(), stamps=stamps[order], column=values.name, notices=notices)


def _of_keys(cells: pl.DataFrame, column: str | None, place: str, abnormal: Any) -> Labels:
    keys = cells.to_series(0)
    flags = as_flags(_label_column(cells.drop(keys.name), column, place), place, abnormal)
    return Labels(keys={key: flag for key, flag in zip(keys, flags) if key is not None and flag is not None})


def _label_column(cells: pl.DataFrame, column: str | None, place: str) -> pl.Series:
    if column:
        return pick_column(cells, column, place)
    values = cells.to_series() if cells.width == 1 else named_column(cells, _LABEL)
    if values is None:
        raise InputError(
            f"{place}: no column is plainly the labels. Name one with --label-column (label_column=), "
            'or give periods in columns "start" and "end".'
        )
    return values


def _periods(cells: pl.DataFrame, start: str, end: str, rows: Rows, place: str) -> Periods:
    if cells[start].has_nulls():
        raise InputError(f'{place}: period {cells[start].is_null().arg_true()[0] + 1} has no "{start}". Fill it in.')
    if cells.is_empty():
        return Periods.of([])
    if rows.clock is None:
        if not cells[start].dtype.is_numeric():
            raise InputError(f"{rows.name} has no time column, so give the periods in {place} as row numbers from 0.")
        ends = cells[end].cast(pl.Float64, strict=False).fill_null(len(rows.stamps()))
        return Periods.of((int(first), int(last)) for first, last in zip(cells[start], ends))
    both = cells.select(start, end).unpivot()["value"].alias(f"{start} and {end}")
    if rows.clock.runs:
        texts = both.cast(pl.String).fill_null("").to_list()
    else:
        # A bare date stays one, since it stands for the whole day.
        dates = both.dtype == pl.Date or (both.dtype == pl.String and both.str.len_chars().le(10).all())
        moments = moments_of(both, rows, place)
        texts = ["" if moment is None else (moment.date() if dates else moment).isoformat() for moment in moments]
    run = named_column(cells, "run|file") if rows.clock.runs else None
    runs = [""] * cells.height if run is None else [f"{name}@" for name in run]
    periods = [f"{run}{first}..{last}" for run, first, last in zip(runs, texts, texts[cells.height :])]
    try:
        return Periods.parse(periods, rows.clock, rows.options)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
