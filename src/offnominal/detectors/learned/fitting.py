"""Fitting one group of tags, and judging each fold of the training with a fit that did not see it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.episodes import PERIODS, episode_bounds
from offnominal.detectors.learned.filling import first_guess
from offnominal.detectors.learned.gauge import NO_TRACE, gauges
from offnominal.detectors.learned.group import Group
from offnominal.detectors.learned.habits import Habits, habits_of
from offnominal.detectors.learned.predict import CALENDAR, HOURS, JUMP, blank_memory
from offnominal.detectors.learned.relations import Examples, Relations, relate
from offnominal.detectors.learned.scaling import sample_rows, standardised
from offnominal.detectors.learned.sheet import ERROR, FILLED, OTHERS, PART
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
    tags = [training.schema.tags[column] for column in columns]
    sampled = _pieces(training, _GAUGE_CELLS // len(columns), 1)
    for last_try in (False, True):
        rows = _Rows(z, wall, habits := habits_of(z, tags))
        fits = _relations(training, rows)
        sheet = np.concatenate(list(rows.sheets(fits, sampled)))
        if last_try or not _blank_episodes(training, rows, fits, sampled, sheet, dirty):
            break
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


def _blank_episodes(
    training: Training, rows: _Rows, fits: list[Relations], sampled: list[_Piece], sheet: Array, dirty: Array
) -> bool:
    """Take out the readings of a fault that training holds, and mark their rows dirty. Returns if there was one."""
    places = np.concatenate([np.arange(piece.rows.start, piece.rows.stop) for piece in sampled])
    bounds = episode_bounds(sheet[:, ERROR + OTHERS], places * PERIODS // len(dirty), rows.habits)
    periods = np.arange(len(dirty)) * PERIODS // len(dirty)
    suspected = np.isfinite(bounds).any(axis=1)[periods]
    pieces = [piece for piece in _pieces(training, len(dirty), 1) if suspected[piece.rows].any()]
    pieces = [piece._replace(begins=True) for piece in pieces]
    for piece, judged in zip(pieces, rows.sheets(fits, pieces)):
        off = np.abs(judged[:, ERROR + OTHERS]) > bounds[periods[piece.rows]]
        rows.z[piece.rows][off] = np.nan
        dirty[piece.rows] |= off.any(axis=1)
    return bool(pieces)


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
    """Missing readings are first guessed, then estimated from the relations, which are then fitted again."""
    days = 0 if training.schema.elapsed else len(training) * training.schema.step / DAY
    calendar = CALENDAR if days >= _DAYS_FOR_WEEKDAYS else HOURS if days >= _DAYS_FOR_HOURS else 0
    filled, usable, refills = rows.z, np.ones(len(rows.z), bool), 0
    known = np.ones(rows.z.shape[1])
    if np.isnan(rows.z.min()):
        missing = np.isnan(rows.z)
        filled, share = first_guess(rows.z, missing), missing.mean(axis=1)
        usable, refills = share <= (1 + np.median(share)) / 2, _REFILLS if share.mean() > _FEW_MISSING else 0
        known -= missing.mean(axis=0)
    for first, _ in training.spans:
        usable[first : first + 2] = False
    chosen = np.flatnonzero(usable)[sample_rows(int(usable.sum()), _EXAMPLES)]
    folds = np.searchsorted([stop for _, stop in training.folds], chosen, "right")

    def fit() -> list[Relations]:
        lags = filled.take(chosen - np.arange(3)[:, None], axis=0)
        return relate(Examples(lags, rows.wall[chosen], folds, known), len(training.folds), rows.habits, calendar)

    fits, random = fit(), np.random.default_rng(0)
    for _ in range(refills):
        pieces = _pieces(training, len(filled), 1)
        for piece, sheet in zip(pieces, rows.sheets(fits, pieces)):
            # With no scatter, an estimate would hand each tag that it was made from its own noise back.
            holes, estimates = np.nonzero(missing[piece.rows]), sheet[:, FILLED]
            estimates[holes] += random.standard_normal(len(holes[0])) * fits[-1].spread[:JUMP].min(axis=0)[holes[1]]
            filled[piece.rows] = estimates
        fits = fit()
    return fits
