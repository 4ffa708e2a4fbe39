"""The threshold table (Kim and Euom, Table V): each event against each limit, with the false alarms under it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.evaluate.entries import Entry
from offnominal.evaluate.measures import edges, false_events, ranked
from offnominal.words import number

WARNING = (
    "A limit chosen from this table is tuned to these labels, and will look better here than it is. "
    "Confirm it on other events."
)


@dataclass(frozen=True)
class ThresholdTable:
    of: str
    unit: str
    limits: list[float]
    caught: list[list[bool]]  # for each event, at each limit
    false_rows: list[int]
    false_events: list[int]


def threshold_table(
    of: str, unit: str, entry: Entry, limits: Sequence[float], alarms: Sequence[Array]
) -> ThresholdTable:
    """`alarms` has the rows that are past each limit."""
    return ThresholdTable(
        of,
        unit,
        [float(limit) for limit in limits],
        np.array([~np.isnan(entry.delays(alarm)) for alarm in alarms]).T.tolist(),
        [int((alarm & ~entry.truth).sum()) for alarm in alarms],
        [false_events(entry.truth, alarm) for alarm in alarms],
    )


def score_limits(truth: Array, score: Array, threshold: float) -> list[float]:
    """The limit in use, among some that span the highest normal scores and the events' peaks."""
    peaks = np.maximum.reduceat(np.where(truth, ranked(score), -np.inf), edges(truth)[0]) if truth.any() else score[:0]
    found = [
        limit
        for values, shares in [(score[~truth], [0.9, 0.99, 0.999]), (peaks, [0.1, 0.4, 0.7])]
        if np.isfinite(values).any()
        for limit in np.quantile(values[np.isfinite(values)], shares).tolist()
    ]
    reach = float(np.median(np.abs(np.array(found or [0.0]) - threshold)))
    return sorted({threshold, *(float(number(limit, reach)) for limit in found if abs(limit - threshold) > reach / 10)})


def round_limits(truth: Array, residual: Array) -> list[float]:
    """One to five times a round step, near the residual that 1 normal row in 20 exceeds."""
    usual = residual[~truth & (residual > 0)]
    size = float(np.quantile(usual, 0.95)) if len(usual) else 1.0
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(size))
    step = steps[np.abs(np.log(steps / size)).argmin()]
    return [float(f"{step * multiple:.6g}") for multiple in range(1, 6)]
