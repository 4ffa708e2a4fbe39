"""A boiler's water circuit with level, flow and pressure loops, after the P1 process of the HAI testbed.

simulate(seconds, seed, faults)     a frame with a row each second
demo_faults(seed), attacks(seed)    lists of `Fault`; `labels(faults)` gives their table
"""

from datetime import timedelta
from functools import partial
from pathlib import Path

import polars as pl

from offnominal.plants.boiler.circuit import NOISE, START, TAGS, Fault, labels, simulate
from offnominal.plants.boiler.faults import ATTACK_SECONDS, DEMO_SECONDS, attacks, demo_faults
from offnominal.plants.scenario import Scenario
lazy from offnominal.model import Model
lazy from offnominal.result import Result

__all__ = ["ATTACK_SECONDS", "CONFIG", "NOISE", "TAGS", "Fault", "attacks", "labels", "scenario", "simulate"]

CONFIG = """\
[detectors.plant]
kind = "learned"

[detectors.tank]
kind = "kalman"
filter = "ekf"
parameters = { a = 0.02, b = 0.02 }  # starting values; fit estimates them, and the noise
derivatives = { level = "a*sqrt(FT01) - b*sqrt(FT03)" }  # per second; other names are tags
measurements = { LIT01 = "level" }
hold = "4min"  # how long a level that a leak has lowered stays in alarm, once the leak has stopped

[fusion]
tree = "max(plant, tank)"
"""


def scenario(seed: int) -> Scenario:
    faults, next_day = demo_faults(seed), START + timedelta(days=1)
    test = simulate(DEMO_SECONDS, 2 * seed + 1, faults, next_day)
    table = labels(faults, next_day)
    epilogue = partial(_only_by_equations, table)
    return Scenario(simulate(86_400, 2 * seed), test, table, CONFIG, epilogue=epilogue)


def _only_by_equations(faults: pl.DataFrame, folder: Path, model: Model, result: Result) -> list[str]:
    scores, said = result.detector_scores().fill_nan(0), []
    for start, end, _, what in faults.rows():
        peaks = scores.filter(pl.col("time").is_between(start, end)).max()
        if peaks["plant"][0] < 1 <= peaks["tank"][0]:
            said.append(f"Only the equations noticed that {what}.")
    return said
