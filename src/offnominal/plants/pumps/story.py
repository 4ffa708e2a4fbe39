"""Two healthy weeks, then three days with a leak, a worn pump and a drifting meter."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.plants.pumps import network, readings
from offnominal.plants.pumps.article import write_figures
from offnominal.plants.scenario import Scenario

_LINES, _DAY, _SHIFT = 4, 288, 24  # a row is five minutes, and the set points change every two hours
_TRAIN_ROWS, _TEST_ROWS, _FAULT_ROWS = 14 * _DAY, 3 * _DAY, 72
_START, _STEP = np.datetime64("2025-03-03", "us"), np.timedelta64(5, "m")


def scenario(seed: int = 0) -> Scenario:
    generator, noise = np.random.default_rng(seed), readings.noise(_LINES, line_meters=True)
    rows = _TRAIN_ROWS + _TEST_ROWS
    sources = readings.source_pressures(generator, _LINES)
    known = {
        name: values.repeat(_SHIFT) for name, values in readings.operating_points(generator, rows // _SHIFT).items()
    }
    leaking, worn, drifting = generator.permutation(_LINES)[:3] + 1
    firsts = _TRAIN_ROWS + _DAY * np.arange(3) + generator.integers(_DAY // 4, _DAY // 2, 3)

    def growing(fault: int, over: int, size: float) -> Array:
        since = np.arange(rows) - firsts[fault]
        return size * np.clip((since + 1) / over, 0, 1) * (since < _FAULT_ROWS)

    leak, wear, drift = generator.uniform([6, 0.12, 3], [10, 0.15, 4])
    faults = {f"LEAK{leaking}": growing(0, 1, leak), f"WEAR{worn}": growing(1, _FAULT_ROWS // 3, wear)}
    tags = known | readings.measure(generator, known | sources | faults, noise)
    tags[f"PRESSURE{drifting}"] += growing(2, _FAULT_ROWS, drift)
    frame = pl.DataFrame({"time": _START + _STEP * np.arange(rows)} | tags)
    labels = {
        "start": frame["time"][firsts],
        "end": frame["time"][firsts + _FAULT_ROWS - 1],
        "tags": [f"FLOW{leaking}|FLOW", f"FLOW{worn}|FLOW", f"PRESSURE{drifting}"],
        "what": [
            f"a leak of {leak:.0f} l/min from line {leaking}",
            f"pump {worn} wears, and loses {wear:.0%} of its head in two hours",
            f"the meter PRESSURE{drifting} drifts by {drift:.1f} kPa in six hours",
        ],
    }
    config = f"""\
[detectors.pumps]
kind = "surrogate"
function = "offnominal.plants.pumps:simulate"
uncertain = {_inline(network.source_ranges(_LINES))}
known = {_inline(network.known_ranges(_LINES))}
noise = {_inline(noise)}
level = 0.95
"""
    epilogue = partial(write_figures, sources, seed)
    return Scenario(frame[:_TRAIN_ROWS], frame[_TRAIN_ROWS:], pl.DataFrame(labels), config, epilogue=epilogue)


def _inline(table: Mapping[str, object]) -> str:
    pairs = (f"{name} = {list(value) if isinstance(value, tuple) else value}" for name, value in table.items())
    return f"{{ {', '.join(pairs)} }}"
