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

[detectors.circuit]
kind = "kalman"
hold = "5min"  # how long a level that a leak has lowered stays in alarm, once the leak has stopped

[detectors.circuit.parameters]  # rough starting values; fit estimates them, and the noise
supply = 1
head = 3  # of the pump, in bar
inlet = 1
outlet = 0.01
stiffness = 0.001
rise = 0.02

[detectors.circuit.definitions]  # flows, as the root of a meter's reading
inflow = "inlet * LCV01Z * sqrt(pressure)"
outflow = "outlet * FCV03Z * sqrt(2000 + level)"

[detectors.circuit.derivatives]  # per second
pressure = "stiffness * (supply * PCV01Z * sqrt(head + surge - pressure) - inflow)"
surge = "-surge / 20"  # the pump's head wanders
level = "rise * (inflow - outflow)"

[detectors.circuit.measurements]
PIT01 = "pressure"
LIT01 = "level"
FT01 = "inflow^2"
FT03 = "outflow^2"

[fusion]
tree = "max(plant, circuit)"
"""


def scenario(seed: int) -> Scenario:
    faults, next_day = demo_faults(seed), START + timedelta(days=1)
    test = simulate(DEMO_SECONDS, 2 * seed + 1, faults, next_day)
    return Scenario(simulate(86_400, 2 * seed), test, labels(faults, next_day), CONFIG)
