"""The time, the key and the text, out of a table's columns or a log's fields."""

import re
from datetime import datetime

import polars as pl

from offnominal.data.logs.entries import LONGEST_LINE, plain
from offnominal.data.logs.layout import LogLayout, playing
from offnominal.data.logs.stamps import format_of, lacks_year, tidy, with_year
from offnominal.data.reading import parse_times
from offnominal.data.reading.values import as_text
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError, nearest
from offnominal.words import listing

_TIME_OF_DAY = r"^(\d\d?:\d\d\S*( [AP]M)?|\d{6})$"
_DAY_PART = re.compile("(?i)(date|datum)$|^(year|month|day)$")


def lines_of(
    place: str, table: pl.DataFrame, layout: LogLayout, options: ReadOptions, written: datetime
) -> pl.DataFrame:
    if table.is_empty():
        return table
    if lacking := [name for name in (*layout.named, *layout.fields) if name not in table.columns]:
        raise InputError(f'{place} has no field "{lacking[0]}".{nearest(lacking[0], table.columns)}')
    watched = list(dict.fromkeys(layout.fields)) or _watched(place, layout.named or table.columns, layout)
    words = table.select(pl.concat_str(map(as_text, table.select(watched)), separator=" ", ignore_nulls=True))[:, 0]
    text = plain(words).str.replace_all(r"\s{2,}|[^\S ]", " ").str.strip_chars().str.head(LONGEST_LINE)
    others = table.select(name for name in layout.named or table.columns if name not in watched)
    time = _times(place, _stamps(place, others, layout, options), layout, options, written)
    lines = pl.DataFrame({"time": time, "key": _keys(place, table, text, layout.group_by), "text": text})
    steps = time.to_physical().diff()
    newest_first = (steps < 0).sum() > (steps > 0).sum()
    return (lines.reverse() if newest_first else lines).filter(pl.col("text") != "")


def _watched(place: str, names: list[str], layout: LogLayout) -> list[str]:
    """The message, with what says whose it is and what happened: an alarm journal spreads that over columns."""
    names = [name for name in names if name != layout.group_by or name in playing("message", names)]
    message = playing("message", names)[:1] or layout.named[-1:]
    if not message and not (playing("subject", names) and playing("change", names)):
        raise InputError(
            f"{place}: none of {listing(names, 9)} is plainly the message. "
            'Name the columns to watch in the log detector\'s settings, as in fields = ["Tag", "Text"].'
        )
    before = ["before"] * (names == ["before", "time", "message"])
    parts = [*before, *playing("subject", names), *playing("change", names), *playing("level", names)[:1]]
    return list(dict.fromkeys([*parts, *message, *playing("value", names)[:1]]))


def _stamps(place: str, fields: pl.DataFrame, layout: LogLayout, options: ReadOptions) -> pl.Series:
    """The time's field, joined with those of the date if it stands apart."""
    dated = [name for name, dtype in fields.schema.items() if dtype == pl.Datetime]
    chosen = [name for name in fields.columns if name == options.time_column]
    names = [*chosen, *dated, *playing("time", fields.columns), *fields.columns]
    if not names:
        raise InputError(f"{place} has no time beside its messages.")
    parts = [name for name in layout.timed if name in fields.columns] or names[:1]
    if len(parts) == 1 and as_text(fields[parts[0]].head(20)).str.contains(_TIME_OF_DAY).all():
        parts[:0] = [name for name in fields.columns if _DAY_PART.search(name) and name != parts[0]]
    if len(parts) == 1:
        return fields[parts[0]]
    return fields.select(pl.concat_str(map(as_text, fields[parts]), separator=" ").alias(parts[-1])).to_series()


def _times(place: str, stamps: pl.Series, layout: LogLayout, options: ReadOptions, written: datetime) -> pl.Series:
    time_format = " ".join(layout.timed.values()) or None
    if stamps.dtype == pl.String:
        stamps = stamps if time_format else tidy(stamps)
        time_format = time_format or format_of(stamps)
        if time_format and lacks_year(time_format):
            stamps, time_format = with_year(stamps, time_format, written), f"%Y {time_format}"
    try:
        times = parse_times(stamps, options.but(time_format=time_format or options.time_format))
    except InputError as error:
        raise InputError(f"{place}: {error} In a log's format, write it as <time:%d/%m/%Y %H:%M:%S>.") from None
    if times.has_nulls():
        raise InputError(f"{place}, entry {times.is_null().arg_true()[0] + 1}: it has no time that can be read.")
    return times


def _keys(place: str, table: pl.DataFrame, text: pl.Series, group_by: str | None) -> pl.Series:
    if group_by is None:
        return text.clear(len(text))
    if group_by in table.columns:
        return as_text(table[group_by])
    try:
        keys = text.str.extract(f"({group_by})", 2 if re.compile(group_by).groups else 1)
    except re.error, pl.exceptions.PolarsError:
        raise InputError(f'group_by: "{group_by}" is neither a field of {place} nor a regular expression.') from None
    if group_by.isidentifier() and not keys.count():
        raise InputError(f'group_by: {place} has no field "{group_by}".{nearest(group_by, table.columns)}')
    return keys
