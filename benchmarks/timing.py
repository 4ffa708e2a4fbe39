"""What a module in `speed/` yields from `races()`: the same work, done by offnominal and by a peer."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Race(NamedTuple):
    work: str
    ours: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], object] | None = None
    once: bool = False  # it starts cold every time, so there is nothing to warm


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def best_seconds(job, budget=3.0, most=7):
    """The quickest of a few runs, after one that warms the caches."""
    job()
    times = []
    while len(times) < most and sum(times) < budget:
        times.append(seconds(job))
    return min(times)


def spelled(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"
