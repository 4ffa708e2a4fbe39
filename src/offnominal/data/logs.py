"""Text logs, and tables with a message column, to lines: time, key and text."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import Field

from offnominal.data.reading import parse_times, read_cells
from offnominal.data.reading.sources import File, files
from offnominal.data.reading.text import Text
from offnominal.data.reading.values import as_text
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError, nearest
from offnominal.records import Record
from offnominal.words import listing

LONGEST_LINE = 2000  # characters kept of a line, its wrapped parts included
_TABLE = re.compile(r"(?i)\.([ct]sv|parquet|xls[xmb]?|ods|(nd)?jsonl?)(\.(gz|bz2|xz|zip))?$")
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_SYSLOG = "%Y %b %d %H:%M:%S%.f"
_STAMPS = {  # how a stamp looks, and its format where the time reader could not tell
    rf"\d{{4}}[-/.]\d\d[-/.]\d\d[T ]{_CLOCK}(?:Z| ?[+-]\d\d:?\d\d)?": None,
    rf"\d\d?[-/.]\d\d?[-/.]\d{{2,4}},? {_CLOCK}(?: [AP]M)?": None,
    r"\d{4}-\d\d-\d\d-\d\d\.\d\d\.\d\d(?:\.\d+)?": "%Y-%m-%d-%H.%M.%S%.f",
    r"\d\d/[A-Z][a-z]{2}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}": "%d/%b/%Y:%H:%M:%S %z",
    rf"[A-Z][a-z]{{2}} [A-Z][a-z]{{2}} +\d\d? {_CLOCK} \d{{4}}": "%a %b %d %H:%M:%S%.f %Y",
    rf"[A-Z][a-z]{{2}} +\d\d? {_CLOCK}": _SYSLOG,
    r"\d\d[01]\d[0-3]\d [0-2]\d[0-5]\d[0-5]\d": "%y%m%d %H%M%S",
    r"[12]\d{9}(?:\.\d+)?": "epoch",
}
_FIELD = re.compile(r"<([^<>:]+)(?::([^<>]+))?>")
_FORMAT_HINT = 'Name the fields in the log detector\'s settings, as in format = "<time> <host> <level> <message>".'
_NO_LINES = pl.Schema({"time": pl.Datetime("us"), "key": pl.String(), "text": pl.String()})
_NAMES = {  # the words in a column's name that give its part away, the surest first
    "time": ("timestamp", "datetime", "time", "ts", "date"),
    "level": ("level", "severity", "priority"),
    "message": ("message", "msg", "content", "text", "description", "event"),
}


class LogLayout(Record):
    """What a user may say about a log."""

    format: str | None = Field(default=None, max_length=1000)  # the fields of a line: "<time> <host> <level> <message>"
    group_by: str | None = Field(
        default=None, max_length=1000
    )  # a field or column, or a regular expression for the key


def read_logs(source: Any, layout: LogLayout | None = None, options: ReadOptions | None = None) -> pl.DataFrame:
    """Read a path, paths or a frame as lines in time order: time (naive or UTC), key and text."""
    layout, options = layout or LogLayout(), options or ReadOptions()
    sources = source if isinstance(source, list | tuple) else [source]
    parts = [part for one in sources for part in _parts(one, layout, options)]
    parts = [part for part in parts if len(part)] or [pl.DataFrame(schema=_NO_LINES)]
    if len({part["time"].dtype for part in parts}) > 1:
        raise InputError("Some of the logs have a time zone and some have none. Give --timezone (timezone=).")
    return pl.concat(parts).sort("time", maintain_order=True)


def _parts(source: Any, layout: LogLayout, options: ReadOptions) -> Iterator[pl.DataFrame]:
    if not isinstance(source, str | Path):
        yield _lines("The log frame", _frame(source), layout, options)
        return
    path = Path(source)
    for one in sorted(found for found in path.glob("[!.]*") if found.is_file()) if path.is_dir() else [path]:
        if _TABLE.search(one.name):
            yield _lines(str(one), read_cells(one), layout, options)
        else:
            yield from (_text_lines(file, one, layout, options) for file in files([one], []))


def _frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if not hasattr(source, "iloc"):
        raise InputError(f"Logs are paths, or a polars or pandas frame, not {type(source).__name__}.")
    return pl.from_pandas(source, include_index=source.index.dtype.kind == "M")


def _text_lines(file: File, path: Path, layout: LogLayout, options: ReadOptions) -> pl.DataFrame:
    pieces = (line for _, data in Text(file).spans() for line in data.splitlines())
    lines = pl.Series(list(pieces), dtype=pl.Binary).cast(pl.String).str.head(LONGEST_LINE)
    if not lines.str.contains(r"\S").any():
        return pl.DataFrame()
    pattern, time_format = _said(layout.format) if layout.format else _guess(lines)
    fields = _fields(lines, pattern)
    if fields.is_empty():
        problem = f'no line fits the format "{layout.format}"' if layout.format else "no line starts with a time"
        raise InputError(f"{path}: {problem}. {_FORMAT_HINT}")
    if time_format == _SYSLOG:
        fields = fields.with_columns(time=_with_year(fields["time"], datetime.fromtimestamp(path.stat().st_mtime)))
    return _lines(str(path), fields, layout, options, time_format)


def _said(form: str) -> tuple[str, str | None]:
    """The pattern of a line in the user's format, and the format of its time if they gave one."""
    pieces = _FIELD.split(form.strip())
    literals, names, formats = pieces[::3], pieces[1::3], pieces[2::3]
    if len(set(names)) < max(len(names), 2) or not all(name.isidentifier() for name in names):
        raise InputError(
            f'The log format "{form}" needs two or more fields, each with a name of its own. {_FORMAT_HINT}'
        )
    spelled = [r"\s+".join(map(pl.escape_regex, re.split(r"\s+", literal))) for literal in literals]
    pattern = "^" + spelled[0]
    dated = "date" in map(str.lower, names)
    for name, time_format, literal in zip(names, formats, spelled[1:]):
        field = r"\S.*?" if literal else r"\S.*"
        if time_format:
            field = r"\s+".join([r"\S*?\d\S*?" if " " not in time_format else r"\S+?"] * len(time_format.split()))
        elif name.lower() in _NAMES["time"]:
            field = r"\d\S*?" if dated else "|".join([*_STAMPS, r"\d[-\d:./T]{5,}"])
        pattern += f"(?P<{name}>{field}){literal}"
    return pattern + r"\s*$", " ".join(filter(None, formats)) or None


