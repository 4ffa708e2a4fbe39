"""Rules with their coefficients and tolerances fitted: how far each is from holding, and how each tag moves it."""

from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.accumulation import Accumulator
from offnominal.detectors.invariant.rules import Kind
from offnominal.detectors.protocol import State
from offnominal.equations import Calculation, Node, derivative, names, parse, split_windows, substitute
from offnominal.equations.tree import ZERO
from offnominal.records import Record

_FURTHEST = 1e9  # spreads; keeps squares of squares finite


class Rulebook(Record):
    """Every tuple and array has one entry for each clause, except `subjects`."""

    words: tuple[str, ...]
    kinds: tuple[Kind, ...]
    residuals: tuple[str, ...]
    offsets: Array  # an equality's usual residual, or how far normal running goes past a limit
    spreads: Array
    usual: Array  # the mean size of the strengths
    leaning: Accumulator  # of the strengths
    scatter: Accumulator  # of their sizes, less the usual
    subjects: tuple[str, ...]  # the tags that can be blamed
    columns: dict[str, int]  # of every tag used
    interval: int  # microseconds between rows

    @cached_property
    def equalities(self) -> Array:
        return np.array(self.kinds) == "=="

    @cached_property
    def pairs(self) -> Array:
        """(pairs, 2): a subject, and a clause that it is in. Sorted by subject, with equalities first."""
        used = [set(names(_stated(tree))) for tree in self._trees]
        order = np.argsort(~self.equalities, kind="stable")
        return np.array(
            [(at, clause) for at, tag in enumerate(self.subjects) for clause in order if tag in used[clause]]
        )

    def start(self) -> State:
        return self._calculation.start()

    def measure(self, state: State, block: Block) -> tuple[Array, Array]:
        """Strengths (rows, clauses): residuals in spreads, NaN where unknown. And their slopes (rows, pairs)."""
        values = {name: block.values[:, column] for name, column in self.columns.items()}
        results = np.array(self._calculation(values, state)).T
        residuals, slopes = np.split(results, [len(self.kinds)], axis=1)
        residuals = np.where(np.isinf(residuals), np.nan, residuals)  # as for a ratio to a flow of 0
        strengths = np.clip((residuals - self.offsets) / self.spreads, -_FURTHEST, _FURTHEST)
        clauses = self.pairs[:, 1]
        slopes = np.where(np.isfinite(slopes + strengths[:, clauses]), slopes, 0) / self.spreads[clauses]
        return np.ascontiguousarray(strengths), np.ascontiguousarray(slopes)

    def breached(self, strengths: Array) -> Array:
        """Which limits are broken on each row."""
        return np.where(self._strict, strengths >= 0, strengths > 0) & ~self.equalities

    @cached_property
    def _strict(self) -> Array:
        return np.array(self.kinds) == "<"

    @cached_property
    def _trees(self) -> list[Node]:
        return [parse(text) for text in self.residuals]

    @cached_property
    def _calculation(self) -> Calculation:
        slopes = [_slope(_stated(self._trees[clause]), self.subjects[subject]) for subject, clause in self.pairs]
        return Calculation(self._trees + slopes, self.interval)


def _stated(residual: Node) -> Node:
    """Without its `when`."""
    return residual.args[1] if residual.op == "where" else residual


def _slope(tree: Node, tag: str) -> Node:
    """In the tag's present reading. For a tag that is only inside time functions, in a lasting bias of it."""
    (plain,), windows = split_windows([tree])
    slope = derivative(plain, tag)
    if slope == ZERO:
        return derivative(tree, tag)
    for label in reversed(windows):
        slope = substitute(slope, {label: windows[label]})
    return slope
