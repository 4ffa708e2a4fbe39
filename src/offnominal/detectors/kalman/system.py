"""The user's equations, checked and compiled."""

from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from offnominal.arrays import Array
from offnominal.data.schema import Schema
from offnominal.detectors.kalman.kernels.layout import MOST, MOST_INPUTS
from offnominal.detectors.kalman.settings import KalmanSettings
from offnominal.equations import (
    Calculation,
    Node,
    Scope,
    derivative,
    names,
    parse,
    split_windows,
    statements,
    substitute,
    written,
)
from offnominal.equations.calculation import Values
from offnominal.equations.tree import ZERO, fold, named
from offnominal.errors import InputError, nearest
from offnominal.records import Record
from offnominal.words import listing

Names = Annotated[tuple[str, ...], Field(max_length=MOST)]
_calculation = lru_cache(maxsize=32)(Calculation)  # most parameters leave the inputs as they were
_SIGNATURE = '@numba.cfunc("void(CPointer(float64), CPointer(float64))", cache=CACHED, error_model="numpy")'


class System(Record):
    """States, how they move and how they are read. All other names in the equations are parameters or input tags."""

    states: Names
    sensors: Names
    parameters: Names
    equations: tuple[str, ...]  # one for each state, then one for each sensor
    continuous: bool
    unscented: bool
    step: int
    columns: dict[str, NonNegativeInt]  # of the tags used

    @model_validator(mode="after")
    def _fits_the_kernel(self) -> Self:
        """Compiled code checks no index, and a model file may come from anywhere."""
        if len(self.equations) != len(self.states) + len(self.sensors):
            raise ValueError("there must be one equation for each state and sensor")
        return self

    @classmethod
    def of(cls, settings: KalmanSettings, schema: Schema) -> Self:
        table, dynamics = (
            ("derivatives", settings.derivatives) if settings.derivatives else ("updates", settings.updates)
        )
        own = [*dynamics, *settings.parameters, *settings.definitions]
        for name in own:
            if own.count(name) > 1 or name in schema.columns:
                raise InputError(
                    f'"{name}" has two meanings. States, parameters and definitions need names of their own.'
                )
        scope = Scope.of(schema, own, settings.definitions)
        trees = [scope.parse(text, f"{table}.{name}") for name, text in dynamics.items()]
        trees += [scope.parse(text, f"measurements.{name}") for name, text in settings.measurements.items()]
        used = names(*trees)
        system = cls(
            states=tuple(dynamics),
            sensors=tuple(settings.measurements),
            parameters=tuple(settings.parameters),
            equations=tuple(map(written, trees)),
            continuous=bool(settings.derivatives),
            unscented=settings.filter == "ukf",
            step=schema.step,
            columns={tag: schema.column(tag) for tag in [*settings.measurements, *used] if tag not in own},
        )
        system._check(settings)
        return system

    def _check(self, settings: KalmanSettings) -> None:
        _only(self.sensors, self.columns, "measurements", "tag")
        _only(self.parameters, names(*self.trees), "parameters", "name in any equation")
        _only(settings.initial, self.states, "initial", "state")
        _only(settings.noise, self.states + self.sensors, "noise", "state or measured tag")
        if isinstance(settings.limit, dict):
            _only(settings.limit, self.sensors, "limit", "measured tag")
        for tag, tree in zip(self.sensors, self.plain[len(self.states) :]):
            if tag in names(tree):
                raise InputError(f"measurements.{tag} reads {tag} itself. Say what it should read, from the states.")
        if delayed := set(names(*self.inputs.values())) & set(self.states):
            raise InputError(f"Time functions such as delay() take tags, and {listing(sorted(delayed))} is a state.")
        for name in self.durations:
            low, high = settings.parameters[name].bounds
            if low < 0 or high == float("inf"):
                raise InputError(
                    f"parameters.{name} is a duration. Bound it, as in {{ start = 5, min = 0, max = 60 }}."
                )
        if settings.filter == "kf" and (self.curved or self._bends(self.plain[len(self.states) :])):
            raise InputError('filter = "kf" needs equations that are linear in the states. Use "ekf" or "ukf".')

    @cached_property
    def trees(self) -> list[Node]:
        return [parse(text) for text in self.equations]

    @cached_property
    def plain(self) -> list[Node]:
        """The equations with an input's name in place of each time function."""
        return split_windows(self.trees)[0]

    @cached_property
    def inputs(self) -> dict[str, Node]:
        """What the kernels are given on each row: tags, and time functions of tags."""
        windows: dict[str, Node] = {}
        for label, node in split_windows(self.trees)[1].items():
            windows[label] = substitute(node, windows)
        outside = [name for name in names(*self.plain) if name not in self.states + self.parameters]
        if len(outside) > MOST_INPUTS:
            raise InputError(f"The equations have more than {MOST_INPUTS} inputs. Split them among several detectors.")
        return {name: windows.get(name, named(name)) for name in outside}

    @cached_property
    def durations(self) -> list[str]:
        """The parameters that say how far back a time function reads."""
        spans = names(*(node.args[1] for node in split_windows(self.trees)[1].values()))
        return [name for name in spans if name in self.parameters]

    @cached_property
    def curved(self) -> bool:
        return self._bends(self.plain[: len(self.states)])

    def _bends(self, trees: list[Node]) -> bool:
        def degree(node: Node, inner: list[int]) -> int:
            if node.op == "name":
                return int(node.value in self.states)
            if node.op == "*":
                return sum(inner)
            curving = {"+": [], "-": [], "neg": [], "/": inner[1:], "where": inner[:1]}.get(node.op, inner)
            return 2 if any(curving) else max(inner, default=0)

        return max(fold(trees, degree)) > 1

    def feed(self, parameters: Sequence[float]) -> Calculation:
        """What calculates the inputs from tags."""
        meanings = dict(zip(self.parameters, parameters))
        return _calculation(tuple(substitute(tree, meanings) for tree in self.inputs.values()), self.step)

    def slopes(self, values: Values) -> Array:
        """(equations, states) at these values of the states, parameters and inputs."""
        table = Calculation([derivative(tree, state) for tree in self.plain for state in self.states])(values)
        return np.nan_to_num(table, posinf=0, neginf=0).reshape(-1, len(self.states))

    @cached_property
    def source(self) -> str:
        """The C functions `move` and `sense`, for the dynamics and the measurements."""
        count = len(self.states)
        return self._source("move", self.plain[:count]) + self._source("sense", self.plain[count:])

    def _source(self, name: str, trees: list[Node]) -> str:
        """A function from the states, parameters and inputs to a table: each equation's slopes, then its value."""
        slots = [*enumerate(self.states + self.parameters), *enumerate(self.inputs, len(self.states) + MOST)]
        places = {name: f"point[{at}]" for at, name in slots}
        table = [[*(derivative(tree, state) for state in self.states), tree] for tree in trees]
        cells = {at: cell for i, row in enumerate(table) for at, cell in enumerate(row, i * (MOST + 1)) if cell != ZERO}
        lines, results = statements(list(cells.values()), places)
        lines += [f"table[{at}] = {result}" for at, result in zip(cells, results)]
        return "\n    ".join([f"{_SIGNATURE}\ndef {name}(point, table):", *lines, "return\n\n"])


def _only(given: Collection[str], allowed: Collection[str], table: str, noun: str) -> None:
    for name in given:
        if name not in allowed:
            raise InputError(f'{table}: "{name}" is not a {noun}.{nearest(name, allowed)}')
