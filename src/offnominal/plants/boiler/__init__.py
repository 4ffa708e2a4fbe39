"""A boiler's water circuit with level, flow and pressure loops, after the P1 process of the HAI testbed.

simulate(seconds, seed, faults)     a frame with a row each second
demo_faults(seed), attacks(seed)    lists of `Fault`; `labels(faults)` gives their table
"""

from datetime import timedelta

from offnominal.plants.boiler.circuit import NOISE, START, TAGS, Fault, labels, simulate
from offnominal.plants.boiler.faults import ATTACK_SECONDS, DEMO_SECONDS, attacks, demo_faults
from offnominal.plants.scenario import Scenario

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
hold = "3min"  # how long a level that a leak has lowered stays in alarm, once the leak has stopped

[fusion]
tree = "max(plant, tank)"
"""


def scenario(seed: int) -> Scenario:
    faults, next_day = demo_faults(seed), START + timedelta(days=1)
    test = simulate(DEMO_SECONDS, 2 * seed + 1, faults, next_day)
    return Scenario(simulate(86_400, 2 * seed), test, labels(faults, next_day), CONFIG)
