"""A first estimate of the readings that training lacks, from which the relations can be fitted."""

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.scaling import sample_rows

_LONG_ROWS = 10  # a reading says little about a row this much later
_GAPPY = 0.02  # the share of a tag's rows in such gaps from which holding will not do
_SAMPLE_ROWS = 4000
_RIDGE = 0.01


def first_guess(z: Array, missing: Array) -> Array:
    """Each missing reading is the last one before it; in a long gap, a regression on the tags that have none."""
    filled, row, gaps = z.copy(), np.arange(len(z)), {}
    for tag in np.flatnonzero(missing.any(axis=0)):
        last = np.maximum.accumulate(np.where(missing[:, tag], 0, row))
        filled[:, tag] = np.nan_to_num(z[last, tag])
        if (gap := missing[:, tag] & (row - last > _LONG_ROWS)).mean() > _GAPPY:
            gaps[tag] = gap
    if gaps:
        inputs = np.c_[np.delete(filled, list(gaps), axis=1), np.ones(len(z), z.dtype)]
        for tag, gap in gaps.items():
            read = np.flatnonzero(~missing[:, tag])
            read = read[sample_rows(len(read), _SAMPLE_ROWS)]
            given = inputs[read].astype(float)
            gram = given.T @ given + _RIDGE * (len(read) + 1) * np.eye(given.shape[1])
            filled[gap, tag] = inputs[gap] @ np.linalg.solve(gram, given.T @ z[read, tag]).astype(z.dtype)
    return filled
