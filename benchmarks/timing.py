"""What a module in `speed/` yields from `races()`: the same work, done by offnominal and by a peer."""

import time
from collections.abc import Callable
from typing import NamedTuple


class Race(NamedTuple):
    work: str
    ours: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], object] | None = None


def best_seconds(job, budget=3.0, most=7):
    """The quickest of a few runs, after one that warms the caches."""
    job()
    times = []
    while len(times) < most and sum(times) < budget:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)
