"""What each column holds, and which of them make up the time."""

import re
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from offnominal.data.reading import stamps, vocabulary
from offnominal.data.reading.blocks import Header
from offnominal.data.reading.times import COUNTS, count_of, durations, is_zone
from offnominal.data.reading.values import as_text, read_values
from offnominal.errors import InputError, nearest
from offnominal.words import DAY

Holds = Literal["stamps", "dates", "clocks", "numbers", "words", "nothing"]
_DOTTED_CLOCK = r"^([01]?[0-9]|2[0-3])\.[0-5][0-9]\.[0-5][0-9]$"  # 08.05.10, which would be a date on its own


@dataclass(frozen=True, eq=False)
class Column:
    """A column, as its name and first cells show it."""

    at: int
    name: str
    key: str
    holds: Holds

    def of(self, cells: pl.DataFrame) -> pl.Series:
        return cells.get_column(str(self.at))


@dataclass(frozen=True, eq=False)
class TimeSource:
    """The columns that make up one time."""

    columns: tuple[Column, ...]
    template: str = ""  # joins them into a stamp
    count: tuple[str, float] | None = None  # if they are numbers
    time_format: str | None = None
    zone: Column | str | None = None  # where the stamps themselves do not give it

    @property
    def main(self) -> Column:
        return self.columns[0]

    def of(self, cells: pl.DataFrame, header: Header) -> pl.Series:
        column = self.main.of(cells)
        if self.count:
            whole = column.cast(pl.Int64, strict=False) if self.count[1] < 1 else column  # a float drops nanoseconds
            exact = whole.dtype.is_integer() and whole.null_count() == column.null_count()
            number = whole if exact else read_values(column, None, header.decimal, ";").number.fill_nan(None)
            for part in self.columns[1:2]:  # a spreadsheet's time of day
                clock = durations(as_text(part.of(cells))) / DAY
                fraction = read_values(part.of(cells), None, header.decimal, ";").number
                number += clock.fill_null(fraction.set(~fraction.is_between(0, 1).fill_null(False), None))
            return number
        if not self.template:
            return column if column.dtype.is_temporal() and column.dtype != pl.Time else as_text(column)
        parts = [as_text(part.of(cells)) for part in self.columns]
        for place, part in enumerate(self.columns):
            if part.holds == "dates":
                parts[place] = parts[place].str.replace(r"[ T]00:00(:00(\.0+)?)?$", "").forward_fill()
            elif part.holds == "numbers" and "%H%M" in (self.time_format or ""):
                parts[place] = parts[place].str.zfill(6 if "%M%S" in (self.time_format or "") else 4)
            elif vocabulary.MILLISECONDS.fullmatch(part.key):
                parts[place] = parts[place].str.zfill(3)
        return pl.select(pl.format(self.template, *(pl.lit(part) for part in parts))).to_series()

    def zones(self, cells: pl.DataFrame) -> pl.Series | None:
        if isinstance(self.zone, Column):
            return as_text(self.zone.of(cells))
        return pl.repeat(self.zone, cells.height, eager=True) if self.zone else None

    def joined(self, joint: str, *more: Column) -> TimeSource:
        return replace(self, columns=self.columns + more, template=(self.template or "{}") + joint)


def describe(header: Header, cells: pl.DataFrame) -> list[Column]:
    columns = [
        Column(at, name, vocabulary.key(name), _holds(cells.to_series(at))) for at, name in enumerate(header.names)
    ]
    for before, column in zip(columns, columns[1:]):
        if before.holds == column.holds == "dates" and as_text(column.of(cells)).str.contains(_DOTTED_CLOCK).all():
            columns[column.at] = replace(column, holds="clocks")
    return columns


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
    if len(timed) < max(len(digits), 1):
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
    given = formats[0] if formats[0] not in COUNTS else None
    sources = [TimeSource((column,), time_format=given) for column in columns if column.holds in ("stamps", "dates")]
    free = [column for column in columns if column.holds not in ("stamps", "dates")]
    parts = [_take(free[:], part, "numbers") for part in vocabulary.PARTS]
    if not sources and all(parts):
        sources = [TimeSource(tuple(filter(None, parts)), "{}-{}-{}")]
    sources = [_completed(source, free, cells, header, chosen) for source in sources]
    if chosen and chosen in free and chosen not in parts:
        named = [chosen]
    elif any(_is_plain(source) for source in sources):
        named = []
    else:
        named = [column for column in free if _may_be_time(column, cells)]
        named = named or [column for column in columns[:1] if not sources and (column.holds == "clocks" or formats[0])]
    for column in named:
        source = _other(column, cells, header, formats)
        if column in free and (column is chosen or not sources or not _is_dated(sources[0]) or _is_dated(source)):
            free.remove(column)
            day = column.holds == "numbers" and (not source.count or source.count[0] == "serial")
            whole = (
                day
                and column.of(cells).dtype != pl.Duration
                and as_text(column.of(cells).head(1000)).str.contains("^[0-9]{5,8}$").all()
            )
            sources.append(_completed(source, free, cells, header, chosen) if whole else source)
    return sorted((_zoned(source, free, cells) for source in sources), key=lambda source: source.main.at)


