"""A satellite in low orbit: telemetry and an event log, with faults in one variable, in correlated ones and in subsets.

The test days also bring radiation hits, which upset one temperature sensor at a time. They are no faults, and a plain
max of the detectors alarms on them.
"""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from offnominal.arrays import Array
from offnominal.model import Model
from offnominal.plants.scenario import Scenario
from offnominal.result import Result

STEP = timedelta(seconds=30)
ORBIT = 198  # rows
WHEELS = ("WHEEL_X", "WHEEL_Y", "WHEEL_Z")
PANELS = ("PANEL_1", "PANEL_2", "PANEL_3", "PANEL_4", "PANEL_5")
_MODES = {"IDLE": 40, "WARM_UP": 10, "MEASURE": 70, "DOWNLINK": 20}  # in turn, each for about so many rows
_FAULT_ROWS = 60
FAULTS = {
    "One variable: the battery's voltage sags": ("BATTERY",),
    "Correlated variables: a vibration loads all three wheels": WHEELS,
    "A subset: a failed heater cools three of the five panels": PANELS[:3],
    "One variable: the radar skips its warm-up": ("MODE",),
    "Another subset: stray light warms three other panels": PANELS[2:],
    "In the log alone: the memory unit reports an error": (),
}
CONFIG = """\
[detectors.battery]
kind = "mlp"
tags = ["BATTERY"]

[detectors.wheels]
kind = "arma"
each = "WHEEL_*"

[detectors.panels]
kind = "arma"
each = "PANEL_*"

[detectors.modes]
kind = "markov"

[detectors.events]
kind = "log"

[fusion]
tree = "max(battery, negotiate(wheels), vote(panels), modes, events)"
"""


def scenario(seed: int) -> Scenario:
    random, start = np.random.default_rng(seed), datetime(2024, 2, 1)
    train, test = _healthy(random, 60 * ORBIT), _healthy(random, 30 * ORBIT)
    later = start + 60 * ORBIT * STEP
    train_lines, test_lines, faults = _lines(random, train), _lines(random, test), []
    for number, (what, tags) in enumerate(FAULTS.items()):
        first = int((2 + 4.5 * number) * ORBIT + random.integers(ORBIT // 2))
        if tags == ("MODE",):
            first += int(np.argmax((test["MODE"][first:-1] == "IDLE") & (test["MODE"][first + 1 :] == "WARM_UP"))) + 1
            test["MODE"][first : first + 2 * _MODES["WARM_UP"]] = "MEASURE"
        elif not tags:
            test_lines.append(
                (first, "MMFUmon", "Error", "Uncorrectable fault in memory bank 3,\n    bank switched off")
            )
        for tag in tags if tags != ("MODE",) else ():
            test[tag][first : first + _FAULT_ROWS] += _upset(random, tag, what)
        faults.append((later + first * STEP, later + (first + _FAULT_ROWS + 10) * STEP, "|".join(tags), what))
        test[random.choice(PANELS)][first + 2 * ORBIT] += random.uniform(3, 6)  # a radiation hit
    labels = pl.DataFrame(faults, ["start", "end", "tags", "what"], orient="row")
    logs = _log(start, train_lines), _log(later, test_lines)
    return Scenario(_frame(start, train), _frame(later, test), labels, CONFIG, logs, _beside_max)


def _healthy(random: np.random.Generator, rows: int) -> dict[str, Array]:
    def wander(memory: float, noise: float) -> Array:
        return lfilter([noise], [1, -memory], random.normal(size=rows))

    phase = 2 * np.pi * np.arange(rows) / ORBIT
    stays = [[mode] * round(usual * random.uniform(0.85, 1.15)) for mode, usual in [*_MODES.items()] * (rows // 100)]
    tags = {"MODE": np.concatenate(stays)[:rows], "BATTERY": 31 + 1.5 * np.tanh(2 * np.sin(phase)) + wander(0.3, 0.02)}
    tags |= {wheel: 0.4 + wander(0.7, 0.01) for wheel in WHEELS}
    return tags | {panel: 18 + 0.3 * np.sin(phase + turn) + wander(0.6, 0.15) for turn, panel in enumerate(PANELS)}


def _upset(random: np.random.Generator, tag: str, what: str) -> Array:
    size = random.uniform(1, 1.3) * np.ones(_FAULT_ROWS)
    if tag in WHEELS:
        return 0.03 * size * random.normal(size=_FAULT_ROWS)
    return size * np.linspace(-0.5, 0, _FAULT_ROWS) if tag == "BATTERY" else size * (-1.5 if "cools" in what else 1.5)


def _lines(random: np.random.Generator, tags: dict[str, Array]) -> list[tuple[int, str, str, str]]:
    """Each line's row, source, level and message."""
    modes, lines = tags["MODE"], []
    for row in np.flatnonzero(modes[1:] != modes[:-1]).tolist():
        command = f"TC: SSC0900{list(_MODES).index(modes[row + 1])}, APID: 812, SSC: {13_000 + row}"
        lines.append((row, "CMDHveri", "Information", f"{command}\n    set stage: EV_APP_ACCEPT status to: PASSED"))
        if "DOWNLINK" in modes[row : row + 2]:
            link = "TC: UP, TM: GREEN" if modes[row + 1] == "DOWNLINK" else "TC: NO RF, TM: GREEN"
            lines.append((row, "NCDUadmi", "Information", f"Commanding link status set to: {link}"))
    for row in range(0, len(modes), 10):
        lines.append((row, "TMstore", "Information", f"Housekeeping stored, {random.normal(480, 12):.0f} packets"))
    for row in np.flatnonzero(random.random(len(modes)) < 0.004).tolist():
        lines.append((row, "NCDUadmi", "Warning", f"Data gap on TM link VC 250/0,\n    Size: {random.integers(5, 30)}"))
    return lines


def _log(start: datetime, lines: list[tuple[int, str, str, str]]) -> str:
    return "".join(
        f"{start + row * STEP:%Y-%m-%d %H:%M:%S}.000 {source} {level} {message}\n"
        for row, source, level, message in sorted(lines, key=lambda line: line[0])
    )


def _frame(start: datetime, tags: dict[str, Array]) -> pl.DataFrame:
    time = pl.datetime_range(start, start + (len(tags["MODE"]) - 1) * STEP, STEP, eager=True)
    return pl.DataFrame({"time": time} | tags)


def _beside_max(folder: Path, model: Model, result: Result) -> list[str]:
    plain = model.with_tree(None).detect(folder / "test.parquet", folder / "test.log")
    words = ["offnominal", "tune", "plant.model", "test.parquet", "--log", "test.log", "--labels", "test.events.csv"]
    return [
        "",
        f"Radiation also upsets single panel sensors. The tree raises {len(result.alarms)} alarms, and a plain max "
        f"raises {len(plain.alarms)}. To learn a tree from the labels instead, run in {folder}:",
        f"  {' '.join(words)} -o tuned.model",
    ]
