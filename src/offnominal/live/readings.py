"""Readings in long form, which is how they arrive and wait, and the wide frame that a monitor takes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from offnominal.data.clock import Clock
from offnominal.data.coding import Coder
from offnominal.data.schema import Schema
from offnominal.data.table import BAD_STATE, Table

# A reading has a value or a text, never both. A NaN value is a bad reading.
COLUMNS = pl.Schema({"time": pl.Int64(), "tag": pl.String(), "value": pl.Float64(), "text": pl.String()})
NONE = pl.DataFrame(schema=COLUMNS)
_NULLS = NONE.clear(1)
_LONGEST_TEXT = 200


class Collector:
    """Gathers readings one at a time."""

    def __init__(self) -> None:
        self._columns: tuple[list[Any], ...] = ([], [], [], [])

    def __len__(self) -> int:
        return len(self._columns[0])

    def add(self, stamp: int, tag: str, reading: Any) -> None:
        """Anything but a number, a truth value or a text is a bad reading."""
        times, tags, values, texts = self._columns
        times.append(stamp)
        tags.append(tag)
        if isinstance(reading, str):
            values.append(None)
            texts.append(reading[:_LONGEST_TEXT].encode(errors="replace").decode())
        else:
            values.append(float(reading) if isinstance(reading, (float, int)) and abs(reading) < 1e100 else np.nan)
            texts.append(None)

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(COLUMNS, self._columns)), COLUMNS) if len(self) else NONE


def lengthen(wide: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The readings of a frame whose `time` is in microseconds. Columns that the model lacks are left out."""
    parts = [NONE]
    for name, dtype in (("value", pl.Float64), ("text", pl.String)):
        if tags := [tag for tag, has in wide.schema.items() if has == dtype and tag in schema.columns]:
            # Renamed, since a tag may itself be called "tag" or "value", or look like a pattern.
            numbered = pl.DataFrame([wide["time"], *(wide[tag].alias(str(at)) for at, tag in enumerate(tags))])
            long = numbered.unpivot(index="time", variable_name="tag", value_name=name)
            names = pl.Series("tag", tags).gather(np.repeat(np.arange(len(tags)), wide.height))
            parts.append(long.with_columns(names).drop_nulls(name))
    return pl.concat(parts, how="diagonal")


def widen(readings: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """A row for each time, in order, and a column for each of the model's tags. Of two readings the later stands."""
    times, rows = np.unique(readings["time"].to_numpy(), return_inverse=True)
    columns = readings["tag"].cast(pl.Enum(schema.names)).to_physical().to_numpy()
    places = np.full((len(schema.tags), len(times)), readings.height, np.uint32)  # one past the end is null
    places[columns, rows] = np.arange(readings.height)
    values, texts = (readings[name].clone().append(_NULLS[name]).gather(places.ravel()) for name in ("value", "text"))
    any_text = texts.null_count() < len(texts)
    wide = [pl.Series("time", times)]
    for column, tag in enumerate(schema.tags):
        series = values.slice(column * len(times), len(times))
        if any_text or tag.states:
            worded = texts.slice(column * len(times), len(times))
            series, other = (worded, series) if tag.states else (series, worded)
            if other.null_count() < len(other):
                series = series.fill_null(_respelled(other, tag.name, schema))
        wide.append(series.alias(tag.name))
    return pl.DataFrame(wide)


def _respelled(series: pl.Series, name: str, schema: Schema) -> pl.Series:
    """Numbers as the states that they stand for, or texts as numbers."""
    coder, column = Coder(schema), schema.columns[name]
    bad, dtype = (BAD_STATE, pl.String) if schema.tags[column].states else (np.nan, pl.Float64)
    distinct = series.drop_nulls().unique()
    spelled = (coder.reading(name, coder.row({name: reading})[0].item(column)) for reading in distinct)
    meanings: Sequence[Any] = [bad if meaning is None else meaning for meaning in spelled]
    return series.replace_strict(distinct, meanings, default=None, return_dtype=dtype)


def merged(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Wide frames as one, in order of time. Of two readings the later frame's stands."""
    rows = pl.concat([NONE.select("time"), *frames], how="diagonal_relaxed", rechunk=True)
    if (rows["time"].diff() <= 0).any():
        rows = rows.group_by("time").agg(pl.all().drop_nulls().last()).sort("time")
    return rows


def plant_stamp(moment: datetime, clock: Clock) -> int:
    """An instant on the model's clock. A model without a time zone is taken to keep this machine's."""
    return clock.stamp(moment if clock.zone else moment.astimezone().replace(tzinfo=None))


def plant_now(clock: Clock) -> int:
    return plant_stamp(datetime.now(UTC), clock)


def unfolded(stamp: int, latest: int, schema: Schema) -> int:
    """When clocks go back, a local time happens twice. This is the pass nearer to the row that is due."""
    clock = Clock(schema.zone)
    again, due = clock.stamp(clock.moment(stamp).replace(fold=1)), latest + schema.step * 0.75
    return again if abs(again - due) < abs(stamp - due) else stamp


def as_table(name: str, chunks: Callable[[], Iterable[pl.DataFrame]], schema: Schema) -> Table:
    """Wide frames whose `time` is in microseconds, as a model takes them."""
    dtype = pl.Datetime("us", "UTC" if schema.zone else None)

    def timed() -> Iterator[pl.DataFrame]:
        return (rows.clone().replace_column(0, rows["time"].cast(dtype)) for rows in chunks())

    return Table(name, timed, zone=schema.zone)