def _take(free: list[Column], pattern: re.Pattern[str], holds: Holds) -> Column | None:
    found = next((column for column in free if column.holds == holds and pattern.fullmatch(column.key)), None)
    return free.pop(free.index(found)) if found else None


def _is_plain(source: TimeSource) -> bool:
    whole = source.main.holds == "stamps" or len(source.columns) > 1
    return whole and bool(source.template or vocabulary.HAS_TIME.fullmatch(source.main.key))


def _is_dated(source: TimeSource) -> bool:
    return source.count[0] != "elapsed" if source.count else source.main.holds != "clocks"


def _may_be_time(column: Column, cells: pl.DataFrame) -> bool:
    if not (column.key and vocabulary.HAS_TIME.fullmatch(column.key)) or (column.holds == "nothing" and cells.height):
        return False
    named = vocabulary.TIME.fullmatch(column.key)
    if column.holds != "numbers" or (named and re.match("time|date|zeit|epoch|unix|elapsed|ts", column.key)):
        return bool(named)
    # T is a temperature and "run time" a tag, unless they only ever rise.
    numbers = read_values(column.of(cells).head(1000)).number.fill_nan(None).drop_nulls()
    ordered = numbers.is_sorted()
    epoch = count_of(numbers, column.name, None)[0] == "epoch"
    return bool(named and (ordered or epoch)) or (ordered and epoch and bool(re.search("time|stamp", column.key)))


def _completed(
    source: TimeSource, free: list[Column], cells: pl.DataFrame, header: Header, chosen: Column | None
) -> TimeSource:
    """A date with the time of day that other columns hold. They are taken out of `free`."""
    main = source.main
    if main.holds != "stamps":
        if clocks := [column for column in free if column.holds == "clocks"]:
            clock = min(clocks, key=lambda other: (other is not chosen, abs(other.at - main.at - 0.1)))
            if clock is chosen or vocabulary.HAS_TIME.fullmatch(clock.key) or abs(clock.at - main.at) == 1:
                source = source.joined(" {}", free.pop(free.index(clock)))
        elif source.of(cells.head(1000), header).n_unique() < max(min(cells.height, 1000), 2):
            for part, joint in zip(vocabulary.CLOCK_PARTS, " ::"):
                if not (found := _take(free, part, "numbers")):
                    break
                source = source.joined(joint + "{}", found)
    if found := _take(free[:], vocabulary.MILLISECONDS, "numbers"):
        example = source.of(cells.head(50), header).cast(pl.String)
        if example.str.contains(":[0-9]{2}:[0-9]{2}$").all() and abs(found.at - source.columns[-1].at) == 1:
            source = source.joined(".{}", free.pop(free.index(found)))
    return source


def _zoned(source: TimeSource, free: list[Column], cells: pl.DataFrame) -> TimeSource:
    """The zone may stand in a column of its own, or in the name of the time column."""
    for column in free:
        if vocabulary.ZONE.fullmatch(column.key):
            labels = as_text(column.of(cells).drop_nulls().head(5)).drop_nulls()
            if column.key != "zone" or (column.holds == "words" and all(map(is_zone, labels))):  # a plant has zones too
                return replace(source, zone=column)
    names = " ".join(column.name for column in source.columns)
    named = re.search(r"(?i:(?<![a-z])(UTC|GMT)( ?[-+][0-9:]+)?(?![a-z]))|(?<=[a-z])(UTC|Utc)$", names)
    return replace(source, zone=named[0].upper()) if named else source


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
