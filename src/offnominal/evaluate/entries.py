"""One detector's verdicts beside the truth, and all the figures that follow from them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.errors import InputError
from offnominal.evaluate.measures import Confusion, average_precision, batadal_score, delays, edges, false_events, ratio
from offnominal.evaluate.ranges import VUS_WINDOW, etapr, vus_pr
from offnominal.words import DAY, SECOND

_WIDEST_WINDOW = 10_000
_OF_TIME = ("events", "caught", "delay_rows", "delay_seconds", "false_events", "false_events_per_day")
_OF_RANGES = ("etap", "etar", "vus_pr", "batadal")


@dataclass(frozen=True)
class Entry:
    name: str
    truth: Array
    alarm: Array
    margin: Array  # the score's distance past the threshold, towards abnormal; NaN where there is no score
    step: float | None = None  # microseconds between rows, if known
    by_key: bool = False  # its rows are keys, which have no order
    breaks: Array = field(default_factory=lambda: np.empty(0, int))  # rows that begin an event straight after another

    def apart(self, values: Array, filler: float = 0) -> Array:
        """A value for each row, and a quiet one at each break, so that measures of ranges see separate events."""
        return np.insert(values, self.breaks, filler)

    def firsts(self) -> Array:
        """The first row of each event."""
        return np.union1d(edges(self.truth)[0], self.breaks)

    def delays(self, alarm: Array) -> Array:
        return delays(self.apart(self.truth), self.apart(alarm))

    def always_in_alarm(self) -> Entry:
        rows = len(self.truth)
        return replace(self, name="always in alarm", alarm=np.ones(rows, bool), margin=np.ones(rows))

    def figures(self, vus_window: int = VUS_WINDOW) -> dict[str, Any]:
        """None stands for a figure that these labels leave undefined."""
        if not 0 <= vus_window <= _WIDEST_WINDOW:
            raise InputError(f"--vus-window (vus_window=) must be from 0 to {_WIDEST_WINDOW:,} rows.")
        counts = Confusion.of(self.truth, self.alarm)
        figures: dict[str, Any] = counts._asdict()
        figures |= {name: getattr(counts, name) for name in ("precision", "recall", "f1", "false_alarm_rate")}
        figures |= {"ap": average_precision(self.truth, self.margin), "unjudged": int(np.isnan(self.margin).sum())}
        figures |= dict.fromkeys(_OF_TIME + _OF_RANGES)
        if not self.by_key:
            truth, alarm = self.apart(self.truth), self.apart(self.alarm)
            late, step = delays(truth, alarm), self.step or np.nan
            caught, false = late[~np.isnan(late)], false_events(self.truth, self.alarm)
            delay = float(np.median(caught)) if len(caught) else np.nan
            per_day = ratio(false * DAY, (counts.fp + counts.tn) * step)
            figures |= zip(_OF_TIME, (len(late), len(caught), delay, delay * step / SECOND, false, per_day))
            volume = vus_pr(truth, self.apart(self.margin, np.nan), vus_window)
            figures |= zip(_OF_RANGES, (*etapr(truth, alarm), volume, batadal_score(truth, alarm, counts)))
        return {name: None if value != value else value for name, value in figures.items()}
