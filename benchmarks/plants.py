"""A plant of any size for the benchmarks: tags that follow a few wandering loads."""

import numpy as np
import polars as pl


def wide_plant(rows, tags=86, first_row=0, fault_every=0):
    """Consecutive calls continue one another. With `fault_every`, tag000 reads high for 100 rows at that interval."""
    design, noise = np.random.default_rng(11), np.random.default_rng(first_row)
    row = first_row + np.arange(rows)
    periods, phases = design.uniform(40, 900, (2, 6)), design.uniform(0, 6, (2, 6))
    loads = np.sin(row[:, None, None] / periods + phases).sum(axis=1)
    values = design.normal(size=(tags, 6)) @ loads.T + 0.05 * noise.standard_normal((tags, rows), np.float32)
    if fault_every:
        values[0, row % fault_every >= fault_every - 100] += 2
    time = np.datetime64("2024-01-01", "us") + row * np.timedelta64(1, "s")
    return pl.DataFrame({"time": time} | {f"tag{tag:03}": 50 + column for tag, column in enumerate(values)})
