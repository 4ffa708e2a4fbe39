"""The row-by-row recurrences of the learned detector."""

import numpy as np

from offnominal.arrays import Array, vector_kernel

WINDOWS = (4.0, 16.0)
RELEASE = 2.0


@vector_kernel
def residuals(z: Array, weights: Array, recent: Array, out: Array) -> None:
    """Each tag's error under each predictor. `recent` is this row and the two before it; a missing tag is forecast."""
    tags = z.shape[1]
    for i in range(len(z)):
        fresh_start = np.isnan(recent[0])
        for j in range(tags):
            first = 0.0 if np.isnan(z[i, j]) else z[i, j]
            recent[2 * tags + j] = first if fresh_start else recent[tags + j]
            recent[tags + j] = first if fresh_start else recent[j]
        for j in range(tags):
            recent[j] = z[i, j]
            if np.isnan(z[i, j]):
                forecast = 0.0
                for k in range(tags, len(recent)):
                    forecast -= weights[j, k] * recent[k]
                recent[j] = forecast
        for c in range(len(weights)):
            error = np.float32(0)
            for k in range(len(recent)):
                error += weights[c, k] * recent[k]
            out[i, c] = np.nan if np.isnan(z[i, c % tags]) else error


@vector_kernel
def smooth(errors: Array, usual: Array, spread: Array, level: Array, out: Array) -> None:
    """Running means of how much larger or smaller than usual each error is."""
    for i in range(len(errors)):
        for w in range(len(WINDOWS)):
            for c in range(len(usual)):
                excess = abs(errors[i, c]) - usual[c]
                if np.isnan(excess):
                    out[i, w, c] = 0
                    continue
                bound = RELEASE * spread[c] + abs(excess)
                level[w, c] = min(max(level[w, c] + (excess - level[w, c]) / WINDOWS[w], -bound), bound)
                out[i, w, c] = level[w, c]
