"""What each column holds, and which of them make up the time."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from offnominal.data.reading import stamps, vocabulary
from offnominal.data.reading.blocks import Header
from offnominal.data.reading.times import COUNTS, count_of, is_zone
from offnominal.data.reading.values import as_text, read_values
from offnominal.errors import InputError, nearest

Holds = Literal["stamps", "dates", "clocks", "numbers", "words", "nothing"]


@dataclass(frozen=True)
class Column:
    """A column, as its name and first cells show it."""

    at: int
    name: str
    key: str
    holds: Holds

    def of(self, cells: pl.DataFrame) -> pl.Series:
        return cells.get_column(str(self.at))


@dataclass(frozen=True)
class TimeSource:
    """The columns that make up one time."""

    columns: tuple[Column, ...]
    template: str = ""  # joins them into a stamp
    count: tuple[str, float] | None = None  # if they are numbers
    time_format: str | None = None

    @property
    def main(self) -> Column:
        return self.columns[0]

    def of(self, cells: pl.DataFrame, header: Header) -> pl.Series:
        column = self.main.of(cells)
        if self.count:
            whole = column.cast(pl.Int64, strict=False) if self.count[1] < 1 else column  # a float drops nanoseconds
            exact = whole.dtype.is_integer() and whole.null_count() == column.null_count()
            return whole if exact else read_values(column, None, header.decimal, ";").number.fill_nan(None)
        if not self.template:
            return column if column.dtype.is_temporal() and column.dtype != pl.Time else as_text(column)
        parts = [as_text(part.of(cells)) for part in self.columns]
        for place, part in enumerate(self.columns):
            if part.holds == "dates":
                parts[place] = parts[place].str.replace(r"[ T]00:00(:00(\.0+)?)?$", "")
            elif vocabulary.MILLISECONDS.fullmatch(part.key):
                parts[place] = parts[place].str.zfill(3)
        return pl.select(pl.format(self.template, *(pl.lit(part) for part in parts))).to_series()

    def joined(self, joint: str, *more: Column) -> "TimeSource":
        return replace(self, columns=self.columns + more, template=(self.template or "{}") + joint)


def describe(header: Header, cells: pl.DataFrame) -> list[Column]:
    return [Column(at, name, vocabulary.key(name), _holds(cells.to_series(at))) for at, name in enumerate(header.names)]


def _holds(column: pl.Series) -> Holds:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "nothing"
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration):
        return "numbers" if column.count() else "nothing"
    if column.dtype == pl.Datetime and (getattr(column.dtype, "time_zone", None) or not column.count()):
        return "stamps"
    cells = column.drop_nulls() if column.has_nulls() else column
    texts = [text.strip() for text in cells.gather_every(len(cells) // 24 + 1).cast(pl.String) if text.strip()]
    timed = [text for text in texts if stamps.is_stamp(text)]
    digits = [text for text in texts if text not in timed and vocabulary.NUMBER.fullmatch(text)]
    if not texts or 2 * max(len(timed), len(digits)) < sum(any(map(str.isdigit, text)) for text in texts):
        return "words" if texts else "nothing"
    if len(timed) <= len(digits):
        return "numbers" if 3 * len(digits) >= len(texts) else "words"
    if 3 * len(timed) < len(texts):
        return "words"
    dates = [found for text in timed if (found := stamps.match(text))]
    if not dates:
        return "clocks"
    return "stamps" if any(int(part or 0) for found in dates for part in found.group("H", "M", "S")) else "dates"


def time_sources(
    columns: list[Column], cells: pl.DataFrame, header: Header, chosen: Column | None, formats: tuple[str | None, ...]
) -> list[TimeSource]:
    """Every time in a row, in the file's order. `formats` are the user's and the model's."""
    free = list(columns)

    def take(pattern: re.Pattern[str], *holds: Holds) -> Column | None:
        found = next((column for column in free if pattern.fullmatch(column.key) and column.holds in holds), None)
        return free.pop(free.index(found)) if found else None

    sources = []
    for column in [column for column in columns if column.holds in ("stamps", "dates")]:
        source = TimeSource((column,), time_format=formats[0] if formats[0] not in COUNTS else None)
        clocks = [other for other in free if other.holds == "clocks"] if column.holds == "dates" else []
        if clocks:
            clock = min(clocks, key=lambda other: (other != chosen, abs(other.at - column.at - 0.1)))
            source = source.joined(" {}", free.pop(free.index(clock)))
        sources.append(source)
    if not sources and all(any(part.fullmatch(column.key) for column in free) for part in vocabulary.PARTS):
        parts = [found for part in vocabulary.PARTS if (found := take(part, "numbers"))]
        sources += [TimeSource(tuple(parts), "{}-{}-{}")] * (len(parts) == 3)
        if sources and (timed := take(vocabulary.TIME, "clocks")):
            sources[0] = sources[0].joined(" {}", timed)
    taken = [column for source in sources for column in source.columns]
    named = [column for column in free if vocabulary.TIME.fullmatch(column.key) and column not in taken]
    if chosen and chosen not in taken:
        sources.append(_other(chosen, cells, header, formats))
    elif not sources:
        named = [column for column in named if column.holds != "nothing" or not cells.height]
        # T is a temperature more often than a time, unless it only ever rises.
        named = [column for column in named if column.key != "t" or _rises(column.of(cells))]
        named = named or [column for column in columns[:1] if column.holds == "clocks" or formats[0]]
        sources = [_other(column, cells, header, formats) for column in named]
        dates = [source for source in sources if not source.count and source.time_format is None]
        if (
            len(sources) == 2
            and len(dates) == 2
            and (dates[0].main.holds, dates[1].main.holds) == ("numbers", "clocks")
        ):
            sources = [dates[0].joined(" {}", dates[1].main)]
    for place, source in enumerate(sources):
        dtype = source.main.of(cells).dtype
        if source.count or dtype == pl.Duration or getattr(dtype, "time_zone", None):
            continue
        if source.columns[-1].holds == "dates" or source.template == "{}-{}-{}":
            for part, joint in zip(vocabulary.CLOCK_PARTS, " ::"):
                if not (found := take(part, "numbers")):
                    break
                source = source.joined(joint + "{}", found)
        example = source.of(cells.head(50), header).cast(pl.String).drop_nulls()
        whole_seconds = example.str.contains(":[0-9]{2}:[0-9]{2}$").all()
        if whole_seconds and (found := take(vocabulary.MILLISECONDS, "numbers")) and "[" not in found.name:
            source = source.joined(".{}", found)
        if not any(found and found["z"] for found in map(stamps.match, example.head(5))) and not source.time_format:
            source = _zoned(source, [column for column in free if vocabulary.ZONE.fullmatch(column.key)], cells)
        sources[place] = source
    return sources


