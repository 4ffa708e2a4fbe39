"""Simulated sensor faults, put into one tag's healthy readings."""

from typing import Literal, get_args

import numpy as np

from offnominal.arrays import Array
from offnominal.errors import InputError
from offnominal.words import listing

Fault = Literal["bias", "drift", "noise", "freeze", "replay", "flip"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
SIZED: tuple[Fault, ...] = ("bias", "drift", "noise")


def inject(readings: Array, fault: Fault, first: int, stop: int, size: float = 0.0, seed: int = 0) -> Array:
    """A copy of one tag's readings with a fault in the rows from `first` up to `stop`. Missing readings stay missing.

    `size` is in the tag's units: the offset of a bias, the offset that a drift ends at, or the deviation of added
    noise. A freeze holds the last reading. A replay repeats the rows just before. A flip moves each reading on to the
    tag's next state, so on and off swap.
    """
    faulty = np.array(readings, float)
    window = faulty[first:stop]
    missing = np.isnan(window)
    earlier = faulty[:first][~np.isnan(faulty[:first])]
    if fault in ("freeze", "replay") and not len(earlier):
        raise InputError(f"A {fault} needs a reading before it. Start it later than row {first}.")
    match fault:
        case "bias":
            window += size
        case "drift":
            window += size * np.arange(1, len(window) + 1) / len(window)
        case "noise":
            window += size * np.random.default_rng(seed).standard_normal(len(window))
        case "freeze":
            window[:] = earlier[-1]
        case "replay":
            window[:] = np.resize(earlier[-len(window) :], len(window))
        case "flip":
            states = np.unique(faulty[~np.isnan(faulty)])
            states = states if len(states) > 1 else np.union1d(states, [0.0, 1.0])
            window[:] = states[np.searchsorted(states, window, "right") % len(states)]
        case _:
            raise InputError(f'No fault is called "{fault}". There are {listing(FAULTS, 9)}.')
    window[missing] = np.nan
    return faulty


def noise_deviation(readings: Array) -> float:
    """The deviation of a tag's row-to-row noise, were it white: a natural unit for the size of a fault."""
    steps = np.diff(readings[~np.isnan(readings)])
    return float(np.sqrt(np.mean(steps**2) / 2)) if len(steps) else 0.0
