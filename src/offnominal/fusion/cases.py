"""Labelled cases, and what a tree's mistakes on them cost."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.fusion.moves import ABSTAINS
from offnominal.fusion.nodes import AT_LIMIT, probability, score_of
from offnominal.fusion.tree import Tree


class Costs(NamedTuple):
    false_alarm: float = 10.0
    miss: float = 50.0

    def of(self, false_alarms: int, misses: int) -> float:
        return self.false_alarm * false_alarms + self.miss * misses


@dataclass(frozen=True)
class Cases:
    """A case is a table's row, or some rows of a stretch of time. It alarms if any row is over the threshold."""

    names: tuple[str, ...]
    probabilities: Array  # (cases, rows, detectors), NaN abstaining; rows is a power of 2
    anomalous: Array  # (cases,) bool
    threshold: float = AT_LIMIT
    costs: Costs = Costs()  # noqa: RUF009 (immutable)

    def alarms(self, tree: Tree) -> Array:
        root = tree.combine(score_of(self.probabilities.reshape(-1, len(self.names))))[0]
        over = probability(root) > self.threshold * (1 + 1e-9)  # a mean of round figures often lands on the threshold
        return over.reshape(len(self.anomalous), -1).any(axis=1)

    def mistakes(self, tree: Tree) -> tuple[int, int]:
        """False alarms and misses."""
        alarms = self.alarms(tree)
        return int((alarms & ~self.anomalous).sum()), int((~alarms & self.anomalous).sum())

    def cost(self, tree: Tree) -> float:
        return self.costs.of(*self.mistakes(tree))

    def contested(self) -> Array:
        """The cases that some tree could judge otherwise than another: every node lies between its children."""
        over = self.probabilities > self.threshold
        always = np.any(over.all(axis=2), axis=1)
        contested = np.flatnonzero(over.any(axis=(1, 2)) & ~always)
        return contested if len(contested) else np.arange(1)

    def workspace(self, chosen: Array) -> tuple[Array, Array, float]:
        """Some of the cases for the kernels in `moves`: offers (detectors, cases, rows), stakes and the threshold."""
        offers = np.nan_to_num(self.probabilities[chosen].astype(np.float32), nan=ABSTAINS, copy=False)
        stakes = np.where(self.anomalous[chosen], -self.costs.miss, self.costs.false_alarm).astype(np.float32)
        threshold = self.threshold * (1 + 2e-6)  # clear of single precision's rounding
        return np.ascontiguousarray(offers.transpose(2, 0, 1)), stakes, threshold
