"""The operating points around which a plant's relations are fitted separately."""

import numpy as np

from offnominal.arrays import Array

_MOST_MODES = 8
_ROWS_PER_MODE = 100
_SAMPLE_ROWS, _STEERING_ROWS = 2000, 500
_STEERS = 0.45  # the share of rows whose mode would be another without the tag


def find_modes(z: Array) -> Array:
    """Centres (modes, tags) by k-means. The widest mode is split along its main axis, so that nothing is random."""
    sample = z[:: len(z) // _SAMPLE_ROWS + 1].astype(float)
    reach = 3 * np.maximum(sample.std(axis=0), 1) if len(sample) else 0
    sample = np.clip(sample, -reach, reach)
    centres, modes = np.zeros((1, z.shape[1])), np.zeros(len(sample), int)
    while len(centres) < min(_MOST_MODES, len(z) // _ROWS_PER_MODE):
        offsets = sample - centres[modes]
        widest = np.bincount(modes, (offsets**2).sum(axis=1)).argmax()
        offsets = offsets[modes == widest]
        nudge = np.linalg.eigh(offsets.T @ offsets)[1][:, -1] / 10
        centres = np.vstack([centres, centres[widest] + nudge])
        centres[widest] -= nudge
        for _ in range(3):
            modes = np.argmin((centres**2).sum(axis=1) - 2 * sample @ centres.T, axis=1)
            members = np.eye(len(centres))[modes]
            counts = members.sum(axis=0)[:, None]
            centres = np.where(counts > 0, members.T @ sample / np.maximum(counts, 1), centres)
    return centres.astype(np.float32)


def steering(z: Array, centres: Array) -> Array:
    """Which tags pick the mode themselves. A model for each mode would only hand them their own reading back."""
    squares = (z[:: len(z) // _STEERING_ROWS + 1, None] - centres) ** 2
    distances = squares.sum(axis=2, keepdims=True)
    changed = (distances - squares).argmin(axis=1) != distances.argmin(axis=1)
    return changed.sum(axis=0) > _STEERS * len(changed)
