"""Measures of a detector on plain arrays, with no point adjustment.

`truth` and `alarm` are booleans for each row, true where abnormal; a higher `score` is worse. An event is an unbroken
run of abnormal rows. A measure that the labels leave undefined, such as recall with no abnormal row, is NaN.
"""

import math
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array, spans

FALSE_EVENT_ROWS = 100  # normal time in alarm counts again after this many rows, so staying in alarm never wins


class Confusion(NamedTuple):
    """Counts of rows. Abnormal is positive."""

    tp: int
    fp: int
    fn: int
    tn: int

    @classmethod
    def of(cls, truth: Array, alarm: Array) -> Confusion:
        tn, fp, fn, tp = np.bincount(2 * truth + alarm, minlength=4).tolist()
        return cls(tp, fp, fn, tn)

    @property
    def precision(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    @property
    def recall(self) -> float:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def false_alarm_rate(self) -> float:
        return ratio(self.fp, self.fp + self.tn)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def edges(flags: Array) -> tuple[Array, Array]:
    """The first row of each run of true flags, and one past its last."""
    firsts, stops = np.array(spans(flags), np.int64).reshape(-1, 2).T
    return firsts, stops


def count_within(flags: Array, firsts: Array, stops: Array) -> Array:
    """How many flags are true in each range of rows."""
    rows = np.flatnonzero(flags)
    return np.searchsorted(rows, stops) - np.searchsorted(rows, firsts)


def delays(truth: Array, alarm: Array) -> Array:
    """For each event, the rows from its start to the first alarm inside it; NaN if it was missed."""
    firsts, stops = edges(truth)
    alarms = np.append(np.flatnonzero(alarm), len(alarm))
    next_alarm = alarms[np.searchsorted(alarms, firsts)]
    return np.where(next_alarm < stops, next_alarm - firsts, np.nan)


def false_events(truth: Array, alarm: Array) -> int:
    """One for each started 100 normal rows of each alarm. An alarm that catches an event is forgiven the first."""
    firsts, stops = edges(alarm)
    abnormal = count_within(truth, firsts, stops)
    started = -((abnormal - (stops - firsts)) // FALSE_EVENT_ROWS)
    return int(np.maximum(started - (abnormal > 0), 0).sum())


def batadal_score(truth: Array, alarm: Array, counts: Confusion | None = None) -> float:
    """The mean of timeliness and balanced accuracy (Taormina et al. 2018)."""
    firsts, stops = edges(truth)
    lateness = np.nan_to_num(delays(truth, alarm) / (stops - firsts), nan=1.0)
    counts = counts or Confusion.of(truth, alarm)
    return (1 - ratio(float(lateness.sum()), len(lateness)) + (counts.recall + 1 - counts.false_alarm_rate) / 2) / 2


def ranked(score: Array) -> Array:
    """Scores fit for sorting: a row that could not be judged ranks with the lowest."""
    return np.where(np.isnan(score), -np.inf, score)


def average_precision(truth: Array, score: Array) -> float:
    """The mean, over abnormal rows, of the precision of a limit set at that row's score."""
    score = ranked(score)
    every, abnormal = np.sort(score), np.sort(score[truth])
    hits = len(abnormal) - np.searchsorted(abnormal, abnormal)
    alarms = len(every) - np.searchsorted(every, abnormal)
    return ratio(float((hits / alarms).sum()), len(abnormal))
