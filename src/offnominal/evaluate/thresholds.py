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
    peaks, normal = peaks[np.isfinite(peaks)], score[~truth & np.isfinite(score)]
    found = [
        limit
        for values, shares in [(normal, [0.5, 0.9, 0.99, 0.999]), (peaks, [0.1, 0.4, 0.7])]
        if len(values)
        for limit in np.quantile(values, shares).tolist()
        if limit <= max(threshold, peaks.max(initial=-np.inf))
    ]
    past = [0.0]
    for each in sorted((limit - threshold for limit in found), key=abs):
        if all(abs(each - other) > abs(each) / 4 for other in past):
            past.append(each)
    return sorted({threshold, *(float(number(threshold + each, abs(each))) for each in past[1:])})


def round_limits(truth: Array, residual: Array) -> list[float]:
    """One to five times a round step, near the residual that 1 normal row in 20 exceeds."""
    usual = residual[~truth & (residual > 0)]
    size = float(np.quantile(usual, 0.95)) if len(usual) else 1.0
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(size))
    step = steps[np.abs(np.log(steps / size)).argmin()]
    return [float(f"{step * multiple:.6g}") for multiple in range(1, 6)]
