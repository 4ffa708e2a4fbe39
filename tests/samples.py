"""Small frames that many tests share."""

from datetime import datetime, timedelta
from functools import cache

import polars as pl

import offnominal
from offnominal.conformance import normal_plant

START = datetime(2024, 1, 1)


def at(seconds):
    return START + timedelta(seconds=float(seconds))


def timed(seconds, **tags):
    return pl.DataFrame({"time": [at(second) for second in seconds]} | tags, strict=False)


def changed(frame, tag, first, last, value):
    """The frame with another value, or expression, for one tag on these rows."""
    rows = pl.int_range(pl.len()).is_between(first, last)
    return frame.with_columns(pl.when(rows).then(value).otherwise(pl.col(tag)).alias(tag))


def faulty_plant():
    return changed(normal_plant(600, 1), "flow", 300, 360, pl.col("flow") + 40)


@cache
def plant_model():
    return offnominal.fit(normal_plant(3000, 0))