def _guess(lines: pl.Series) -> tuple[str, str | None]:
    """The pattern under which most lines have a stamp after the same number of fields, and that stamp's format."""
    sample = lines.gather_every(len(lines) // 500 + 1)
    patterns = [
        (rf"^(?P<before>(?:\S+\s+){{{fields}}})[\[(]?(?P<time>{stamp})(?:[\]),;:|\s]+|$)(?P<message>.*)", time_format)
        for stamp, time_format in _STAMPS.items()
        for fields in range(7)
    ]
    return max(patterns, key=lambda pattern: sample.str.contains(pattern[0]).arg_true().len())


def _fields(lines: pl.Series, pattern: str) -> pl.DataFrame:
    """The lines' fields. A line that does not fit is the wrapped rest of the message before it."""
    fields = lines.str.extract_groups(pattern).struct.unnest()
    fits = fields.to_series().is_not_null()
    message = _column(fields, "message") or fields.columns[-1]
    whole = pl.DataFrame({"entry": fits.cum_sum(), "text": fields[message].fill_null(lines)}).filter(
        pl.col("entry") > 0
    )
    joined = whole.group_by("entry", maintain_order=True).agg(pl.col("text").str.join(" "))["text"]
    return fields.filter(fits).with_columns(joined.alias(message))


def _with_year(stamps: pl.Series, written: datetime) -> pl.Series:
    """Syslog leaves out the year, so take the latest that does not put a line after its file was written."""
    this, last = (f"{year} " + stamps for year in (written.year, written.year - 1))
    past = this.str.to_datetime(_SYSLOG, strict=False) < written + timedelta(days=2)
    return this.zip_with(past.fill_null(False), last)


def _column(table: pl.DataFrame, part: str) -> str | None:
    words = {name: re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) for name in table.columns}
    return next((name for word in _NAMES[part] for name in table.columns if words[name][-1:] == [word]), None)


def _lines(
    place: str, table: pl.DataFrame, layout: LogLayout, options: ReadOptions, time_format: str | None = None
) -> pl.DataFrame:
    """Pick the time, the key and the text out of a table's columns or a log's fields."""
    if table.is_empty():
        return table
    named = [match[1] for match in _FIELD.finditer(layout.format or "")]
    if lacking := [name for name in named if name not in table.columns]:
        raise InputError(f'{place} has no column "{lacking[0]}".{nearest(lacking[0], table.columns)}')
    fields = table.select(named) if named else table
    message = _column(fields, "message") or (named[-1] if named else None)
    if message is None:
        raise InputError(f"{place}: none of {listing(table.columns, 9)} is plainly the message. {_FORMAT_HINT}")
    level = _column(fields, "level") or ("before" if "before" in fields.columns else None)
    words = pl.concat_str(map(as_text, fields.select(filter(None, [level, message]))), separator=" ", ignore_nulls=True)
    text = fields.select(words.str.replace_all(r"\s+", " ").str.strip_chars().str.head(LONGEST_LINE)).to_series()
    time_format = time_format or " ".join(filter(None, _FIELD.split(layout.format or "")[2::3])) or None
    time = _times(place, fields.drop(message), options, time_format)
    lines = pl.DataFrame({"time": time, "key": _keys(place, table, text, layout.group_by), "text": text})
    return lines.filter(pl.col("text") != "")


def _times(place: str, fields: pl.DataFrame, options: ReadOptions, time_format: str | None) -> pl.Series:
    dated = [name for name, dtype in fields.schema.items() if dtype == pl.Datetime]
    name = options.time_column if options.time_column in fields.columns else next(iter(dated), _column(fields, "time"))
    stamps = fields[name] if name else fields.to_series()
    day = next((other for other in fields.columns if other.lower() == "date"), None)
    if day and stamps.name.lower() == "time" and not dated and not as_text(stamps).str.contains(r"^\d{4}\D").any():
        stamps = as_text(fields[day]) + " " + as_text(stamps)
    if stamps.dtype == pl.String:
        stamps = stamps.str.replace(r"(:\d\d),(\d)", "$1.$2")
        looks = (form for stamp, form in _STAMPS.items() if stamps.head(20).str.contains(f"^(?:{stamp})$").all())
        time_format = time_format or next(looks, None)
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
    except (re.error, pl.exceptions.PolarsError):
        raise InputError(f'group_by: "{group_by}" is neither a field of {place} nor a regular expression.') from None
    if group_by.isidentifier() and not keys.count():
        raise InputError(f'group_by: {place} has no field "{group_by}".{nearest(group_by, table.columns)}')
    return keys
