"""Small plants and shortcuts for testing the detector without the pipeline."""

import numpy as np
from scipy.signal import lfilter

from offnominal.data.block import Block, Quality
from offnominal.data.schema import Schema, Tag
from offnominal.detectors.kalman import Kalman
from offnominal.detectors.kalman.settings import KalmanSettings
from offnominal.detectors.training import Training
from offnominal.plants import boiler
from offnominal.records import checked

TANK = {
    "parameters": {"a": 0.02, "b": 0.02},
    "derivatives": {"level": "a*sqrt(FT01) - b*sqrt(FT03)"},
    "measurements": {"LIT01": "level"},
}
LAG = {"parameters": {"k": 3, "tau": 20}, "derivatives": {"x": "(k*u - x)/tau"}, "measurements": {"y": "x"}}


def lag(delay=0, rows=4000, wander=0.0):
    random, pole = np.random.default_rng(0), np.exp(-1 / 20)
    u = np.repeat(random.uniform(0.5, 2, rows // 100), 100)
    x = lfilter([0, 1], [1, -pole], 3 * (1 - pole) * np.roll(u, delay) + random.normal(0, 0.01, rows))
    return {"u": u, "y": x + random.normal(0, 0.05, rows) + wander * np.sin(np.arange(rows))}


def tank(seconds, seed, faults=()):
    run = boiler.simulate(seconds, seed, faults)
    return {tag: run[tag].to_numpy().copy() for tag in boiler.TAGS}


def schema(tags, seconds=1):
    return Schema(tags=tuple(Tag(name=name) for name in sorted(tags)), step=int(seconds * 1e6), gap=10**9)


def block(tags):
    values = np.column_stack([tags[name] for name in sorted(tags)]).astype(float)
    quality = np.where(np.isnan(values), Quality.BAD, Quality.FRESH).astype(np.uint8)
    return Block(np.arange(len(values)) * 10**6, values, quality)


def fit(settings, tags, seconds=1):
    return Kalman.fit(checked(KalmanSettings, settings, "tank"), Training.of(schema(tags, seconds), block(tags)))
