"""Reading a 250 MB export, beside polars reading the clean one with its schema given."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import offnominal
from benchmarks.timing import Race
from offnominal.data.reading import read_table

PEER = "polars.read_csv, schema given"
STAMP = "%Y-%m-%d %H:%M:%S"


def plant(rows, tags):
    values = np.random.default_rng(0).normal(100, 20, (tags, rows)).round(3)
    time = pl.Series("time", np.arange(rows) + 1_700_000_000) * 1_000_000
    return pl.DataFrame([time.cast(pl.Datetime("us")), *(pl.Series(f"TI{n:03}", tag) for n, tag in enumerate(values))])


def race(work, frame, path, stamp=STAMP, **dialect):
    frame.write_csv(path, datetime_format=stamp, **dialect)
    schema = frame.schema if stamp == STAMP else {**frame.schema, "time": pl.String}

    def peer():
        read = pl.read_csv(path, schema=schema, **dialect)
        return read if stamp == STAMP else read.with_columns(pl.col("time").str.to_datetime(stamp))

    return Race(f"read {work}, 250 MB", lambda: offnominal.read(path), PEER, peer)


def races():
    with tempfile.TemporaryDirectory() as folder:
        path, wide = Path(folder, "export.csv"), plant(390_000, 86)
        yield race("a clean CSV of 86 tags", wide, path)
        yield race("a decimal-comma CSV of 86 tags", wide, path, "%d.%m.%Y %H:%M:%S", separator=";", decimal_comma=True)
        yield race("a long CSV of 86 tags", wide.head(88_000).unpivot(index="time").sort("time"), path)
        yield race("a clean CSV of 5 tags", plant(4_400_000, 5), path)
    row = wide.head(1)
    yield Race("take a frame of one row and 86 tags", lambda: next(read_table(row).chunks()))