def _zoned(source: TimeSource, candidates: list[Column], cells: pl.DataFrame) -> TimeSource:
    """The zone may stand in a column of its own, or in the name of the time column."""
    for column in candidates:
        label = as_text(column.of(cells).drop_nulls().head(1))
        if label.len() and label[0] and (is_zone(label[0]) or (column.key != "zone" and label[0].isupper())):
            return source.joined(" {}", column)
    names = " ".join(column.name for column in source.columns)
    named = re.search(r"(?i:(?<![a-z])(UTC|GMT)( ?[-+][0-9:]+)?(?![a-z]))|(?<=[a-z])UTC$", names)
    return source.joined(" " + named[0].upper()) if named else source


def _rises(column: pl.Series) -> bool:
    steps = read_values(column).number.fill_nan(None).drop_nulls().diff().drop_nulls()
    return bool((steps >= 0).all())


def _other(column: Column, cells: pl.DataFrame, header: Header, formats: tuple[str | None, ...]) -> TimeSource:
    """A time that is named as one, but does not look like a date."""
    source = TimeSource((column,))
    if column.of(cells).dtype.is_temporal():
        return source
    texts = as_text(column.of(cells).drop_nulls().head(50)).drop_nulls()
    for time_format in formats:
        if time_format and time_format not in COUNTS and (time_format == formats[0] or stamps.fits(texts, time_format)):
            return replace(source, time_format=time_format)
    packed = [len(text) in (8, 12, 14, 17) and stamps.match(text) for text in texts]
    if column.holds != "numbers" or (all(packed) and formats[0] not in COUNTS):
        return source
    numbers = replace(source, count=("", 1)).of(cells.head(1000), header)
    unit = "".join(header.units[column.at : column.at + 1])
    said = next((said for said in formats if said in COUNTS), None)
    return replace(source, count=count_of(numbers, f"{column.name} {unit}", said))


def named_column(columns: list[Column], file: str, option: str, given: str | None, kept: str | None) -> Column | None:
    """The column that an option names. One that a model remembers need not be there."""
    found = next((column for column in columns if column.name == (given or kept)), None)
    if given and not found:
        close = nearest(given, [column.name for column in columns])
        raise InputError(f'--{option.replace("_", "-")} ({option}=): {file} has no column "{given}".{close}')
    return found
