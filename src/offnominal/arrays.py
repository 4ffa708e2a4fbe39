"""Array types, and the one way that kernels are compiled."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.core import event

from offnominal import progress

Array = np.ndarray

# The full fastmath set would make isnan() always false, and NaN is how a missing reading travels.
_REORDERING = {"reassoc", "contract", "arcp", "nsz"}


class _Compiling(event.Listener):
    def on_start(self, _: event.Event) -> None:
        if tell := progress.listener.get():
            tell("Compiling for this machine, which later runs skip", int(time.monotonic()), None)

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _Compiling())


def kernel[Function: Callable[..., Any]](function: Function, reorder: bool = False) -> Function:
    """Compile with numba, cached on disk. Keep kernels that call each other in one file, or the cache goes stale."""
    compile_: Any = partial(numba.njit, nogil=True, error_model="numpy", fastmath=_REORDERING if reorder else False)
    try:
        return compile_(cache=True)(function)
    except RuntimeError:  # no writable cache folder, as in a read-only container
        return compile_()(function)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise."""
    return kernel(function, reorder=True)


def spans(flags: Array) -> list[tuple[int, int]]:
    """Each unbroken run of true flags, as (first, one past the last)."""
    edges = np.flatnonzero(np.diff(flags.astype(np.int8), prepend=0, append=0)).tolist()
    return list(zip(edges[::2], edges[1::2]))
