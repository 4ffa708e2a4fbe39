"""The plant itself: pump, valve PCV01, header (PIT01), meter FT01, valve LCV01, tank (LIT01), valve FCV03, meter FT03.

Level is in mm and pressure in bar. The flow meters give a pressure difference in mmH2O, which goes with flow squared.
Each valve has a command (D) and a position (Z), in percent. Set-points are not logged.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from offnominal.arrays import Array, kernel

START = datetime(2025, 3, 3)
NOISE = {"PIT01": 0.004, "LIT01": 0.4, "FT03": 1.2, "FT01": 1.2, "PCV01Z": 0.05, "LCV01Z": 0.05, "FCV03Z": 0.05}
TAGS = (*NOISE, "PCV01D", "LCV01D", "FCV03D")
# What a fault can move. A sensor's name biases it, inside its loop. A command's name overrides its controller.
KNOBS = (*TAGS, "pressure set-point", "level set-point", "flow set-point", "leak", "pump head")
_POSITION, _COMMAND, _SET_POINT, _LEAK, _PUMP = 4, 7, 10, 13, 14  # loops go in the order pressure, level, flow
_METER = 3190 / 50  # l/h for each root of a mmH2O
_TANK = 1 / 900  # mm/s for each l/h, in a tank of 0.25 square metres
_WARM_UP = 900


class Fault(NamedTuple):
    what: str
    start: int  # seconds into the run
    seconds: int
    knob: str  # one of KNOBS; for the shape "frozen", a tag
    size: float  # in the knob's units: those of the tag, l/h for flow and leak, bar for the pump
    tags: tuple[str, ...]  # where an engineer should look
    shape: Literal["step", "ramp", "swell", "creep", "bursts", "frozen"] = "step"
    faked: tuple[str, ...] = ()  # logged as they would have read with no fault

    def course(self) -> Array:
        second = np.arange(1, self.seconds + 1)
        shapes = {
            "ramp": second / self.seconds,
            "swell": np.sin(np.pi * second / (self.seconds + 1)),
            "creep": np.interp(second / self.seconds, [0, 0.9, 1], [0, 1, 0]),
            "bursts": second % 30 < 10,
        }
        return self.size * shapes.get(self.shape, np.ones(self.seconds))


def simulate(seconds: int, seed: int = 0, faults: Sequence[Fault] = (), start: datetime = START) -> pl.DataFrame:
    """`time` and TAGS. A seed gives the same operation and noise with faults as without."""
    random, rows = np.random.default_rng(seed), seconds + _WARM_UP
    knobs = np.zeros((rows, len(KNOBS)))
    knobs[:, : len(NOISE)] = random.normal(size=(rows, len(NOISE))) * list(NOISE.values())
    for loop, (low, high) in enumerate([(1.1, 1.3), (400, 500), (950, 1050)]):
        knobs[:, _SET_POINT + loop] = _schedule(random, rows, low, high)
    knobs[:, _PUMP] = _schedule(random, rows, 2.49, 2.51)
    overridden, ripple = np.zeros((rows, 3), np.bool_), random.normal(size=rows)
    healthy = _run(knobs, overridden, ripple)
    periods = [slice(_WARM_UP + fault.start, _WARM_UP + fault.start + fault.seconds) for fault in faults]
    for fault, period in zip(faults, periods):
        knob = KNOBS.index(fault.knob)
        knobs[period, knob] += fault.course()[: len(knobs[period])]
        if _COMMAND <= knob < _SET_POINT:
            overridden[period, knob - _COMMAND] = True
    logged = _run(knobs, overridden, ripple) if faults else healthy
    for fault, period in zip(faults, periods):
        faked = [TAGS.index(tag) for tag in fault.faked]
        logged[period, faked] = healthy[period, faked]
        if fault.shape == "frozen":
            logged[period, TAGS.index(fault.knob)] = logged[period][:1, TAGS.index(fault.knob)]
    time = pl.datetime_range(start, start + timedelta(seconds=seconds), "1s", closed="left", eager=True)
    return pl.DataFrame({"time": time, **dict(sorted(zip(TAGS, logged[_WARM_UP:].round(4).T)))})


def labels(faults: Sequence[Fault], start: datetime = START) -> pl.DataFrame:
    """The faults as a table of start, end (both included), tags and what."""
    second = timedelta(seconds=1)
    rows = [
        (
            start + fault.start * second,
            start + (fault.start + fault.seconds - 1) * second,
            "|".join(fault.tags),
            fault.what,
        )
        for fault in faults
    ]
    return pl.DataFrame(rows, ["start", "end", "tags", "what"], orient="row")


def was_compiled() -> bool:
    """Whether this process compiled the simulator, and found nothing in the cache."""
    return bool(_run.stats.cache_misses)  # type: ignore[attr-defined]


def _schedule(random: np.random.Generator, rows: int, low: float, high: float) -> Array:
    """An operator's set-point: held for 10 to 40 minutes, then ramped to a new value over 5 to 10."""
    moves = rows // 900 + 2
    times = np.cumsum(random.uniform([300, 600], [600, 2400], (moves, 2)))
    return np.interp(np.arange(rows), times, np.repeat(random.uniform(low, high, moves), 2))


@kernel
def _run(knobs: Array, overridden: Array, ripple: Array) -> Array:
    logged = np.empty((len(knobs), _SET_POINT))
    pressure, level, surge = knobs[0, _SET_POINT], knobs[0, _SET_POINT + 1], 0.0
    position, integral = np.full(3, 45.0), np.full(3, 45.0)
    for row in range(len(knobs)):
        knob, reading = knobs[row], logged[row]
        surge += 0.0005 * ripple[row] - surge / 20
        supply = 19.5 * position[0] * max(knob[_PUMP] + surge - pressure, 0.0) ** 0.5
        inflow = 20.3 * position[1] * max(pressure, 0.0) ** 0.5
        outflow = 0.45 * position[2] * (2000 + level) ** 0.5
        truth = (pressure, level, (outflow / _METER) ** 2, (inflow / _METER) ** 2)
        for sensor in range(_COMMAND):
            reading[sensor] = (truth[sensor] if sensor < _POSITION else position[sensor - _POSITION]) + knob[sensor]
        measured = (reading[0], reading[1], _METER * max(reading[2], 0.0) ** 0.5)
        for loop in range(3):
            error = knob[_SET_POINT + loop] - measured[loop]
            proportional, reset = ((12.0, 1.0), (0.4, 0.002), (0.01, 0.003))[loop]
            if overridden[row, loop]:
                command = integral[loop] + knob[_COMMAND + loop]
            else:
                integral[loop] = min(max(integral[loop] + reset * error, 0.0), 100.0)
                command = integral[loop] + proportional * error
            if loop == 1:
                command += position[2] - 45  # the inlet valve is fed forward from the outlet valve
            reading[_COMMAND + loop] = min(max(command, 0.0), 100.0)
            position[loop] += 0.25 * (reading[_COMMAND + loop] - position[loop])
        pressure += 1.5e-4 * (supply - inflow)
        level = min(max(level + _TANK * (inflow - outflow - knob[_LEAK]), 0.0), 720.0)
    return logged
