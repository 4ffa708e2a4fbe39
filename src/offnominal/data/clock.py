"""Between microseconds since 1970 and the time that the plant's people use."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.table import Run
from offnominal.errors import InputError
from offnominal.words import SECOND

_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_QUARTER_HOUR = 900 * SECOND  # clocks change only on these


@dataclass(frozen=True)
class Clock:
    zone: str | None = None  # None if times are naive
    runs: tuple[Run, ...] = ()  # where files are timed in elapsed seconds

    def stamp(self, moment: datetime) -> int:
        """Microseconds since 1970. A naive time against a zoned clock, or the reverse, is refused."""
        if (moment.tzinfo is None) != (self.zone is None):
            has = f"are in {self.zone}" if self.zone else "have no time zone"
            raise InputError(f"The model's times {has}, unlike {moment.isoformat()}. Give times as in training.")
        return (moment - (_EPOCH_UTC if self.zone else _EPOCH)) // _MICROSECOND

    def moment(self, stamp: int) -> datetime:
        since = timedelta(microseconds=int(stamp))
        return (_EPOCH_UTC + since).astimezone(ZoneInfo(self.zone)) if self.zone else _EPOCH + since

    def series(self, stamps: Array) -> pl.Series:
        """A `time` column in the plant's zone."""
        return pl.Series("time", stamps, pl.Int64).cast(pl.Datetime("us", self.zone))

    def wall(self, stamps: Array) -> Array:
        """What the plant's wall clock showed, as microseconds since 1970: the source of local hour and weekday."""
        if self.zone is None:
            return stamps
        if len(stamps) == 1:  # a live row cannot afford a polars call
            return stamps + _offset(self.zone, int(stamps[0]) // _QUARTER_HOUR)
        return np.array(self.series(stamps).dt.replace_time_zone(None).to_physical())

    def run(self, moment: datetime) -> tuple[str, float]:
        """The run that a moment lies in, and the seconds into it."""
        stamp = self.stamp(moment)
        run = self.runs[max(bisect_right(self.runs, stamp, key=lambda run: run.origin) - 1, 0)]
        return run.name, (stamp - run.origin) / SECOND

    def text(self, moment: datetime) -> str:
        """A moment as the plant's people would say it."""
        if self.runs:
            return "{} at {:.10g} s".format(*self.run(moment))
        return moment.replace(tzinfo=None).isoformat(" ", "milliseconds" if moment.microsecond else "seconds")


@lru_cache(maxsize=64)
def _offset(zone: str, quarter_hour: int) -> int:
    return (Clock(zone).moment(quarter_hour * _QUARTER_HOUR).utcoffset() or timedelta()) // _MICROSECOND
