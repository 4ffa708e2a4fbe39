"""The grid that suits a set of stamps: its step, what counts as a gap, and how large it may grow."""

from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.errors import InputError
from offnominal.words import DAY, SECOND, count, duration

MOST_GRID_ROWS = 64_000_000  # two years of seconds
GAP_STEPS = 5  # regular data may miss fewer rows than this within a stretch
_ROWS_PER_STAMP = 20  # the most that a chosen step may spread irregular data out
_LOG_ROWS = 150_000
_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1, 2, 5, 10, 15, 20, 30)
_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 360, 720, 1440)
_ROUND_STEPS = np.rint(np.r_[_SECONDS, 60 * np.array(_MINUTES)] * SECOND).astype(np.int64)


class Grid(NamedTuple):
    step: int
    gap: int
    slack: int


def choose_grid(spacings: Array, fastest_tag: int, step: int | None, bridge_all: bool) -> Grid:
    """The grid for stamps this far apart, whose busiest tags report about every `fastest_tag`.

    `bridge_all` is for runs, inside which no silence is a gap.
    """
    usual = int(np.quantile(spacings, 0.5, method="lower"))
    wobble = np.abs(spacings - usual)
    steady = wobble <= usual / 4
    if fastest_tag <= 3 * usual and steady.mean() >= 0.6:
        jitter = int(np.quantile(wobble[steady], 0.9))
        rounded = _nearest_round_step(usual)
        usual = rounded if abs(rounded - usual) <= jitter else usual
        slack = min(max(usual // 20, 2 * jitter), usual * 2 // 5) if step in (None, usual) else 0
        return Grid(step or usual, GAP_STEPS * max(usual, step or 0), slack)

    longest_usual = int(np.quantile(spacings, 0.99, method="lower"))
    gap = max(10 * longest_usual, GAP_STEPS * fastest_tag, 3 * int(spacings.max()) if bridge_all else 0)
    least = spacings[spacings <= gap].mean() / _ROWS_PER_STAMP
    step = step or _nearest_round_step(max(fastest_tag, least))
    return Grid(step, max(gap, GAP_STEPS * step), 0)


def choose_log_grid(spacings: Array, step: int | None) -> Grid:
    """The grid for a log alone. Lines are judged one by one, so it is fine; silence is evidence, so gaps are long."""
    gap = max(20 * int(np.quantile(spacings, 0.999, method="lower")), DAY)
    least = max(spacings[spacings <= gap].sum() / max(_LOG_ROWS, len(spacings)), SECOND)
    step = step or int(_ROUND_STEPS[min(np.searchsorted(_ROUND_STEPS, least), len(_ROUND_STEPS) - 1)])
    return Grid(step, max(gap, GAP_STEPS * step), 0)


def _nearest_round_step(spacing: float) -> int:
    return int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / spacing)).argmin()])


def grid_rows(stamps: Array, step: int, gap: int) -> int:
    """About how many rows these stamps make."""
    spacings = np.diff(stamps)
    bridged = spacings <= gap
    return int(spacings[bridged].sum() // step + len(stamps) - bridged.sum())


def check_grid_size(rows: int, step: int, place: str) -> None:
    if rows > MOST_GRID_ROWS:
        raise InputError(
            f"{place}: a step of {duration(step)} makes {count(rows, 'row')}, over the limit of {MOST_GRID_ROWS:,}. "
            "Fit with a longer --step, or give a shorter period."
        )
