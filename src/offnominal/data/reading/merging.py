"""Parts that overlap or come in any order to chunks in strict time order, with only those in use in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

CHUNK_CELLS = 8_000_000
Schema = dict[str, pl.DataType]  # of the tags
Ranked = list[tuple[int, pl.DataFrame]]


class Part(NamedTuple):
    """Wide rows, or long ones of `time`, `tag` (its place in the schema), `number` and `word`."""

    first: int
    long: bool
    load: Callable[[], pl.DataFrame]


@dataclass
class Disputes:
    """Readings of one tag and time that differ. The later one counts."""

    count: int = 0
    first: tuple[int, str] | None = None


def merged(parts: list[Part], schema: Schema, disputes: Disputes) -> Iterator[pl.DataFrame]:
    """`parts` are in order of precedence, the weakest first."""
    waiting = sorted(range(len(parts)), key=lambda rank: parts[rank].first, reverse=True)
    active: dict[int, pl.DataFrame] = {}
    while waiting:
        rank = waiting.pop()
        frame = parts[rank].load()
        active[rank] = frame if frame["time"].is_sorted() else frame.sort("time", maintain_order=True)
        wide: Ranked = []
        long: Ranked = []
        for rank, frame in sorted(active.items()):
            cut = frame["time"].search_sorted(parts[waiting[-1]].first) if waiting else frame.height
            if cut:
                (long if parts[rank].long else wide).append((rank, frame.head(cut)))
            active[rank] = frame.slice(cut)
            if cut == frame.height:
                del active[rank]
        if wide or long:
            yield from _window(wide, long, schema, disputes)


def _window(wide: Ranked, long: Ranked, schema: Schema, disputes: Disputes) -> Iterator[pl.DataFrame]:
    if long or any(frame.columns != wide[0][1].columns for _, frame in wide):
        ranked = sorted([*long, *((rank, _unpivoted(frame, schema)) for rank, frame in wide)], key=lambda pair: pair[0])
        yield from _pivoted(pl.concat([frame for _, frame in ranked]), schema, disputes)
        return
    frame = pl.concat([frame for _, frame in wide])
    frame = frame.sort("time", maintain_order=True) if len(wide) > 1 else frame
    if frame.columns[1:] != list(schema):
        absent = [pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in frame]
        frame = frame.with_columns(absent)[["time", *schema]]
    if (frame["time"].diff() == 0).any():
        shared = frame["time"].is_duplicated()
        joined = _pivoted(_unpivoted(frame.filter(shared), schema), schema, disputes)
        frame = pl.concat([frame.filter(~shared), *joined]).sort("time")
    yield frame


def _unpivoted(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    places = {name: place for place, name in enumerate(schema)}
    time, *columns = frame
    number, word = pl.Series(dtype=pl.Float64).clear(len(time)), pl.Series(dtype=pl.String).clear(len(time))
    stacked = {
        "time": pl.concat([time] * len(columns)),
        "tag": np.repeat(np.array([places[column.name] for column in columns], np.uint32), len(time)),
        "number": pl.concat([column if column.dtype == pl.Float64 else number for column in columns]),
        "word": pl.concat([column if column.dtype == pl.String else word for column in columns]),
    }
    return pl.DataFrame(stacked)


def _pivoted(rows: pl.DataFrame, schema: Schema, disputes: Disputes) -> Iterator[pl.DataFrame]:
    rows = rows if rows["time"].is_sorted() else rows.sort("time", maintain_order=True)
    stamps = rows["time"].to_numpy()
    starts = np.append(np.flatnonzero(np.diff(stamps, prepend=stamps[0] - 1)), len(stamps))
    step = max(1, CHUNK_CELLS // len(schema))
    for first in range(0, len(starts) - 1, step):
        edges = starts[first : first + step + 1]
        part, height = rows.slice(edges[0], edges[-1] - edges[0]), len(edges) - 1
        cell = part["tag"].to_numpy().astype(np.int64) * height + np.repeat(np.arange(height), np.diff(edges))
        if not (present := part["number"].is_not_null() | part["word"].is_not_null()).all():
            part, cell = part.filter(present), cell[present.to_numpy()]
        # For each cell of the wide table, the last row that fills it; or the null row that is added below.
        source = np.full(len(schema) * height, -1, np.int32)
        source[cell] = np.arange(len(cell), dtype=np.int32)
        if np.count_nonzero(source >= 0) < len(cell):
            _dispute(part, part[source[cell]], list(schema), disputes)
        source[source < 0] = len(cell)
        number, word = (part[name].extend_constant(None, 1) for name in ("number", "word"))
        index = pl.Series(source.view(np.uint32))
        numbers = number.rechunk().gather(index)
        columns = {"time": pl.Series(stamps[edges[:-1]])}
        for place, (name, dtype) in enumerate(schema.items()):
            text = dtype == pl.String
            columns[name] = (
                word.gather(index.slice(place * height, height)) if text else numbers.slice(place * height, height)
            )
        yield pl.DataFrame(columns)


def _dispute(rows: pl.DataFrame, winners: pl.DataFrame, names: list[str], disputes: Disputes) -> None:
    losers = rows.filter(rows["number"].ne_missing(winners["number"]) | rows["word"].ne_missing(winners["word"]))
    if losers.height:
        disputes.count += losers.height
        disputes.first = disputes.first or (losers["time"][0], names[losers["tag"][0]])
