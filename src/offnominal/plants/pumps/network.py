"""A steady water network: pumped lines that rise to one junction, and a pipe from there to a collector.

Inputs are COLLECTOR and SOURCE1.. (atm, absolute) and SPEED1.. (rpm). Outputs are FLOW at the collector and FLOW1..
(l/min), and PRESSURE1.. at the pumps' outlets (kPa, absolute). Beyond four lines, the four layouts repeat.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from offnominal.arrays import Array

ATMOSPHERE = 101.325  # kPa
DENSITY, VISCOSITY = 998.21, 1.0034e-6  # kg/m³, m²/s
METRE = DENSITY * 9.81 / 1000  # kPa in a metre of water
BORE, ROUGHNESS, FITTINGS = 0.1016, 15e-6, 1.0  # m
LAYOUTS = np.array([[41, 153, 12], [61, 126, 11], [52, 162, 15], [55, 150, 12.6]])  # suction, rising pipe, rise; m
COLLECTION_PIPE, COLLECTION_RISE = 12.0, 3.0  # m
CURVE_FLOWS = np.array([16.67, 23.33, 30, 40, 53.33, 60])
CURVE_SPEEDS = np.array([2450, 2800, 3150, 3500])
CURVE_HEADS = np.array(  # m, at each flow and speed
    [
        [25, 32.7, 42.5, 50],
        [24, 31.7, 41, 49],
        [22.7, 30.5, 39, 47.5],
        [20, 28, 36, 45],
        [15.7, 24, 32, 40],
        [12.5, 21, 29.5, 37.5],
    ]
)


def known_ranges(lines: int = 4) -> dict[str, tuple[float, float]]:
    return {"COLLECTOR": (1.0, 1.5)} | dict.fromkeys(numbered("SPEED", lines), (2450.0, 3000.0))


def source_ranges(lines: int = 4) -> dict[str, tuple[float, float]]:
    return dict.fromkeys(numbered("SOURCE", lines), (0.5, 1.5))


def numbered(stem: str, lines: int) -> list[str]:
    return [f"{stem}{line}" for line in range(1, lines + 1)]


def simulate(**inputs: Any) -> dict[str, Array]:
    """The outputs, for numbers or for arrays of them. There are as many lines as speeds.

    Faults are optional inputs: WEAR1.. is the share of its head that a pump has lost, and LEAK1.. the l/min that
    escape at its outlet, before the line's meters.
    """
    lines = sum(name.startswith("SPEED") for name in inputs)
    speed, source, wear, leak = (_by_line(inputs, stem, lines) for stem in ("SPEED", "SOURCE", "WEAR", "LEAK"))
    suction, rising, rise = LAYOUTS[np.arange(lines) % len(LAYOUTS)].T
    collector = np.asarray(inputs["COLLECTOR"])[..., None] * ATMOSPHERE + METRE * COLLECTION_RISE

    def offered(flow: Array) -> Array:
        """The pressure that each line brings to the junction."""
        lift = METRE * ((1 - wear) * _head(flow, speed) - rise)
        return source * ATMOSPHERE + lift - _friction(flow, suction) - _friction(flow - leak, rising)

    def junction(total: Array) -> Array:
        return collector + _friction(total, COLLECTION_PIPE)

    flow, nudge = np.full(lines, 60.0), 1e-4
    for _ in range(50):  # Newton's method; the lines meet only at the junction, so its matrix is diagonal plus rank one
        total = (flow - leak).sum(-1, keepdims=True)
        brought, needed = offered(flow), junction(total)
        give, stiffness = nudge / (brought - offered(flow + nudge)), (junction(total + nudge) - needed) / nudge
        alone = give * (brought - needed)
        change = alone - give * stiffness * alone.sum(-1, keepdims=True) / (1 + stiffness * give.sum(-1, keepdims=True))
        if np.abs(change).max() < 1e-7:
            break
        flow = flow + change
    pressure = needed + METRE * rise + _friction(flow - leak, rising)
    names = ["FLOW", *numbered("FLOW", lines), *numbered("PRESSURE", lines)]
    return dict(zip(names, np.moveaxis(np.concatenate([total, flow - leak, pressure], -1), -1, 0)))


def _by_line(inputs: Mapping[str, Any], stem: str, lines: int) -> Array:
    return np.stack(np.broadcast_arrays(*(inputs.get(name, 0.0) for name in numbered(stem, lines))), -1)


def _head(flow: Array, speed: Array) -> Array:
    """The pump's table, read bilinearly and continued in straight lines past its edges."""
    (row, down), (column, across) = _cell(CURVE_FLOWS, flow), _cell(CURVE_SPEEDS, speed)
    upper, lower = (
        CURVE_HEADS[at, column] * (1 - across) + CURVE_HEADS[at, column + 1] * across for at in (row, row + 1)
    )
    return upper * (1 - down) + lower * down


def _cell(edges: Array, value: Array) -> tuple[Array, Array]:
    index = np.searchsorted(edges[1:-1], value)
    return index, (value - edges[index]) / (edges[index + 1] - edges[index])


def _friction(flow: Array, length: Array | float) -> Array:
    """The kPa lost in a pipe: laminar below a Reynolds number of 2,000, Haaland's above 4,000, blended between."""
    velocity = flow / 60_000 / (np.pi * BORE**2 / 4)
    reynolds = np.maximum(np.abs(velocity) * BORE / VISCOSITY, 1e-9)
    haaland = (1.8 * np.log10(6.9 / np.maximum(reynolds, 2000) + (ROUGHNESS / BORE / 3.7) ** 1.11)) ** -2
    turbulent = np.clip(reynolds / 2000 - 1, 0, 1)
    factor = (1 - turbulent) * 64 / reynolds + turbulent * haaland
    return factor * (length + FITTINGS) / BORE * DENSITY * velocity * np.abs(velocity) / 2000
