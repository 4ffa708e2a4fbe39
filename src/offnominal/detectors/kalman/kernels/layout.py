"""What the kernels work on: records of a fixed size, which pass as one pointer and so compile and run quickly."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from offnominal.arrays import Array

MOST = 32  # states, and likewise sensors and parameters
MOST_INPUTS = 128
SCALES = np.array([1.0, 4.0, 16.0, 64.0, 256.0])  # rows over which innovations are averaged
BRIDGE = 10  # rows without inputs over which a state's last increment is carried on
TRUSTED, SUDDEN, GRADUAL = range(3)  # a sensor's mode: believed, or how its offset began
RESTARTED, ACCEPTED, DRIFTING = 1, 2, 3  # news

# Helpers allocate nothing, so they can do without reference counts, which would cost more than their arithmetic.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
helper: Any = register_jitable(**_OPTIONS)
inlined: Any = register_jitable(**_OPTIONS, forceinline=True)  # with one caller, this saves compiling twice

_TABLE = (MOST, MOST + 1)  # a row for each equation: its slopes, then its value


def _floats(scalars: str, by_scale: str = "") -> np.dtype:
    return np.dtype(
        [(name, float) for name in scalars.split()] + [(name, float, SCALES.shape) for name in by_scale.split()]
    )


# Variances all, but for `mean`. `blind` is how far a state's increment may change on a row whose inputs are missing.
STATE_FIT = _floats("mean variance noise blind")
# `usual` is the innovation's variance, and `limit` the user's own or 0. Weights turn squared averages into evidence.
SENSOR_FIT = _floats("noise usual limit", "weights")
_WATCH = _floats(
    "seen "  # readings since the start
    "evidence "  # on the latest reading
    "mode offset sign age "  # how the sensor is held to be off, by how much, which way, and for how many rows
    "rows before "  # readings since the offset last changed, and its size until then
    "peak mark steady "  # its largest size; its size when it last grew clearly, and the rows since
    "told "  # the user has heard that this offset is a drift
    "former",  # what the state took in of an earlier offset, which a repair would undo
    "averages power loudest",  # of normalised innovations; the sum and the largest of their squares
)

PLANT = np.dtype(
    [
        ("move", np.intp),  # addresses of the compiled equations
        ("sense", np.intp),
        ("n", np.intp),  # states
        ("m", np.intp),  # sensors
        ("curved", np.intp),  # the dynamics are not linear in the states
        ("unscented", np.intp),
        ("seconds", float),  # between rows; 0 for discrete updates
        ("settle", float),  # these four are described in Filter
        ("gate", float),
        ("hold", float),
        ("longest", float),
        ("parameters", float, MOST),
        ("columns", np.intp, MOST),  # of the sensors, in a block
        ("states", STATE_FIT, MOST),
        ("sensors", SENSOR_FIT, MOST),
    ]
)
MEMORY = np.dtype(
    [
        ("begun", float),
        ("mean", float, MOST),  # before the next row's readings
        ("covariance", float, _TABLE),
        ("pulls", float, (len(SCALES), MOST)),  # how far recent readings have moved the mean
        ("tracks", _floats("increment lost"), MOST),  # the latest increment, and for how many rows there was none
        ("watches", _WATCH, MOST),
    ]
)
WORK = np.dtype(
    [
        ("point", float, 2 * MOST + MOST_INPUTS),  # states, parameters and inputs, as the compiled equations read them
        ("complete", np.intp),  # no input is missing
        ("readings", float, MOST),  # NaN where there is no new one
        ("rates", float, _TABLE),  # what `move` writes, for derivatives
        ("moved", float, _TABLE),  # a whole row's step
        ("sensed", float, _TABLE),
        ("slopes", float, _TABLE),  # of `moved` or `sensed`, at the mean
        ("expected", float, MOST),
        ("among", float, _TABLE),  # the covariance of what is expected; its upper triangle counts
        ("cross", float, _TABLE),  # and with the states
        ("root", float, _TABLE),  # Cholesky factor of the covariance
        ("sigma", float, (2 * MOST, MOST + 1)),
        ("squares", float, (5, *_TABLE)),  # for the matrix exponential
        ("vector", float, MOST),
    ]
)
# One record of each of those three.
type Plant = Any
type Memory = Any
type Work = Any


def plain(records: Array) -> Array:
    """Records of floats as rows of floats, which can be saved."""
    return records.view(float).reshape(len(records), -1)


def viewed(rows: Array, dtype: np.dtype) -> Array:
    return rows.view(dtype)[:, 0]


class Trace(NamedTuple):
    """What fitting needs of each row. With no rows, nothing is written."""

    innovations: Array  # (rows, sensors) each given the earlier rows and sensors; NaN where there is none
    variances: Array  # (rows, sensors)
    means: Array  # (rows, states) after the update
    increments: Array  # (rows, states) predicted; NaN where an input is missing


class Verdict(NamedTuple):
    """The arrays of an Evidence, and what to tell the user."""

    raw: Array
    parts: Array
    bands: Array
    symptoms: Array
    news: Array  # (rows, sensors) uint8
