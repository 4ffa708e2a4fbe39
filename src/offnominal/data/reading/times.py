"""A column of stamps or numbers to naive, UTC or elapsed microseconds."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

import polars as pl

from offnominal.data.reading import stamps
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError
from offnominal.words import DAY, SECOND

Kind = Literal["naive", "zoned", "elapsed"]
COUNTS = ("epoch", "serial", "elapsed")  # what a time_format may say of numbers
ZONE_OPTION = "--timezone (timezone=)"
_SERIAL_1970 = 25569
_ZONE_NAME = re.compile(r"[A-Z][A-Za-z]+/[A-Z]\S*")
_TICKS = {"ns": 0.001, "us|µs": 1, "ms|msec|millis.*": 1000, "s|secs?|seconds?": SECOND, "mins?|minutes?": 60 * SECOND}
_TICKS |= {"h|hrs?|hours?": 3600 * SECOND, "d|days?": DAY}
_ABBREVIATIONS = {  # standard time, summer time, hours ahead of UTC in winter
    "America/New_York": ("EST", "EDT", -5),
    "America/Chicago": ("CST", "CDT", -6),
    "America/Denver": ("MST", "MDT", -7),
    "America/Los_Angeles": ("PST", "PDT", -8),
    "America/Anchorage": ("AKST", "AKDT", -9),
    "Europe/London": ("", "BST", 0),
    "Europe/Lisbon": ("WET", "WEST", 0),
    "Europe/Paris": ("CET", "CEST", 1),
    "Europe/Berlin": ("MEZ", "MESZ", 1),
    "Europe/Athens": ("EET", "EEST", 2),
    "Asia/Tokyo": ("JST", "", 9),
    "Australia/Sydney": ("AEST", "AEDT", 10),
    "Pacific/Auckland": ("NZST", "NZDT", 12),
}


class Times(NamedTuple):
    stamps: pl.Series  # Int64 microseconds, null where unreadable
    kind: Kind
    how: str  # for `inspect`
    zone: str | None = None  # as the times themselves suggest
    in_fold: bool = False  # the last row lies in the hour that autumn repeats
    notice: str = ""


def check_options(options: ReadOptions) -> None:
    if options.timezone is not None:
        _check_zone(options.timezone)
    if options.time_format not in (None, *COUNTS) and not re.search("%-?[YydmHFDs]", options.time_format or ""):
        raise stamps.no_format(options.time_format)


@lru_cache(maxsize=16)
def _check_zone(name: str) -> None:
    try:
        ZoneInfo(name)
        pl.Series([0], dtype=pl.Datetime("us")).dt.replace_time_zone(name)
    except KeyError, ValueError, OSError, pl.exceptions.PolarsError:
        raise InputError(f'{ZONE_OPTION}: "{name}" is not a zone such as Europe/Berlin or UTC.') from None


def count_of(numbers: pl.Series, name: str, said: str | None) -> tuple[str, float]:
    """What a column of numbers counts, and the microseconds in one of them."""
    middle = abs(float(numbers.median() or 0))  # type: ignore[arg-type]
    words = re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    tick = next((tick for unit, tick in _TICKS.items() for word in words if re.fullmatch(unit, word)), None)
    dated = re.search("dat[eu]|stamp|serial|excel", name.lower()) or (numbers.round(4) != numbers).any()
    if said not in COUNTS:
        serial = _SERIAL_1970 < middle < 73050 and dated and tick in (None, DAY)
        epoch = any(6e8 < middle / 1000**power < 4.2e9 for power in range(4))
        epoch &= "elapsed" not in words and (middle > 4.2e9 or tick in (None, SECOND))
        said = "serial" if serial else "epoch" if epoch else "elapsed"
    if said == "epoch":
        return said, next((tick for tick in (SECOND, 1000, 1) if middle * tick < 1e10 * SECOND), 0.001)
    return said, DAY if said == "serial" else tick or SECOND


def counted(numbers: pl.Series, count: str, tick: float) -> pl.Series:
    if numbers.dtype.is_integer() and tick < 1:
        return numbers // 1000
    numbers = numbers.cast(pl.Float64)
    if count == "serial":
        # A fraction of a day is rounded when it is written, and so misses its second.
        grain = SECOND if (numbers.round(7) == numbers).all() else 1000
        micro = ((numbers - _SERIAL_1970) * (DAY / grain)).round() * grain
    else:
        micro = (numbers * tick).round()
    return micro.set(micro.abs() > 2e17, None).cast(pl.Int64, strict=False)


def durations(texts: pl.Series) -> pl.Series:
    """Hours, minutes and seconds with no date."""
    parts = texts.str.extract_groups(r"^([0-9]{1,6}):([0-9]{2})(?::([0-9]{2}))?([.,][0-9]+)?$").struct.unnest()
    first, second, third, fraction = (part.str.replace(",", ".").cast(pl.Float64) for part in parts)
    minutes = first * 60 + second
    seconds = (minutes * 60 + third).fill_null(minutes if fraction.count() else minutes * 60)  # 12:30.5 has no hours
    return counted(seconds + fraction.fill_null(0), "elapsed", SECOND)


def _placed(
    walls: pl.DataFrame,
    beside: pl.Series | None,
    how: str,
    timezone: str | None,
    place: Callable[[int], str],
    tags: pl.Series | None,
) -> Times:
    """Wall times to UTC, by the zones written beside them or else by the user's."""
    wall, zones = walls["wall"], walls["zone"] if beside is None else walls["zone"].fill_null(beside)
    if not zones.count():
        return _localised(wall, how, timezone, place, tags) if timezone else Times(wall.to_physical(), "naive", how)
    written = zones.filter(wall.is_not_null()).unique(maintain_order=True)
    result = Times(wall.to_physical(), "zoned", how)
    for label in written:
        rows = zones.eq_missing(label) & wall.is_not_null()
        hours, zone = _offset(label or "")
        own = wall.set(~rows, None) if len(written) > 1 else wall
        if label and _ZONE_NAME.fullmatch(label):
            _check_zone(label)
            times = _localised(own, how, label, place, tags)
        elif hours is not None and not (timezone and label == "CST" and timezone.startswith("Asia")):
            times = Times(own.to_physical() - round(hours * 3600) * SECOND, "zoned", how, zone)
        elif timezone:
            times = _localised(own, how, timezone, place, tags)
        else:
            problem = (
                f'the zone "{label}" is unknown or has several meanings' if label else "unlike others, this has no zone"
            )
            raise InputError(f"{place(rows.arg_max() or 0)}: {problem}. Give {ZONE_OPTION}.")
        result = times._replace(
            stamps=times.stamps.zip_with(rows, result.stamps),
            zone=times.zone or result.zone,
            in_fold=times.in_fold or result.in_fold,
        )
    return result


