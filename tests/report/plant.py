"""A small plant whose four tags follow one load."""

from datetime import datetime

import numpy as np
import polars as pl

START = datetime(2024, 3, 1)


def plant(rows, seed=0):
    load = np.sin(np.arange(rows) / 40)
    noise = np.random.default_rng(seed).normal(0, 0.05, (rows, 4)).T
    tags = {"level": 5 + load, "flow": 20 + 2 * load, "heat": 70 - load, "speed": 9 + 3 * load}
    times = np.datetime64(START, "us") + np.arange(rows) * np.timedelta64(1, "s")
    return pl.DataFrame({"time": times} | {name: (tag + own).round(4) for (name, tag), own in zip(tags.items(), noise)})


def faulty(frame, tag, *spans, by=1.5):
    values = frame[tag].to_numpy().copy()
    for first, stop in spans:
        values[first:stop] += by
    return frame.with_columns(pl.Series(tag, values))
