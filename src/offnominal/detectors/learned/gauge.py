"""How far each channel of each tag swings on held-out normal rows."""

from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.habits import IS_STATE, STEP, TURNS
from offnominal.detectors.learned.relations import FINEST
from offnominal.detectors.learned.sheet import ERROR, PREDICTORS, TOTAL, WORST
from offnominal.detectors.learned.weigh import CALM, CHANNELS, DOWN, RELEASE, SIZE, UP, USUAL, weigh

NO_TRACE = np.empty((0, 0, 0), np.float32)
_WEIGHTS = np.array([1, 1, 0.7, 1, 1, 1, 1, 1, 0.9])  # of the channels' z-scores
_RELEASE = 2.0  # spreads by which a mean may exceed the present row
_STATE_FLOOR = 0.04  # steps: a state that is wrong for 16 rows is far out, and one that is wrong for 1 is not
_STEP_FLOOR = 1.0
_FG = 0.25
_BLOCKS = 10
_RECURRING = 12.0  # a swing that came in two blocks of training is at most this z-score
_WANDER = 10.0  # extra width for a channel whose level differs between fifths of the training
_FEW_TURNS = 20.0  # a tag that turned this often has shown about half of what it does
_EQ, _EF, _PQ, _PF, _KNEE, _ALONE = 0.05, 1.0, 0.01, 9.0, 1.0, 0.6


class Gauges(NamedTuple):
    measured: Array
    widened: Array  # for tags whose training shows that it has not seen all they do
    blend: Array


def gauges(sheet: Array, habits: Array, subjects: int, share: float) -> Gauges:
    """From held-out rows. Normal raw evidence will be about `share`, this group's share of the plant's tags."""
    predictor, question, window = CHANNELS.T[..., None]
    sizes = np.fmax(np.abs(sheet[:, ERROR : ERROR + PREDICTORS]), 0)
    known = np.maximum(np.count_nonzero(~np.isnan(sheet[:, ERROR]), axis=0), 1)
    spread = np.sqrt(np.einsum("rpt,rpt->pt", sizes, sizes) / known)
    gauge, blend = np.zeros((4, len(CHANNELS), sheet.shape[2]), np.float32), np.zeros(4, np.float32)
    gauge[USUAL] = (sizes.sum(axis=0) / known)[predictor[:, 0]]
    gauge[RELEASE] = _RELEASE * np.maximum(spread[predictor[:, 0]], np.maximum(habits[STEP], FINEST))

    trace = np.empty((len(sheet), *gauge.shape[1:]), np.float32)
    weigh(sheet, gauge, blend, np.zeros_like(gauge[0]), trace)
    blocks = np.array_split(trace, _BLOCKS)
    means = np.array([block.mean(axis=0) for block in blocks])
    square = np.einsum("rct,rct->ct", trace, trace) / len(trace)
    recurring = np.sort([np.maximum(block.max(axis=0), -block.min(axis=0)) for block in blocks], axis=0)[-2]
    finest = np.where(
        habits[IS_STATE],
        habits[STEP] * _STATE_FLOOR * np.maximum(16 / window, 1),
        np.maximum(habits[STEP] * _STEP_FLOOR, FINEST * (4 / window) ** _FG),
    )
    weight = _WEIGHTS[:, None] / np.max([np.sqrt(square), finest, recurring / _RECURRING], axis=0)
    gauge[UP], gauge[DOWN] = weight * (question != CALM), weight * (question != SIZE)

    weigh(sheet, gauge, blend, np.zeros_like(gauge[0]), NO_TRACE)
    crowd = max(np.quantile(sheet[:, TOTAL, :subjects].sum(axis=1), 1 - _EQ), _EF * len(CHANNELS))
    ordinary = max(np.quantile(sheet[:, WORST, :subjects].max(axis=1), 1 - _PQ), _PF)
    blend[:3] = share / crowd, _KNEE * ordinary, _ALONE / ordinary

    between = ((means[::2] + means[1::2]) / 2).var(axis=0)
    wander = np.clip(between / np.maximum(square - means.mean(axis=0) ** 2, 1e-12), 0, 1)
    widened = gauge.copy()
    widened[[UP, DOWN]] /= (1 + _WANDER * wander**2) * (1 + _FEW_TURNS * (1 - habits[IS_STATE]) / (habits[TURNS] + 1))
    return Gauges(gauge, widened, blend)