def is_zone(label: str) -> bool:
    return _offset(label)[0] is not None or bool(_ZONE_NAME.fullmatch(label))


def _offset(label: str) -> tuple[float | None, str | None]:
    spelled = re.fullmatch(r"(Eastern|Central|Mountain|Pacific) ([SD])\w+ Time", label)
    label = f"{spelled[1][0]}{spelled[2]}T" if spelled else label.upper()
    if found := re.fullmatch(r"Z|UTC|GMT|(?:UTC|GMT)? ?([-+]?)(0?\d|1[0-4])(?::?(00|30|45))?", label):
        return (-1 if found[1] == "-" else 1) * (int(found[2] or 0) + int(found[3] or 0) / 60), None
    for zone, (winter, summer, hours) in _ABBREVIATIONS.items():
        if label and label in (winter, summer):
            return hours + (label == summer), zone
    return None, None


def _localised(wall: pl.Series, how: str, zone: str, place: Callable[[int], str], tags: pl.Series | None) -> Times:
    early, late = (
        wall.dt.replace_time_zone(zone, ambiguous=which, non_existent="null").to_physical()
        for which in ("earliest", "latest")
    )
    if early.null_count() > wall.null_count():
        row = (early.is_null() & wall.is_not_null()).arg_max() or 0
        raise InputError(
            f"{place(row)}: {wall[row]} does not exist in {zone}, where the clocks went forward. If the logger keeps "
            f"winter time all year, give {ZONE_OPTION} as a fixed zone, such as Etc/GMT-1 for one hour ahead of UTC."
        )
    rows = (early != late).arg_true()
    if not len(rows):
        return Times(early, "zoned", how, zone)
    # Each tag passes through the repeated hour twice, and the file's order says which pass is which.
    fold = pl.DataFrame({"row": rows, "at": early[rows], "tag": tags[rows] if tags is not None else 0})
    falling = (early.drop_nulls().diff().sign().sum() or 0) < 0
    at, night = pl.col("at"), ["tag", pl.col("at") // (30 * DAY)]
    stepped_back = (at.diff() < 0).fill_null(False).cum_sum() > 0
    doubled = (pl.len() == 2 * at.n_unique()) & ~at.is_first_distinct()
    second = pl.when(stepped_back.any()).then(stepped_back).otherwise(doubled).over(night)
    fold = (fold.reverse() if falling else fold).with_columns(second=second)
    again = fold.filter("second")["row"]
    notice = (
        "" if len(again) else f"{wall[rows[0]]} came twice in {zone} but only once here, and is taken as the first."
    )
    in_fold = rows[-1] == wall.is_not_null().arg_true()[-1]
    return Times(early.scatter(again, late[again]), "zoned", how, zone, in_fold, notice)


def read_times(
    column: pl.Series,
    count: tuple[str, float] | None,
    order: str | None,
    time_format: str | None,
    timezone: str | None,
    place: Callable[[int], str],
    tags: pl.Series | None = None,
    zones: pl.Series | None = None,
) -> Times:
    """Read any time column. `count` is as from `count_of`, where the column holds numbers."""
    if isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return Times(column.dt.epoch("us"), "zoned", "zoned times", column.dtype.time_zone)
    if column.dtype == pl.Duration:
        return Times(column.dt.total_microseconds(), "elapsed", "elapsed time")
    if count and count[0] != "serial":
        kind: Kind = "zoned" if count[0] == "epoch" else "elapsed"
        how = f"{count[0]} time in steps of {count[1] / SECOND:g} s"
        return Times(counted(column, *count), kind, how)
    if count or column.dtype.is_temporal():
        wall = (counted(column, *count) if count else column).cast(pl.Datetime("us"))
        walls = pl.DataFrame({"wall": wall}).with_columns(zone=pl.lit(None, pl.String))
        return _placed(walls, zones, "spreadsheet day numbers" if count else "typed", timezone, place, tags)
    sample = column.head(1000).drop_nulls().head(20).to_list()
    found = next(filter(None, map(stamps.match, sample)), None)
    if not found and any(map(stamps.TIME_OF_DAY.fullmatch, sample)):
        elapsed = durations(column)
        if (back := elapsed.diff() < -DAY // 2).any():
            raise InputError(
                f"{place(back.arg_max() or 0)}: the time passes midnight with no date. Export the date too."
            )
        return Times(elapsed, "elapsed", "hours, minutes and seconds with no date")
    how = time_format or (stamps.format_of(found, order) if found else "")
    return _placed(stamps.wall_times(column, order, time_format), zones, how, timezone, place, tags)
