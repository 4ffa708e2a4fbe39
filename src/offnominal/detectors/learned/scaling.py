"""From plant units to standard ones, in which a tag's zero and unit play no part."""

import numpy as np

from offnominal.arrays import Array, vector_kernel
from offnominal.data.block import Block, Quality
from offnominal.detectors.training import Training
from offnominal.records import Record

_SAMPLE_ROWS = 8192
_DIRT = 0.03  # the share of a tag's readings, on either side, that may be glitches
_GAP = 2.5  # a glitch lies this many times further out than the reading before it in order of size
_FAR = 10.0  # or this many times the tag's range
_SHUTDOWN = 0.15  # with this share of the tags far out, no reading of the row is to be learned from
_SLICES = 20  # of equally many readings
_EMPTY = 16.0  # a slice is empty beyond this many times the width of one on each side of it
_LEAST_OCCUPIED = 0.03
_FURTHEST = 1e4  # standard units; it keeps squares finite
_HELD = int(Quality.HELD)


@vector_kernel
def _standardise(values: Array, quality: Array, columns: Array, table: Array, z: Array) -> None:
    read = np.empty(len(columns))
    for row in range(len(z)):
        for tag in range(len(columns)):
            column = np.uint64(columns[tag])
            read[tag] = np.nan if quality[row, column] == _HELD and table[2, tag] else values[row, column]
        for tag in range(len(columns)):
            value = (read[tag] - table[0, tag]) / table[1, tag]
            z[row, tag] = _FURTHEST if value > _FURTHEST else -_FURTHEST if value < -_FURTHEST else value


@vector_kernel
def _blank_outside(z: Array, low: Array, high: Array) -> Array:
    dirty = np.empty(len(z), np.bool_)
    for row in range(len(z)):
        found = 0
        for tag in range(len(low)):
            outside = (z[row, tag] < low[tag]) | (z[row, tag] > high[tag])
            z[row, tag] = np.nan if outside else z[row, tag]
            found += outside
        dirty[row] = found > 0
        for tag in range(len(low) if found > max(_SHUTDOWN * len(low), 1) else 0):
            z[row, tag] = np.nan
    return dirty


class Scaling(Record):
    columns: Array  # of a block
    table: Array  # (3, tags) centre, unit, and 1 where a held reading counts as a missing one

    def standardise(self, block: Block) -> Array:
        z = np.empty((len(block.time), len(self.columns)), np.float32)
        _standardise(block.values, block.quality, self.columns, self.table, z)
        return z


def standardised(training: Training, columns: Array) -> tuple[Scaling, Array, Array]:
    """The scaling, the training rows under it with NaN for glitches, and which rows had one."""
    values = training.rows.values
    ordered = np.sort(values[sample_rows(len(values), _SAMPLE_ROWS)][:, columns].T)
    table, fences = np.empty((3, len(columns))), np.empty((2, len(columns)))
    for tag, column in enumerate(columns):
        readings = ordered[tag][np.isfinite(ordered[tag])]
        if not len(readings) or readings[0] == readings[-1]:  # it may have moved between the sampled rows
            readings = values[:, column].copy()
            readings = np.sort(readings[np.isfinite(readings)])
        low, high = fences[:, tag] = -_fence(-readings[::-1]), _fence(readings)
        table[:2, tag] = _centre_and_unit(readings[(readings >= low) & (readings <= high)])
        # A tag that is logged slowly or on change is as good as read while it is held.
        table[2, tag] = training.schema.tags[column].fresh_share > 0.5
    scaling = Scaling(columns=columns, table=table)
    z = scaling.standardise(training.rows)
    low, high = np.clip((fences - table[0]) / table[1], 1 - _FURTHEST, _FURTHEST - 1).astype(np.float32)
    return scaling, z, _blank_outside(z, low, high)


def sample_rows(total: int, wanted: int) -> Array:
    """Rows from all over the training, at no fixed stride, which a plant's cycle could match."""
    return np.sort(np.random.default_rng(0).choice(total, min(wanted, total), replace=False))


def _fence(ordered: Array) -> float:
    """The value above which a reading is a glitch. A long tail that thins out by degrees is the tag's nature."""
    if not len(ordered):
        return np.inf
    outer = int(_DIRT * len(ordered))
    low, high = ordered[outer], ordered[-1 - outer]
    if low == high:
        return np.inf
    reach = ordered[-1 - outer :] - low
    gaps = np.flatnonzero(reach[1:] > _GAP * reach[:-1])
    return low + (_GAP * reach[gaps[0]] if len(gaps) else _FAR * reach[-1])


def _centre_and_unit(ordered: Array) -> tuple[float, float]:
    if not len(ordered):
        return 0.0, 1.0
    if ordered[0] == ordered[-1]:  # any change counts, short of what storing it in single precision can do
        return ordered[0], max(1e-6 * abs(ordered[0]), 1e-12)
    steps = np.diff(ordered)
    step = steps[steps > 0].min()
    return ordered.mean(), max(ordered.std() * _occupied(ordered, step), step)


def _occupied(ordered: Array, step: float) -> float:
    """The share of a tag's range that it uses. The empty way between two loads must not make its unit coarse."""
    slices = np.diff(ordered[np.linspace(0, len(ordered) - 1, _SLICES + 1).astype(int)])
    widths = np.where(slices > 0, slices, np.inf)  # a value at which it rests, as when it is off, is no load
    densest = np.maximum(np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1])
    return max(np.minimum(slices, _EMPTY * np.maximum(densest, step)).sum() / slices.sum(), _LEAST_OCCUPIED)
