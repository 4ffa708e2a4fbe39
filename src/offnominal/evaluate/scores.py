"""Evaluating the scores of any detector or binary classifier, from arrays or files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.reading import read_cells
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError
from offnominal.evaluate.entries import Entry
from offnominal.evaluate.evaluation import Evaluation
from offnominal.evaluate.labels import as_flags, read_labels
from offnominal.evaluate.ranges import VUS_WINDOW
from offnominal.evaluate.rows import Rows, pick_column
from offnominal.evaluate.thresholds import ThresholdTable, score_limits, threshold_table
from offnominal.records import checked
from offnominal.words import count, number


def evaluate_scores(
    scores: Any, labels: Any, threshold: float | Sequence[float] | None = None, *, lower_is_worse: bool = False,
    abnormal: Any = (), limits: Sequence[float] = (), vus_window: int = VUS_WINDOW, min_max: bool = False,
) -> Evaluation:  # fmt: skip
    """Judge an array of scores, or a dict of them by name, against a label for each row.

    Labels are 0/1, or any values once `abnormal` says which. A score equal to the threshold counts as above it.
    """
    named = scores if isinstance(scores, Mapping) else {"score": scores}
    frames = {str(name): pl.DataFrame({"score": np.ravel(values)}) for name, values in named.items()}
    sources = {name: (frame, "score", Rows.of_cells(frame, name, ReadOptions())) for name, frame in frames.items()}
    return _evaluate(sources, labels, None, threshold, lower_is_worse, abnormal, limits, vus_window, min_max)


def evaluate_files(
    paths: Sequence[str | Path], labels: Any, threshold: float | Sequence[float] | None = None, *,
    columns: Sequence[str] = (), label_column: str | None = None, lower_is_worse: bool = False, abnormal: Any = (),
    limits: Sequence[float] = (), vus_window: int = VUS_WINDOW, min_max: bool = False, **reading: str | None,
) -> Evaluation:  # fmt: skip
    """Like `evaluate_scores`, for the column `score` of each file, or the named ones. `labels` is a column or file."""
    options, sources = checked(ReadOptions, reading, "Reading"), {}
    for path in paths:
        cells = read_cells(path)
        cells = cells.rename({"": "score"}) if cells.columns == [""] else cells  # bare numbers, with no header
        for column in columns or ["score"]:
            name = column if len(paths) == 1 and columns else f"{path}: {column}" if len(columns) > 1 else str(path)
            sources[name] = cells, column, Rows.of_cells(cells, str(path), options)
    return _evaluate(sources, labels, label_column, threshold, lower_is_worse, abnormal, limits, vus_window, min_max)


def _evaluate(
    sources: dict[str, tuple[pl.DataFrame, str, Rows]], labels: Any, label_column: str | None,
    threshold: float | Sequence[float] | None, lower_is_worse: bool, abnormal: Any, limits: Sequence[float],
    vus_window: int, min_max: bool,
) -> Evaluation:  # fmt: skip
    given = [] if threshold is None else np.ravel(threshold).tolist()
    if not sources or len(given) not in (0, 1, len(sources)) or not np.isfinite([*given, *limits]).all():
        raise InputError("Give one finite threshold, or one for each set of scores, and finite limits.")
    sign = -1 if lower_is_worse else 1
    entries: list[Entry] = []
    tables: list[ThresholdTable] = []
    notices: list[str] = []
    for index, (name, (cells, column, rows)) in enumerate(sources.items()):
        score, stamps = _numbers(pick_column(cells, column, rows.name), rows.name), rows.stamps()
        found = read_labels(labels, rows, label_column, abnormal)
        order = np.argsort(stamps, kind="stable")
        order = order[found.covered(stamps[order], rows.name, notices)]
        score, stamps = score[order], stamps[order]
        truth = found.on(stamps)

        own_alarms = (
            not given and not lower_is_worse and column == "score" and "alarm" in {*cells.columns} - {found.column}
        )
        limit = given[index % len(given)] if given else 1.0 if own_alarms else _usual_threshold(score)
        if own_alarms:
            alarm = as_flags(cells["alarm"], rows.name).fill_null(False).to_numpy()[order]
        else:
            alarm = _past(score, limit, lower_is_worse)
        if not given:
            taken = (
                'Its column "alarm" is taken, with a limit of 1' if own_alarms else f"It is taken as {number(limit)}"
            )
            notices.append(f"{name} was given no threshold (--threshold, threshold=). {taken}.")
        steps = np.diff(np.unique(stamps))
        step = float(np.median(steps)) if rows.clock and len(steps) else None
        entry = Entry(name, truth, alarm, sign * (score - limit), step, breaks=found.breaks(stamps, step))
        entries.append(entry)
        if not index:
            starts = [rows.text(stamp) for stamp in stamps[entry.firsts()]]
            tried = list(limits) or [sign * each + 0.0 for each in score_limits(truth, sign * score, sign * limit)]
            tables.append(threshold_table(name, "", entry, tried, [_past(score, x, lower_is_worse) for x in tried]))
    return Evaluation(entries, [], tables, starts, notices, vus_window, min_max)


def _past(score: Array, limit: float, lower_is_worse: bool) -> Array:
    return score < limit if lower_is_worse else score >= limit


def _usual_threshold(score: Array) -> float:
    """0 for a decision function, 0.5 for probabilities, and otherwise the 1 that offnominal's own scores use."""
    return 0.0 if (score < 0).any() else 1.0 if (score > 1).any() else 0.5


def _numbers(scores: pl.Series, place: str) -> Array:
    numbers = scores.cast(pl.Float64, strict=False)
    if len(unread := (numbers.is_null() & scores.is_not_null()).arg_true()):
        raise InputError(f'{place}: the score "{scores[unread[0]]}" in row {unread[0] + 1} is not a number.')
    if numbers.fill_nan(None).null_count() == len(numbers):
        raise InputError(f"{place} has {count(len(numbers), 'row')} and no score.")
    return numbers.to_numpy()
