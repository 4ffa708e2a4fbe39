"""Two simulated plants for trying the default detector where the truth is known."""

import numpy as np
import polars as pl
from scipy.signal import lfilter


def framed(tags, seed, seconds=1):
    rows = len(next(iter(tags.values())))
    start = np.datetime64("2024-01-01", "us") + np.timedelta64(364 * seed, "D")
    return pl.DataFrame({"time": start + np.arange(rows) * np.timedelta64(seconds, "s")} | tags)


def wandering(random, shape, memory):
    """Columns of unit variance that forget their past in about `memory` rows."""
    keep = 1 - 1 / memory
    shocks = random.normal(size=shape) * np.sqrt(1 - keep**2)
    shocks[0] /= np.sqrt(1 - keep**2)
    return lfilter([1], [1, -keep], shocks, axis=0)


def linked_plant(rows, seed, tags=86, seconds=1):
    """Tags driven by a few hidden loads; every eighth is an on/off state. Also each analogue tag's noise deviation."""
    build, random = np.random.default_rng(tags), np.random.default_rng([seed, 1])
    loads = wandering(random, (rows, max(tags // 12, 1)), 100)
    columns, noises = {}, {}
    for tag in range(tags):
        gains = build.normal(size=loads.shape[1])
        signal = loads @ (gains / np.linalg.norm(gains))
        if tag % 8 == 7:
            columns[f"S{tag:04}"] = (signal > build.uniform(-0.5, 0.5)).astype(float)
        else:
            unit, zero, noise = 10 ** build.uniform(-2, 3), build.uniform(-20, 200), build.uniform(0.05, 0.4)
            columns[f"A{tag:04}"] = unit * (zero + signal + noise * random.normal(size=rows))
            noises[f"A{tag:04}"] = unit * noise
    return framed(columns, seed, seconds), noises


def station(rows, seed, stretch=1.0):
    """A pumping station, a row each five minutes: three products, two pumps, square laws and a daily cycle.

    `stretch` widens the range of the load.
    """
    random = np.random.default_rng([seed, 2])
    product = random.integers(3, size=rows)[np.arange(rows) // 310]
    pump = (np.arange(rows) + 100) // 470 % 2
    ambient = 12 + 6 * np.sin(2 * np.pi * np.arange(rows) / 288) + 2 * wandering(random, rows, 200)
    load = 1 + 0.3 * stretch * np.tanh(1.5 * wandering(random, rows, 150))
    flow = load * np.array([60, 100, 80])[product]
    head = 2 + np.array([4e-4, 2e-4, 5e-4])[product] * flow**2
    power = flow * head * np.array([0.10, 0.12])[pump]
    tags = {
        "speed": (1400 * load, 4),
        "flow": (flow, 0.3),
        "head": (head, 0.02),
        "power": (power, 0.3),
        "amps_a": (1.8 * power * (pump == 0), 0.5),
        "amps_b": (1.8 * power * (pump == 1), 0.5),
        "density": (np.array([998.0, 870.0, 1040.0])[product], 2),
        "ambient": (ambient, 0.1),
        "bearing": (ambient + 20 + 0.3 * power, 0.2),
        "lighting": (5 + 3 * np.cos(2 * np.pi * np.arange(rows) / 288), 0.1),
    }
    columns = {name: value + noise * random.normal(size=rows) for name, (value, noise) in tags.items()}
    return framed(columns | {"product": np.array(["water", "oil", "brine"])[product]}, seed, 300)


def with_readings(frame, tag, readings):
    return frame.with_columns(pl.Series(tag, readings))
