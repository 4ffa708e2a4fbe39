"""Fitting one group of tags, and judging each fold of the training with a fit that did not see it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.gauge import NO_TRACE, gauges
from offnominal.detectors.learned.group import Group
from offnominal.detectors.learned.habits import Habits, habits_of
from offnominal.detectors.learned.predict import CALENDAR, HOURS, blank_memory
from offnominal.detectors.learned.relations import Examples, Relations, relate
from offnominal.detectors.learned.scaling import sample_rows, standardised
from offnominal.detectors.learned.sheet import FILLED, PART
from offnominal.detectors.learned.weigh import blank_level, weigh
from offnominal.detectors.training import Training
from offnominal.words import DAY

_EXAMPLES = 16_000  # rows for the regressions
_GAUGE_CELLS = 1_200_000  # of one group, for its gauges
_HELD_OUT_ROWS = 40_000
_PIECE = 256  # rows that are judged at a time
_REFILLS = 2  # times that missing readings are estimated afresh, if they are more than this share:
_FEW_MISSING = 0.005
_DAYS_FOR_HOURS, _DAYS_FOR_WEEKDAYS = 3, 14


class _Piece(NamedTuple):
    fold: int
    rows: slice
    begins: bool


class _Rows(NamedTuple):
    z: Array
    wall: Array
    habits: Habits

    def sheets(self, fits: list[Relations], pieces: list[_Piece]) -> Iterator[Array]:
        for fold, rows, begins in pieces:
            if begins:
                memory = blank_memory(self.z.shape[1])
            yield fits[fold].sheet(self.z[rows], self.wall[rows], self.habits, memory)


def fit_group(
    training: Training, wall: Array, columns: Array, subjects: int, share: float
) -> tuple[Group, Array, Array]:
    """The group, its held-out evidence for each row, and which rows were too dirty to learn from."""
    scaling, z, dirty = standardised(training, columns)
    habits = habits_of(z, [bool(training.schema.tags[column].states) for column in columns])
    rows = _Rows(z, wall, habits)
    fits = _relations(training, rows)
    sheet = np.concatenate(list(rows.sheets(fits, _pieces(training, _GAUGE_CELLS // len(columns), 1))))
    measured, widened, blend = gauges(sheet, habits.table, subjects, share)

    # A budget is kept by the gauge that will judge. The default limit leaves the widening as a margin.
    gauge, wanted = (widened, len(z)) if training.thorough else (measured, _HELD_OUT_ROWS)
    raw, pieces = np.full(len(z), np.nan), _pieces(training, wanted, 2)
    for piece, sheet in zip(pieces, rows.sheets(fits, pieces)):
        if piece.begins:
            level = blank_level(gauge, blend)
        weigh(sheet, gauge, blend, level, NO_TRACE)
        raw[piece.rows] = sheet[:, PART].sum(axis=1)
    states = np.full(habits.levels.shape, np.nan)
    for tag, place in np.argwhere(~np.isnan(habits.levels)):
        states[tag, place] = training.rows.values[np.argmax(z[:, tag] == habits.levels[tag, place]), columns[tag]]
    group = Group(
        subjects=subjects, scaling=scaling, habits=habits, relations=fits[-1], gauge=widened, blend=blend, states=states
    )
    return group, raw, dirty


def _pieces(training: Training, wanted: int, in_a_row: int) -> list[_Piece]:
    """All the rows if they are wanted; else about that many, in short runs spread over the whole."""
    pieces = [
        _Piece(fold, slice(row, min(row + _PIECE, stop)), row == first)
        for fold, span in enumerate(training.folds)
        for first, stop in training.only(span).spans
        for row in range(first, stop, _PIECE)
    ]
    if wanted >= len(training):
        return pieces
    runs = -(-len(pieces) // in_a_row)
    return [
        piece._replace(begins=piece.begins or place == 0)
        for run in np.unique(np.linspace(0, runs - 1, runs * wanted // len(training) + 1).astype(int))
        for place, piece in enumerate(pieces[run * in_a_row : (run + 1) * in_a_row])
    ]


def _relations(training: Training, rows: _Rows) -> list[Relations]:
    """Missing readings are first held, then estimated from the relations, which are then fitted again."""
    days = 0 if training.schema.elapsed else len(training) * training.schema.step / DAY
    calendar = CALENDAR if days >= _DAYS_FOR_WEEKDAYS else HOURS if days >= _DAYS_FOR_HOURS else 0
    filled, usable, refills = rows.z, np.ones(len(rows.z), bool), 0
    if np.isnan(rows.z.min()):
        missing = np.isnan(rows.z)
        filled, share = _held(rows.z, missing), missing.mean(axis=1)
        usable, refills = share <= (1 + np.median(share)) / 2, _REFILLS * (share.mean() > _FEW_MISSING)
    for first, _ in training.spans:
        usable[first : first + 2] = False
    chosen = np.flatnonzero(usable)[sample_rows(int(usable.sum()), _EXAMPLES)]
    folds = np.searchsorted([stop for _, stop in training.folds], chosen, "right")

    def fit() -> list[Relations]:
        lags = filled.take(chosen - np.arange(3)[:, None], axis=0)
        return relate(Examples(lags, rows.wall[chosen], folds), len(training.folds), rows.habits, calendar)

    fits = fit()
    for _ in range(refills):
        pieces = _pieces(training, len(filled), 1)
        for piece, sheet in zip(pieces, rows.sheets(fits, pieces)):
            filled[piece.rows] = sheet[:, FILLED]
        fits = fit()
    return fits


def _held(z: Array, missing: Array) -> Array:
    """Each missing reading replaced by the last one before it, or by the mean."""
    filled = z.copy()
    for tag in np.flatnonzero(missing.any(axis=0)):
        filled[:, tag] = np.nan_to_num(z[np.maximum.accumulate(np.where(missing[:, tag], 0, np.arange(len(z)))), tag])
    return filled
