"""Measures that judge ranges of rows and not single ones: eTaPR and VUS-PR. Arguments are as in `measures`."""

import math

import numpy as np

from offnominal.arrays import Array
from offnominal.evaluate.measures import edges, ranked, ratio

VUS_WINDOW = 100


def etapr(truth: Array, alarm: Array, theta_p: float = 0.5, theta_r: float = 0.1) -> tuple[float, float]:
    """Enhanced time-aware precision and recall (Hwang et al. 2022), with no tail after an event."""
    return etapr_of_ranges(edges(truth), edges(alarm), theta_p, theta_r)


def etapr_of_ranges(
    events: tuple[Array, Array], alarms: tuple[Array, Array], theta_p: float = 0.5, theta_r: float = 0.1
) -> tuple[float, float]:
    """eTaP and eTaR for ordered ranges, given as first rows and stops.

    An alarm counts if `theta_p` of it lies in events that count, and an event if such alarms cover `theta_r` of it.
    """
    event, alarm, shared = _overlaps(events, alarms)
    event_rows, alarm_rows = events[1] - events[0], alarms[1] - alarms[0]
    while True:
        covered = np.bincount(event, shared, len(event_rows)) / event_rows
        correct = np.bincount(alarm, shared, len(alarm_rows)) / alarm_rows
        kept = (covered[event] >= theta_r) & (correct[alarm] >= theta_p)
        if kept.all():
            break
        event, alarm, shared = event[kept], alarm[kept], shared[kept]
    weights = np.sqrt(alarm_rows)
    precision = weights @ ((correct > 0) * (1 + correct) / 2) / max(weights.sum(), 1)
    return float(precision), ratio(float(((covered > 0) * (1 + covered) / 2).sum()), len(covered))


def _overlaps(events: tuple[Array, Array], alarms: tuple[Array, Array]) -> tuple[Array, Array, Array]:
    """Each event and alarm that meet, and the rows that they share."""
    first_met = np.searchsorted(alarms[1], events[0], "right")
    met = np.searchsorted(alarms[0], events[1]) - first_met
    event = np.repeat(np.arange(len(met)), met)
    alarm = np.arange(len(event)) + np.repeat(first_met - (np.cumsum(met) - met), met)
    shared = np.minimum(events[1][event], alarms[1][alarm]) - np.maximum(events[0][event], alarms[0][alarm])
    return event, alarm, shared


def vus_pr(truth: Array, score: Array, window: int = VUS_WINDOW, thresholds: int = 250) -> float:
    """Volume under the precision-recall surface (Paparrizos et al. 2022), as the authors' `vus` package computes it.

    It is the mean area over buffers of 0 to `window` rows, half on each side of an event, in which an alarm earns
    part credit. Each row is ranked once, so a buffer costs only the rows inside it.
    """
    firsts, stops = edges(truth)
    if not len(firsts):
        return math.nan
    score = ranked(score)
    rising = np.sort(score)
    limits = rising[::-1][np.linspace(0, len(score) - 1, thresholds).astype(int)]
    alarms = len(score) - np.searchsorted(rising, limits)

    def level(rows: Array) -> Array:
        """The first limit at which each row alarms."""
        return np.searchsorted(-limits, -score[rows])

    def up_to_each_limit(levels: Array, weights: Array | None = None) -> Array:
        return np.bincount(levels, weights, thresholds).cumsum()

    lengths = stops - firsts
    inside = level(np.flatnonzero(truth))
    hits = up_to_each_limit(inside)
    found_at = np.minimum.reduceat(inside, np.cumsum(lengths) - lengths)
    near, nearest, second = _buffer_rows(truth, firsts, stops, window // 2)
    near_level = level(near)

    volume = 0.0
    for width in range(window + 1):
        half = width // 2
        for ends in (firsts - half, stops - 1 + half):
            found_at = np.minimum(found_at, level(ends.clip(0, len(score) - 1)))
        apart = np.append(True, stops[:-1] - 1 + half < firsts[1:] - half)  # events whose buffers meet count as one
        found = up_to_each_limit(np.minimum.reduceat(found_at, np.flatnonzero(apart))) / apart.sum()

        reach = np.searchsorted(nearest, half, "right")
        # Credits add up and are capped at 1, which any two of them exceed.
        credit = np.where(second[:reach] <= half, 1.0, np.sqrt(1 - nearest[:reach] / max(width, 1)))
        earned = up_to_each_limit(near_level[:reach], credit)
        recall = np.minimum((hits + earned) / (len(inside) + earned / 2), 1) * found
        volume += np.diff(recall, prepend=0) @ ((hits + earned) / alarms)
    return float(volume / (window + 1))


def _buffer_rows(truth: Array, firsts: Array, stops: Array, reach: int) -> tuple[Array, Array, Array]:
    """Normal rows within reach of an event, nearest first, with their distances to the two nearest events."""
    marks = np.zeros(len(truth) + 1, np.int32)
    np.add.at(marks, np.maximum(firsts - reach, 0), 1)
    np.add.at(marks, np.minimum(stops + reach, len(truth)), -1)
    rows = np.flatnonzero((marks.cumsum()[:-1] > 0) & ~truth)
    following = np.searchsorted(firsts, rows)
    lasts, starts = np.r_[-np.inf, -np.inf, stops - 1], np.r_[firsts, np.inf, np.inf]
    around = [rows - lasts[following], rows - lasts[following + 1], starts[following] - rows]
    nearest, second = np.sort([*around, starts[following + 1] - rows], axis=0)[:2]
    order = np.argsort(nearest, kind="stable")
    return rows[order], nearest[order], second[order]
