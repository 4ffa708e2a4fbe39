"""Trees calculated on numpy arrays, with the memory that the time functions need."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.equations.code import statements
from offnominal.equations.operations import WINDOWS
from offnominal.equations.parsing import written
from offnominal.equations.tree import Node, call, fold, named, names
from offnominal.errors import InputError
from offnominal.words import SECOND, count

Values = Mapping[str, Any]  # arrays or numbers
MAX_WINDOW_ROWS = 1_000_000
_LEAST_PRESENT = 0.9  # of a window's rows, for its mean or integral to be known


def evaluate(tree: Node, values: Values) -> Array:
    return Calculation([tree])(values)[0]


def split_windows(trees: Sequence[Node]) -> tuple[list[Node], dict[str, Node]]:
    """The trees with a new name in place of each time function, and what those names stand for, innermost first."""
    windows: dict[str, Node] = {}
    labels: dict[str, str] = {}

    def rebuild(node: Node, args: list[Node]) -> Node:
        rebuilt = call(node.op, *args) if args else node
        if node.op not in WINDOWS:
            return rebuilt
        label = labels.setdefault(written(rebuilt), f"\0{len(labels)}")  # no tag's name holds a null
        windows[label] = rebuilt
        return named(label)

    return fold(trees, rebuild), windows


class Calculation:
    """Some trees, ready to be calculated again and again. `step` is the microseconds between rows."""

    def __init__(self, trees: Sequence[Node], step: int | None = None) -> None:
        self.names = names(*trees)
        plain, windows = split_windows(trees)
        self._results = _function(plain)
        self._windows = {label: _Window(node, step) for label, node in windows.items()}

    def start(self) -> dict[str, Array]:
        """The state before a stretch's first row. Its keys start with "window", so it can join a detector's state."""
        return {f"window{index}": window.start() for index, window in enumerate(self._windows.values())}

    def __call__(self, values: Values, state: dict[str, Array] | None = None) -> list[Array]:
        """Each tree's values, in the shape of all the values used. They may be views of those, so only read them."""
        known = {name: np.asarray(values[name], np.float64) for name in self.names}
        shape = np.broadcast_shapes(*{array.shape for array in known.values()})
        state = self.start() if state is None else state
        with np.errstate(all="ignore"):
            for index, (label, window) in enumerate(self._windows.items()):
                known[label] = window.advance(state[f"window{index}"], known, shape)
            results = self._results(known)
        return [np.asarray(result) if result.shape == shape else np.full(shape, result) for result in results]


def _function(trees: Sequence[Node]) -> Callable[[Values], list[Array]]:
    used = names(*trees)
    lines, results = statements(trees, {name: f"values[used[{index}]]" for index, name in enumerate(used)})
    space: dict[str, Any] = {"np": np, "where": np.where, "used": used}
    exec("\n    ".join(["def calculate(values):", *lines, f"return [{', '.join(results)}]"]), space)
    return space["calculate"]


class _Window:
    """One time function. Its state is the count of rows seen, then its argument's latest values."""

    def __init__(self, node: Node, step: int | None) -> None:
        argument, duration = node.args
        if step is None:
            raise InputError(f"{node.op}() reads earlier rows, so it cannot be used here.")
        if names(duration):
            raise InputError(f"{node.op}() needs a fixed duration, such as 15s, in place of {names(duration)[0]}.")
        self.op, self.argument = node.op, _function([argument])
        self.seconds = float(evaluate(duration, {}))
        self.rows = round(self.seconds * SECOND / step, 9)
        if not 0 <= self.rows <= MAX_WINDOW_ROWS:
            longest = count(MAX_WINDOW_ROWS, "row")
            raise InputError(f"{node.op}() cannot span {self.seconds:g} seconds. Give from 0 to {longest} of time.")
        self.length = math.ceil(self.rows) if node.op == "delay" else max(round(self.rows), 1) - 1

    def start(self) -> Array:
        return np.concatenate([[0.0], np.full(self.length, np.nan)])

    def advance(self, state: Array, values: Values, shape: tuple[int, ...]) -> Array:
        fresh = np.broadcast_to(self.argument(values)[0], shape).ravel()
        rows, seen = len(fresh), state[0]
        series = np.concatenate([state[1:], fresh])
        state[0], state[1:] = seen + rows, series[rows:]
        if self.op == "delay":
            later = self.length - self.rows  # a delay between two rows is interpolated
            result = series[:rows] + later * (series[1 : rows + 1] - series[:rows]) if later else series[:rows]
            return result.reshape(shape)
        present = np.isfinite(series)
        counts = _moving_sums(present, self.length + 1)
        mean = _moving_sums(np.where(present, series, 0.0), self.length + 1) / counts
        mean[counts < _LEAST_PRESENT * (self.length + 1)] = np.nan
        mean[: max(self.length - int(seen), 0)] = np.nan
        return (mean * self.seconds if self.op == "integral" else mean).reshape(shape)


def _moving_sums(series: Array, width: int) -> Array:
    """Each is the tail of one tile plus the head of the next. Nothing is subtracted, so a spike leaves no residue."""
    tiles = np.zeros((len(series) // width + 1, width))
    tiles.ravel()[: len(series)] = series
    sums = np.cumsum(tiles[:-1, ::-1], axis=1)[:, ::-1]
    sums[:, 1:] += np.cumsum(tiles[1:, :-1], axis=1)
    return sums.ravel()[: len(series) - width + 1]
