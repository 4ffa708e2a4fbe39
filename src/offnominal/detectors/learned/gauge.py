"""How far each channel of each tag swings on held-out normal rows."""

from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.habits import IS_STATE, STEP
from offnominal.detectors.learned.relations import FINEST
from offnominal.detectors.learned.sheet import ERROR, FILLED, OTHERS, PREDICTORS, TOTAL, TRUST, WORST
from offnominal.detectors.learned.weigh import (
    ALONE,
    BLEND,
    CALM,
    CHANNELS,
    CROWD,
    DOWN,
    FAR,
    RELEASE,
    SHARE,
    SIZE,
    SLOW_BIAS,
    TYPICAL,
    UP,
    USUAL,
    WEIGHTS,
    blank_level,
    weigh,
)

NO_TRACE = np.empty((0, 0, 0), np.float32)
_RELEASE = 2.2  # spreads by which a mean may exceed the present row
_STEP_FLOOR = 0.7  # no scale is finer than this share of a tag's smallest step
_STATE_FLOOR = 0.05  # steps: a state that is wrong for 16 rows is far out, and one that is wrong for 1 is not
_RECURRING, _STATE_RECURRING = 20.0, 5.0  # a swing that came in two tenths of the training is at most this z-score
_WANDER, _DRIFT = 1.5, 5.0  # extra width for a channel, and for a tag, whose level differs between fifths of it
_WINDOWS = 4.0  # training this many windows long leaves a channel twice as wide
_COLOURED = 4.0  # a slow mean that swings this many times as far as white noise's is not trusted further
_PROVING_ROWS = 1000
_ALONE = 0.5  # the weight of one channel far off, beside that of all channels a little off
_LEAST_ORDINARY = 12.0  # the worst squared z-score of a row is taken to reach this in normal time
_FAR = 1.5  # a channel is far off from this many times that


class Gauges(NamedTuple):
    measured: Array
    widened: Array  # where training shows that it has not seen all that a tag does
    blend: Array


def gauges(sheet: Array, habits: Array, subjects: int, share: float) -> Gauges:
    """From held-out rows. Normal raw evidence will be about `share`, this group's share of the plant's tags."""
    predictor, question, window = CHANNELS[:, 0], CHANNELS[:, 1:2], CHANNELS[:, 2:]
    sizes = np.fmax(np.abs(sheet[:, ERROR : ERROR + PREDICTORS]), 0)
    known = np.maximum(np.count_nonzero(~np.isnan(sheet[:, ERROR]), axis=0), 1)
    spread = np.sqrt(np.einsum("rpt,rpt->pt", sizes, sizes) / known)
    gauge, blend = np.zeros((4, len(CHANNELS), sheet.shape[2]), np.float32), np.zeros(BLEND, np.float32)
    gauge[USUAL] = (sizes.sum(axis=0) / known)[predictor]
    gauge[RELEASE] = _RELEASE * np.maximum(spread[predictor], np.maximum(habits[STEP], FINEST))

    trace = np.empty((len(sheet), *gauge.shape[1:]), np.float32)
    weigh(sheet, gauge, blend, blank_level(gauge, blend), trace)
    peaks = [np.maximum(tenth.max(axis=0), -tenth.min(axis=0)) for tenth in np.array_split(trace, 10)]
    finest = np.where(
        habits[IS_STATE],
        habits[STEP] * _STATE_FLOOR * np.maximum(16 / window, np.sqrt(16 / window)),
        np.maximum(habits[STEP] * _STEP_FLOOR, FINEST),
    )
    trust = np.where(np.isnan(sheet[:, ERROR, None]), 0, sheet[:, TRUST : TRUST + PREDICTORS])
    swing = np.sqrt(_mean_square(trace) / np.maximum(_mean_square(trust)[predictor], 1 / len(sheet)))
    recurring = np.sort(peaks, axis=0)[-2] / np.where(habits[IS_STATE], _STATE_RECURRING, _RECURRING)
    scale = np.max([swing, finest, recurring], axis=0)
    weight = WEIGHTS[:, None] / scale
    weight[:, subjects:] = 0
    gauge[UP], gauge[DOWN] = weight * (question != CALM), weight * (question != SIZE)

    weigh(sheet, gauge, blend, blank_level(gauge, blend), NO_TRACE)
    totals = sheet[:, TOTAL].sum(axis=1)
    blend[SHARE], blend[CROWD] = share, share / max(np.quantile(totals, 0.95), len(CHANNELS))
    ordinary = max(np.quantile(sheet[:, WORST].max(axis=1), 0.99), _LEAST_ORDINARY)
    blend[FAR], blend[ALONE], blend[TYPICAL] = _FAR * ordinary, _ALONE / ordinary, blend[CROWD] * np.median(totals)

    # A tag that drifts through training will go on, unless its errors show that the others account for it.
    wander, drift = _between_fifths(trace, known / len(sheet)), _between_fifths(sheet[:, FILLED], 1.0)
    drift *= _between_fifths(np.nan_to_num(sheet[:, ERROR + OTHERS]), known / len(sheet))
    widened = gauge.copy()
    widened[[UP, DOWN]] /= (1 + _WANDER * wander**2) * (1 + _DRIFT * drift)
    widened[[UP, DOWN]] /= 1 + _WINDOWS * window / len(sheet)
    # Errors that average out like white noise have no wander of their own, so there a small lasting bias is a fault.
    colour = swing[SLOW_BIAS] * np.sqrt(2 * window[SLOW_BIAS]) / np.maximum(spread[OTHERS], FINEST)
    white = np.clip((_COLOURED - colour) / (_COLOURED - 1), 0, 1) * (1 - habits[IS_STATE])
    widened[[UP, DOWN], SLOW_BIAS] *= 1 + white * known / (known + _PROVING_ROWS)
    return Gauges(gauge, widened, blend)


def _mean_square(rows: Array) -> Array:
    return np.einsum("r...,r...->...", rows, rows) / len(rows)


def _between_fifths(rows: Array, known: Array | float) -> Array:
    """The share of each series' variance that lies between fifths of the time: near 0 if steady, 1 if it drifts.

    Only the share `known` of the rows are readings, and the rest are 0.
    """
    means = np.array([fifth.mean(axis=0) for fifth in np.array_split(rows, 5)]) / known
    return np.clip(means.var(axis=0) / np.maximum(_mean_square(rows) / known - means.mean(axis=0) ** 2, 1e-12), 0, 1)
