"""From raw evidence on held-out normal rows to the limit at which the score is 1."""

import math
import re
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array, spans
from offnominal.errors import InputError
from offnominal.words import parse_duration

ROWS_PER_FALSE_EVENT = 100  # normal time in alarm counts once for each started stretch of this many rows
_FLICKER_ROWS = 8  # for a budget, crossings of the limit this close together are one false event
_QUANTILE, _MARGIN, _SHORT = 0.99, 1.55, 13.0


class Budget(NamedTuple):
    events: float
    period: int  # microseconds

    @classmethod
    def parse(cls, text: str) -> Budget:
        match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*(?:/|per )(.+)", str(text))
        if not match or float(match[1]) == 0 or not (period := parse_duration(match[2])):
            raise InputError(f'"{text}" is not a false-alarm budget. Write a rate above zero, such as 1/week or 2/day.')
        return cls(float(match[1]), period)

    def per_row(self, step: int) -> float:
        return self.events * step / self.period


def false_events(alarm: Array) -> int:
    """What alarms on normal rows count as, in budgets and costs."""
    return _counted(spans(alarm))


def choose_limit(raw: Array, floor: float, per_row: float | None = None) -> float:
    """The raw evidence at which to alarm: a margin above the held-out rows, or what a budget of false events allows."""
    raw = raw[~np.isnan(raw)]
    margin = _MARGIN * (1 + _SHORT / math.sqrt(max(len(raw), 1)))
    default = margin**2 * max(float(np.quantile(raw, _QUANTILE)) if len(raw) else 0.0, floor)
    if per_row is None or not len(raw):
        return default
    allowed = per_row * len(raw)
    if allowed < 1:
        return max(default, margin * float(raw.max()))
    high = max(float(raw.max()), floor / 100)
    low = min(high, floor) * 1e-9
    for _ in range(30):
        middle = math.sqrt(low * high)
        counted = _counted(_joined(spans(raw > middle), _FLICKER_ROWS))
        low, high = (middle, high) if counted > allowed else (low, middle)
    return high


def vouched_rows(score: Array) -> float:
    """Held-out scores show, with about 95% confidence, at most one false event in this many rows."""
    seen = false_events(score > 1) + 1
    return np.count_nonzero(~np.isnan(score)) / (seen + 2 * math.sqrt(seen))


def abnormal_spans(score: Array) -> list[tuple[int, int]]:
    """The rows of training that would have alarmed, with near ones joined."""
    return _joined(spans(score > 1), ROWS_PER_FALSE_EVENT // 4)


def _counted(alarms: list[tuple[int, int]]) -> int:
    return sum(math.ceil((stop - first) / ROWS_PER_FALSE_EVENT) for first, stop in alarms)


def _joined(alarms: list[tuple[int, int]], within: int) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, stop in alarms:
        if joined and first - joined[-1][1] < within:
            first = joined.pop()[0]
        joined.append((first, stop))
    return joined
