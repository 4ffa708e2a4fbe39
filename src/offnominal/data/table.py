"""Readings as the readers hand them on: clean and in time order, but not yet on a grid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import polars as pl

from offnominal.records import Record

BAD_STATE = ""  # a bad reading of a text tag, as NaN is of a numeric one
SWITCH = {"on": 1.0, "true": 1.0, "off": 0.0, "false": 0.0}  # words that are read as numbers


class ReadOptions(Record):
    """What a user may say about a file. A model remembers these."""

    timezone: str | None = None
    time_format: str | None = None
    time_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    sheet: str | None = None


class Run(Record):
    """A file timed in elapsed seconds. Runs lie on one made-up clock, each from a later midnight than the last."""

    name: str
    origin: int  # where its second 0 lies, in microseconds since 1970


@dataclass(frozen=True)
class Table:
    """One or more files or frames, merged.

    Every chunk has the same columns: `time`, then the tags. Time is in microseconds, naive or in UTC, and rises
    strictly through all chunks. A tag is Float64 or String. Null is no new reading; NaN or BAD_STATE is a bad one.
    """

    name: str  # for messages and titles
    chunks: Callable[[], Iterator[pl.DataFrame]]  # may be called again; a large file is read anew each time
    options: ReadOptions = field(default_factory=ReadOptions)  # as given, plus what the reading settled
    zone: str | None = None  # the plant's time zone; None if and only if the times are naive
    runs: tuple[Run, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)  # complete once the chunks have been read through
    understood: list[str] = field(default_factory=list)  # how the files were read, for `inspect`
    lines: pl.DataFrame | None = None  # log lines in time order: time as above, key (String, may be null), text

    def frame(self) -> pl.DataFrame:
        return pl.concat(self.chunks())
