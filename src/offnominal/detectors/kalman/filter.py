"""A system with values for its parameters and noises, ready to run over rows."""

from functools import cached_property
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.kalman.kernels import layout
from offnominal.detectors.kalman.kernels.layout import Trace, Verdict, plain, viewed
from offnominal.detectors.kalman.kernels.loop import run
from offnominal.detectors.kalman.system import System
from offnominal.detectors.protocol import Evidence, State
from offnominal.equations import Calculation, compiled
from offnominal.errors import InputError
from offnominal.records import Record
from offnominal.words import SECOND

_NO_TRACE = Trace(*np.empty((4, 0, 0)))
_NO_VERDICT = Verdict(*Evidence.blank(0, 0)[:4], np.empty((0, 0), np.uint8))


class Filter(Record):
    system: System
    parameters: Array
    states: Array  # rows of STATE_FIT
    sensors: Array  # rows of SENSOR_FIT
    settle: int = 0  # readings of a sensor that only find the state, and are not judged
    gate: float = 0.0  # the evidence at which a sensor is no longer believed; 0 for a textbook filter
    hold: float = 0.0  # rows for which a gradual offset must be steady to be accepted
    longest: float = 0.0  # rows after which any offset is

    def records(self) -> tuple[Array, Array]:
        """Copies of `states` and `sensors`, with their fields by name."""
        return viewed(self.states.copy(), layout.STATE_FIT), viewed(self.sensors.copy(), layout.SENSOR_FIT)

    @cached_property
    def _plant(self) -> Array:
        system, module, plant = self.system, compiled(self.system.source), np.zeros(1, layout.PLANT)
        states, sensors = self.records()
        fields: dict[str, Any] = {
            "move": module.move.address,
            "sense": module.sense.address,
            "n": len(system.states),
            "m": len(system.sensors),
            "curved": system.curved,
            "unscented": system.unscented,
            "seconds": system.step / SECOND if system.continuous else 0.0,
            "settle": self.settle,
            "gate": self.gate,
            "hold": self.hold,
            "longest": self.longest,
            "parameters": self.parameters,
            "columns": [system.columns[tag] for tag in system.sensors],
            "states": states,
            "sensors": sensors,
        }
        for name, value in fields.items():
            plant[name].reshape(-1)[: np.size(value)] = value
        return plant

    @cached_property
    def _feed(self) -> Calculation:
        return self.system.feed(self.parameters.tolist())

    def __getstate__(self) -> dict:
        return Record.__getstate__(self.but())  # without the cached addresses, which mean nothing in another process

    def start(self) -> State:
        return self._feed.start() | {"memory": plain(np.zeros(1, layout.MEMORY))}

    def trace(self, state: State, block: Block) -> Trace:
        rows = len(block.time)
        trace = Trace(*np.empty((2, rows, len(self.sensors))), *np.empty((2, rows, len(self.states))))
        self._run(state, block, trace, _NO_VERDICT)
        return trace

    def judge(self, state: State, block: Block, evidence: Evidence) -> Array:
        """Fill in the evidence, and return the news of each row and sensor."""
        news = np.zeros(evidence.parts.shape, np.uint8)
        self._run(state, block, _NO_TRACE, Verdict(*evidence[:4], news))
        return news

    def _run(self, state: State, block: Block, trace: Trace, verdict: Verdict) -> None:
        if max(self.system.columns.values()) >= block.values.shape[1]:
            raise InputError("The filter reads a tag that its model does not have. Fit the model again.")
        tags = {name: block.values[:, self.system.columns[name]] for name in self._feed.names}
        inputs = np.empty((len(self.system.inputs), len(block.time)))
        for at, column in enumerate(self._feed(tags, state)):
            inputs[at] = column
        run(self._plant, viewed(state["memory"], layout.MEMORY), inputs, block.values, block.quality, trace, verdict)
