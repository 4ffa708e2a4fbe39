"""What the buses draw: a daily or recorded profile, scheduled steps and ramps, and what no forecast knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from offnominal.arrays import Array
from offnominal.data.reading import read_table
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError
from offnominal.plants.grid.dynamics import CYCLE
from offnominal.words import DAY, SECOND, duration

_WANDER, _WANDER_SECONDS = 0.0025, 300.0  # the forecast's error in each area
_LARGEST_CHANGE = 0.025  # of a scheduled step or ramp
_LARGEST_SURPRISE = 0.004  # of a step that is not in the forecast


@dataclass(frozen=True)
class Profile:
    """Each zone's load over its mean. Loaded buses take the zones in turn."""

    start: datetime
    seconds: Array  # (points,) since the start
    levels: Array  # (points, zones)
    period: float | None = None  # seconds after which it repeats

    def at(self, seconds: Array) -> Array:
        if not self.period and seconds[-1] > self.seconds[-1]:
            has, needs = duration(self.seconds[-1] * SECOND), duration(seconds[-1] * SECOND)
            raise InputError(f"The load file covers {has}, and the simulation needs {needs}. Give a longer one.")
        return np.stack([np.interp(seconds, self.seconds, zone, period=self.period) for zone in self.levels.T], axis=1)


def daily_profile() -> Profile:
    """Three zones with a morning and an evening peak, an hour apart."""
    seconds = np.arange(0, DAY / SECOND, 300.0)
    phase = 2 * np.pi * (seconds[:, None] / 3600 + [-1, 0, 1]) / 24
    return Profile(
        datetime(2024, 1, 1), seconds, 1 - 0.12 * np.cos(phase - 0.8) - 0.05 * np.cos(2 * phase - 1.2), 86400
    )


def read_profile(paths: Sequence[Path], options: ReadOptions | None = None) -> Profile:
    """Recorded load, one tag for each zone. Gaps and readings of 0 or less are bridged."""
    table = read_table(list(paths), options)
    frame = table.frame()
    seconds = (frame["time"] - frame["time"][0]).dt.total_microseconds().to_numpy() / SECOND
    zones = [column.to_numpy() for column in frame.select(pl.col(pl.Float64))]
    levels = [np.interp(seconds, seconds[zone > 0], zone[zone > 0]) for zone in zones if (zone > 0).any()]
    if not levels:
        raise InputError(f"{table.name} has no column of loads. Give a time and one positive load for each zone.")
    start = frame["time"].dt.convert_time_zone(table.zone)[0] if table.zone else frame["time"][0]
    return Profile(start, seconds, (levels / np.mean(levels, axis=1, keepdims=True)).T)


def scheduled_changes(cycles: int, random: np.random.Generator) -> Array:
    """(cycles, areas): every 40 minutes or so an area's load steps, or ramps over 5 minutes, to a new level."""
    return np.stack([_levels(cycles, 600, _LARGEST_CHANGE, (1, 1, 75), random) for _ in range(3)], axis=1)


def surprises(cycles: int, random: np.random.Generator) -> Array:
    """(cycles, areas): an Ornstein-Uhlenbeck wander, and small steps."""
    keep = np.exp(-CYCLE / _WANDER_SECONDS)
    wander = lfilter([_WANDER * np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=(cycles, 3)), axis=0)
    return wander + np.stack([_levels(cycles, 450, _LARGEST_SURPRISE, (1,), random) for _ in range(3)], axis=1)


def outages(cycles: int, random: np.random.Generator) -> Array:
    """(cycles,) 0, or 1 to 3 for the trippable branch that is out. They take turns, 10 to 30 minutes in every 90."""
    out = np.zeros(cycles, np.int64)
    for turn, slot in enumerate(range(0, cycles, 1350)):
        first = slot + random.integers(100, 800)
        out[first : first + random.integers(150, 450)] = turn % 3 + 1
    return out


def _levels(cycles: int, spacing: int, largest: float, lengths: Sequence[int], random: np.random.Generator) -> Array:
    changes = cycles // spacing + 1
    firsts = spacing * np.arange(changes) + random.integers(1, spacing * 3 // 4, changes)
    corners = np.stack([firsts, firsts + random.choice(lengths, changes)], axis=1).ravel()
    levels = np.repeat(random.uniform(-largest / 2, largest / 2, changes + 1), 2)[1:-1]
    return np.interp(np.arange(cycles), corners, levels)
