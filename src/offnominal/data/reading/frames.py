"""Frames that the user hands over."""

import re
from functools import lru_cache
from typing import Any

import polars as pl

from offnominal.data.reading import vocabulary
from offnominal.data.reading.quality import beside
from offnominal.errors import InputError

_NO_STATE = f"(?i)^([-+−.]?[0-9].*|\\s.*|.*\\s|good.*|{'|'.join(vocabulary.SWITCHES)}|{vocabulary.NO_READING})$"


def as_polars(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if isinstance(source, pl.LazyFrame):
        return source.collect()
    if not type(source).__module__.startswith("pandas") and not hasattr(source, "reset_index"):
        raise InputError(f"Give a path, a list of paths, or a polars or pandas frame, not {type(source).__name__}.")
    frame = source.to_frame() if source.ndim == 1 else source
    index = frame.index
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    columns = [
        _from_pandas(str(level.name or "time"), level) for level in levels if level.name or level.dtype.kind not in "iu"
    ]
    columns = [column for column in columns if column.name not in frame.columns]
    names = [
        ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns.tolist()
    ]
    doubles = {str(dtype) for dtype in set(frame.dtypes)} == {"float64"}
    try:
        if doubles and 0 < len(frame) < 1000 and len(columns) == 1 and len(set(names)) == len(names):
            # For a few rows, one copy is far quicker than taking the columns one by one.
            rows = pl.Series(frame.to_numpy().copy("C"))
            return rows.arr.to_struct(names).struct.unnest().insert_column(0, columns[0])
        return pl.DataFrame(columns + [_from_pandas(name, column) for name, (_, column) in zip(names, frame.items())])
    except pl.exceptions.DuplicateError as error:
        raise InputError(f"The frame has two columns of one name: {error}. Rename one.") from None


def _from_pandas(name: str, column: Any) -> pl.Series:
    if type(column.dtype).__module__.startswith("numpy") and column.dtype.kind in "fiubM":
        return pl.Series(name, column.to_numpy())
    if getattr(column.dtype, "tz", None) and not hasattr(column.dtype.tz, "key"):  # a fixed offset
        column = getattr(column, "dt", column).tz_convert("UTC")
    try:
        series = pl.Series(name, column)
    except ValueError, TypeError, ImportError, pl.exceptions.PolarsError:  # of mixed types, or no pyarrow
        series = None
    if series is None or series.dtype == pl.Object:
        series = pl.Series(name, [None if gap else str(cell) for cell, gap in zip(column, column.isna())], pl.String)
    return series


def if_clean(frame: pl.DataFrame) -> tuple[pl.DataFrame, str | None] | None:
    """The frame and its zone, where it needs no more than a cast to be a table's chunk."""
    names, dtypes = frame.columns, frame.dtypes
    when = dtypes[0] if dtypes else None
    if not isinstance(when, pl.Datetime) or len(names) < 2 or not _plain_names(tuple(names[1:])):
        return None
    time, changed = frame.to_series(0), []
    for place, dtype in enumerate(dtypes[1:], 1):
        if type(dtype) is pl.Float64:
            continue
        column = frame.to_series(place)
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
            changed.append(column.cast(pl.Float64))
        elif dtype != pl.String or not _plain_states(column):
            return None
    if when.time_unit != "us" or when.time_zone not in (None, "UTC"):
        time = time.dt.epoch("us").cast(pl.Datetime("us", when.time_zone and "UTC"))
    if time.has_nulls() or (len(time) > 1 and not ((stamps := time.to_numpy())[1:] > stamps[:-1]).all()):
        return None
    if changed or names[0] != "time" or time.dtype != when:
        cast = {column.name: column for column in changed}
        frame = pl.DataFrame([time.alias("time"), *(cast.get(tag.name, tag) for tag in frame.get_columns()[1:])])
    return frame, when.time_zone


@lru_cache(maxsize=16)
def _plain_names(names: tuple[str, ...]) -> bool:
    """Whether no name suggests that its column is anything but a tag."""
    roles = [*vocabulary.TAGS[:2], vocabulary.ROW_NUMBER]
    keys = map(vocabulary.key, names)
    if "time" in names or any(role.fullmatch(key) for key in keys for role in roles):
        return False
    return not any((found := beside(name)) and not found[1] for name in names)


def _plain_states(column: pl.Series) -> bool:
    states = set(column.to_list() if len(column) < 1000 else column.unique().to_list()) - {None, ""}
    return all(map(_is_state, states))


@lru_cache(maxsize=4096)
def _is_state(text: str) -> bool:
    return not re.match(_NO_STATE, text)
