"""The user's model of the plant, as equations or as a surrogate, behind one way of evaluating it.

The numerics see each uncertain input as a *position*: 0 at its lower bound and 1 at its upper one.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.surrogate.emulator import Emulator
from offnominal.detectors.surrogate.search import Watch
from offnominal.equations import Calculation, derivative, parse
from offnominal.errors import InputError, nearest
from offnominal.records import Record
from offnominal.words import listing, number

States = Mapping[str, Sequence[str]]  # of each text tag, in the order of their codes
Point = Mapping[str, float | str]  # a value, or a state, for each known input


def point_text(at: Point) -> str:
    return listing([f"{name} = {value:{'' if isinstance(value, str) else 'g'}}" for name, value in at.items()], 9)


class Simulator(Record):
    known: tuple[str, ...]
    uncertain: tuple[str, ...]
    outputs: tuple[str, ...]
    reach: Array  # (known, 2) the range of each known input in which the model holds
    bounds: Array  # (uncertain, 2)
    error: Array  # (outputs,) root mean square, on runs that the surrogate did not see; 0 for equations
    source: tuple[str, ...] | Emulator  # an equation for each output, or the surrogate
    states: dict[str, tuple[str, ...]] = {}  # of the known inputs that are text

    def predict(self, known: Array, position: Array) -> Array:
        """(..., known) and (..., uncertain), broadcast together, to (..., outputs)."""
        if isinstance(self.source, Emulator):
            return self.source.evaluate(known, position)[0]
        return self._calculate(self._calculations[0], known, position)

    def linearise(self, known: Array, position: Array) -> tuple[Array, Array]:
        """The outputs, and their slopes in the position: (..., outputs, uncertain)."""
        if isinstance(self.source, Emulator):
            return self.source.evaluate(known, position, slopes=True)
        results = self._calculate(self._calculations[1], known, position)
        results = results.reshape(*results.shape[:-1], len(self.outputs), 1 + len(self.uncertain))
        return results[..., 0].copy(), results[..., 1:] * self.widths

    def watch(self, known: Array, outputs: Array) -> Watch:
        """For problems that watch these outputs (problems, terms), at one operating point or at one each."""

        def linearised(among: Array, position: Array) -> tuple[Array, Array]:
            values, slopes = self.linearise(known if known.ndim == 1 else known[among], position)
            picks = np.arange(len(among))[:, None], outputs[among]
            return np.ascontiguousarray(values[picks]), np.ascontiguousarray(slopes[picks])

        return linearised

    def covers(self, known: Array) -> Array:
        """Whether each operating point is complete, and within the model's range."""
        return np.asarray(((known >= self.reach[:, 0]) & (known <= self.reach[:, 1])).all(axis=-1))

    def operating_point(self, at: Point) -> Array:
        """The known inputs in order, or a refusal."""
        for name in at:
            if name not in self.known:
                raise InputError(f'"{name}" is not a known input of the model.{nearest(name, self.known)}')
        point = np.array([self._value(name, at.get(name, math.nan)) for name in self.known])
        if missing := [name for name, value in zip(self.known, point) if not math.isfinite(value)]:
            raise InputError(f"The operating point needs a value for {listing(missing)}.")
        for column, (value, (low, high)) in enumerate(zip(point, self.reach)):
            if not low <= value <= high:
                raise InputError(self.out_of_range(column, value))
        return point

    def numbers(self, name: str, values: Any) -> Array:
        """A column of a frame, with each state as its code, and any other text as NaN."""
        column = np.asarray(values)
        if name not in self.states or column.dtype.kind in "fiu":
            return column.astype(np.float64)
        return np.select([column == state for state in self.states[name]], range(len(self.states[name])), np.nan)

    def out_of_range(self, column: int, value: float) -> str:
        if self.known[column] in self.states:
            return f"Cannot judge: {self.known[column]} is in a state that the model was not run in."
        shown, low, high = (number(part, np.ptp(self.reach[column]) / 10) for part in (value, *self.reach[column]))
        return f"Cannot judge: {self.known[column]} is {shown}, outside the model's range of {low} to {high}."

    def output(self, name: str) -> int:
        if name not in self.outputs:
            raise InputError(
                f'The model has no output "{name}".{nearest(name, self.outputs)} It has {listing(self.outputs)}.'
            )
        return self.outputs.index(name)

    def in_units(self, position: Array) -> Array:
        return self.bounds[:, 0] + position * self.widths

    @cached_property
    def widths(self) -> Array:
        return self.bounds[:, 1] - self.bounds[:, 0]

    @cached_property
    def _calculations(self) -> tuple[Calculation, Calculation]:
        """Of the outputs alone, and of each output followed by its slopes."""
        assert not isinstance(self.source, Emulator)
        trees = [parse(text) for text in self.source]
        sloped = [part for tree in trees for part in (tree, *(derivative(tree, name) for name in self.uncertain))]
        return Calculation(trees), Calculation(sloped)

    def _value(self, name: str, given: float | str) -> float:
        if states := self.states.get(name):
            if given not in states:
                raise InputError(f"The operating point needs a state for {name}. Its states are {listing(states, 10)}.")
            return float(states.index(given))
        try:
            return float(given)
        except TypeError, ValueError:
            raise InputError(f'{name} takes a number, such as 1.5, not "{given}".') from None

    def _calculate(self, calculation: Calculation, known: Array, position: Array) -> Array:
        uncertain = self.in_units(position)
        values = {name: known[..., column] for column, name in enumerate(self.known)}
        values |= {name: uncertain[..., column] for column, name in enumerate(self.uncertain)}
        results = calculation(values)
        stacked = np.empty((*np.broadcast_shapes(known.shape[:-1], position.shape[:-1]), len(results)))
        for column, result in enumerate(results):
            stacked[..., column] = result
        stacked[np.isinf(stacked)] = np.nan
        return stacked.clip(-1e100, 1e100, out=stacked)  # so that squares do not overflow
