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


def best_seconds(*jobs, budget=20.0, most=15):
    """Each job's quickest run, after one that warms the caches. They take turns, so a slow spell falls on all."""
    for job in jobs:
        job()
    rounds = []
    while len(rounds) < most and sum(map(sum, rounds)) < budget:
        rounds.append([seconds(job) for job in jobs])
    return [min(own) for own in zip(*rounds)]


def spelled(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"
