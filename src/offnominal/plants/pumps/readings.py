"""What the network's sensors read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.plants.pumps.network import known_ranges, numbered, simulate

FLOW_NOISE, PRESSURE_NOISE = 0.75, 0.2  # l/min, kPa
SOURCE_BOUNDS = (0.6, 1.4)  # atm


def noise(lines: int = 4, line_meters: bool = False) -> dict[str, float]:
    """Each sensor's standard deviation. The article has no flow meters on the lines."""
    flows = ["FLOW", *numbered("FLOW", lines * line_meters)]
    return dict.fromkeys(flows, FLOW_NOISE) | dict.fromkeys(numbered("PRESSURE", lines), PRESSURE_NOISE)


def operating_points(generator: np.random.Generator, rows: int, lines: int = 4) -> dict[str, Array]:
    return {name: generator.uniform(*bounds, rows) for name, bounds in known_ranges(lines).items()}


def source_pressures(generator: np.random.Generator, lines: int = 4) -> dict[str, float]:
    return {name: generator.uniform(*SOURCE_BOUNDS) for name in numbered("SOURCE", lines)}


def measure(
    generator: np.random.Generator, inputs: Mapping[str, Any], sensors: Mapping[str, float]
) -> dict[str, Array]:
    """The physics model's outputs, with the sensors' noise."""
    truth = simulate(**inputs)
    return {name: generator.normal(truth[name], deviation) for name, deviation in sensors.items()}


def healthy(
    generator: np.random.Generator, rows: int, sources: Mapping[str, float], sensors: Mapping[str, float]
) -> dict[str, Array]:
    """Tags at operating points drawn evenly from the whole range."""
    known = operating_points(generator, rows, len(sources))
    return known | measure(generator, {**known, **sources}, sensors)
