"""Episodes in training: faults that nobody labelled, which are not seen again, and peaks that keep coming back."""

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.habits import IS_STATE, STEP, Habits
from offnominal.detectors.learned.relations import FINEST

PERIODS = 20  # of training
_HABIT = 4  # what a tag does in this many periods is its nature
_FAR = 8.0  # a fault's period has errors this many times as large as those
_WRONG = 4.0  # and in it, so has each reading that is left out
_MOST = 0.04  # the share of a tag's readings that can be faulty


def episode_bounds(errors: Array, periods: Array, habits: Habits) -> Array:
    """From held-out (rows, tags) errors in order of period, the (PERIODS, tags) error that marks a fault."""
    errors = np.fmax(np.abs(errors), 0)
    pieces = np.split(errors, np.searchsorted(periods, np.arange(1, PERIODS)))
    sizes = np.sqrt([np.einsum("rt,rt->t", piece, piece) / max(len(piece), 1) for piece in pieces])
    usual = np.maximum(np.sort(sizes, axis=0)[-_HABIT], np.maximum(habits.table[STEP], FINEST))
    faulty = (sizes > _FAR * usual) & (habits.table[IS_STATE] == 0)
    wrong = np.array([np.count_nonzero(piece > _WRONG * usual, axis=0) for piece in pieces])
    faulty &= (wrong * faulty).sum(axis=0) <= _MOST * len(errors)
    faulty[1:] |= faulty[:-1]  # it may reach into the periods beside it
    faulty[:-1] |= faulty[1:]
    return np.where(faulty, _WRONG * usual, np.inf)


def recurring_peak(raw: Array) -> float:
    """The held-out evidence that half of the periods reach. However brief, as at a switching, that is no fault."""
    periods = np.array_split(raw[~np.isnan(raw)], PERIODS)
    return float(np.median([period.max(initial=0) for period in periods]))
