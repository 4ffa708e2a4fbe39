"""Files and frames, as they come, to a Table."""

from pathlib import Path
from typing import Any

import polars as pl

from offnominal.data.table import ReadOptions, Table
from offnominal.errors import InputError

_FORMATS = ("%d/%m/%y %H:%M", "%d/%m/%Y %H:%M", "%d/%m/%Y %H:%M:%S", "%d.%m.%Y %H:%M:%S")


def parse_times(texts: pl.Series, options: ReadOptions | None = None) -> pl.Series:
    """Stamps as naive or UTC microseconds."""
    options = options or ReadOptions()
    times = texts
    if texts.dtype == pl.String:
        texts = texts.str.strip_chars().str.replace(r"( \d\d)$", "${1}:00")
        iso = texts.str.contains(r"^\d{4}-").all()
        zone = "UTC" if texts.str.contains(r":\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)$").any() else None
        for form in [options.time_format] if options.time_format or iso else _FORMATS:
            times = texts.str.to_datetime(form, time_unit="us", time_zone=zone, strict=False)
            if times.null_count() == texts.null_count():
                break
        else:
            raise InputError("These times cannot be read. Give --time-format (time_format=).")
    if getattr(times.dtype, "time_zone", None):
        return times.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    times = times.cast(pl.Datetime("us"))
    return times.dt.replace_time_zone(options.timezone).dt.convert_time_zone("UTC") if options.timezone else times


def read_cells(path: str | Path) -> pl.DataFrame:
    """A small table that needs no time column, with its numbers parsed."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.suffix == ".parquet":
        return pl.read_parquet(path, glob=False)
    with path.open("rb") as file:
        separator = max(",;\t", key=file.readline().decode().count)
    cells = pl.read_csv(path, separator=separator, infer_schema=False, glob=False)
    columns = []
    for column in cells:
        texts = column.str.strip_chars().alias(column.name.strip())
        numbers = texts.cast(pl.Float64, strict=False)
        columns.append(numbers if numbers.null_count() == texts.null_count() else texts)
    return pl.DataFrame(columns)


def read_table(source: Any, options: ReadOptions | None = None, remembered: ReadOptions | None = None) -> Table:
    """Read a path, a list of paths, or a polars or pandas frame."""
    options, name = options or ReadOptions(), "the frame"
    if isinstance(source, str | Path | list | tuple):
        paths = [source] if isinstance(source, str | Path) else source
        frame, name = pl.concat(map(read_cells, paths), how="diagonal_relaxed"), Path(paths[0]).name
    elif isinstance(source, pl.DataFrame):
        frame = source
    else:
        frame = pl.from_pandas(source, include_index=source.index.dtype.kind == "M", nan_to_null=False)
    dated = [column for column, dtype in frame.schema.items() if dtype.is_temporal()]
    stamps = frame[options.time_column or (dated or frame.columns)[0]]
    zone = getattr(stamps.dtype, "time_zone", None) or options.timezone
    time = parse_times(stamps, options).alias("time")
    tags = [
        tag.cast(pl.String if tag.dtype in (pl.String, pl.Categorical, pl.Enum) else pl.Float64)
        for tag in frame.drop(stamps.name)
    ]
    frame = pl.DataFrame([time, *tags])
    if not (time.is_sorted() and time.n_unique() == len(time)):
        frame = frame.group_by("time").agg(pl.all().drop_nulls().last()).sort("time")
    return Table(name, lambda: iter([frame]), options, zone or getattr(time.dtype, "time_zone", None))


def read(
    source: Any,
    timezone: str | None = None,
    time_format: str | None = None,
    time_column: str | None = None,
    tag_column: str | None = None,
    value_column: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read plant exports as one frame: `time`, then a column for each tag."""
    options = ReadOptions(
        timezone=timezone,
        time_format=time_format,
        time_column=time_column,
        tag_column=tag_column,
        value_column=value_column,
        sheet=sheet,
    )
    return read_table(source, options).frame()
