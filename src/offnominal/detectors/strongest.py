"""Evidence from several subjects that are judged apart."""

import numpy as np

from offnominal.arrays import Array, kernel

EDGE = 9.0  # the evidence at the edge of what training showed
CEILING = 200.0  # graded evidence stays under this where a detector also reports things that it has never seen
NEVER_SEEN = 400.0
WORTH_A_NOTE = 20.0  # a little under the lowest default limit


@kernel
def keep_strongest(parts: Array, raw: Array) -> None:
    """Make `raw` the largest of the parts, and share it out among them. NaN parts abstain, and become 0."""
    for row in range(len(parts)):
        largest, total = -1.0, 0.0
        for subject in range(parts.shape[1]):
            if np.isnan(parts[row, subject]):
                parts[row, subject] = 0.0
            else:
                largest, total = max(largest, parts[row, subject]), total + parts[row, subject] ** 2
        raw[row] = largest if largest >= 0 else np.nan
        if total > 0:  # shares go by squares, or many quiet subjects would outweigh one that alarms
            for subject in range(parts.shape[1]):
                parts[row, subject] *= parts[row, subject] * largest / total
