"""Splitting a large plant into groups of related tags, so that the cost grows in step with their number."""

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.scaling import sample_rows

_MOST_TAGS = 128
_SAMPLE_ROWS = 2000
_NEIGHBOURS = 8
_AT_ONCE = 1000  # tags whose correlations are held in memory


def partition(values: Array, columns: list[int]) -> list[list[int]]:
    """Join the most strongly correlated tags first, while their group has room; then pack the small groups."""
    if len(columns) <= _MOST_TAGS:
        return [columns]
    groups = [[tag] for tag in range(len(columns))]
    for one, other in _links(values[sample_rows(len(values), _SAMPLE_ROWS)][:, columns]):
        if groups[one] is not groups[other] and len(groups[one]) + len(groups[other]) <= _MOST_TAGS:
            joined = groups[one] + groups[other]
            for tag in joined:
                groups[tag] = joined
    packed: list[list[int]] = []
    for group in sorted({id(group): group for group in groups}.values(), key=len, reverse=True):
        if room := next((room for room in packed if len(room) + len(group) <= _MOST_TAGS), None):
            room += group
        else:
            packed.append(group)
    return [[columns[tag] for tag in sorted(group)] for group in packed]


def _links(sample: Array) -> list[tuple[int, int]]:
    """Each tag with its closest neighbours, the closest pairs first."""
    known = np.ma.masked_invalid(sample)
    z = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0).astype(np.float32)
    neighbours, strengths = [], []
    for first in range(0, z.shape[1], _AT_ONCE):
        strength = np.abs(z[:, first : first + _AT_ONCE].T @ z)
        neighbours.append(np.argpartition(-strength, _NEIGHBOURS, axis=1)[:, : _NEIGHBOURS + 1].copy())
        strengths.append(np.take_along_axis(strength, neighbours[-1], axis=1))
    order = np.argsort(-np.concatenate(strengths), axis=None, kind="stable")
    return list(zip((order // (_NEIGHBOURS + 1)).tolist(), np.concatenate(neighbours).ravel()[order].tolist()))
