"""A fitted `surrogate` detector from arrays by tag."""

import numpy as np
import polars as pl

import offnominal
from offnominal.config import Choices, Config

PUMP = {
    "uncertain": {"k": [0.5, 2.0], "head": [0, 30]},
    "outputs": {"FLOW": "k*sqrt(SPEED - head)"},
    "noise": {"FLOW": 0.75},
}


def frame(tags):
    rows = len(next(iter(tags.values())))
    return pl.DataFrame({"time": np.datetime64("2025-01-01", "us") + np.arange(rows) * np.timedelta64(1, "m")} | tags)


def pump_tags(rows, seed=0, speeds=(35, 100)):
    generator = np.random.default_rng(seed)
    speed = generator.uniform(*speeds, rows)
    return {"SPEED": speed, "FLOW": generator.normal(1.2 * np.sqrt(speed - 12), 0.75)}


def model(tags, **settings):
    return offnominal.fit(frame(tags), Config(Choices(detectors={"pump": {"kind": "surrogate", **settings}})))


def detector(tags, **settings):
    return model(tags, **settings).detectors["pump"]
