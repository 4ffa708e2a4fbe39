"""Simulated annealing and greedy search, as rounds of local moves on ever more of the cases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.fusion.cases import Cases
from offnominal.fusion.moves import FREE, TOP, walk
from offnominal.fusion.nodes import MAX, MEAN
from offnominal.fusion.tree import MOST_DEPTH, Node, Tree
from offnominal.progress import track


class Round(NamedTuple):
    rows: int  # it sees a fresh sample of this many
    blur: float  # of the threshold, as a share of it: near misses then show the way
    hot: float  # its first and last temperatures, in dearest mistakes
    cold: float
    work: float  # offers combined, for each detector
    flat: bool = False  # only a max of groups is allowed


def _rounds(count: int, first: Round, last: Round) -> list[Round]:
    rows, blur, hot, _, work = np.geomspace(first[:5], last[:5], count + 1).T.tolist()
    return [Round(int(rows[n]), blur[n], hot[n], hot[n + 1], work[n], first.flat) for n in range(count)]


# A free walk soon buries a plant's subsystems under a root that merely shifts the threshold, so they get their own.
_FLAT = _rounds(8, Round(4096, 0.05, 12, 1, 2.5e7, True), Round(12000, 0.005, 0.5, 1, 2.5e7))
_FREE = _rounds(10, Round(4096, 0.5, 2, 1, 2.5e7), Round(16384, 0.05, 0.3, 1, 2.5e7))
_POLISH = _rounds(4, Round(16384, 0.02, 1, 1, 5e7), Round(400_000, 0.002, 0.02, 1, 5e7))
_FEW = 4096  # cases: with fewer, every round sees them all, and the walks are cooler
_EXACT = _rounds(4, Round(_FEW * 16, 1e-6, 10, 1, 4e7), Round(_FEW * 16, 1e-6, 0.2, 1, 4e7))
_GREEDY = [Round(262_144, 0, 0, 0, 5e8)]


class _Walker:
    """Walks, and the cheapest tree that each has met."""

    def __init__(self, cases: Cases, allowed: list[int], random: np.random.Generator) -> None:
        self.cases, self.allowed, self.random = cases, allowed, random
        self.contested, self.tried = cases.contested(), 0
        self.found: list[tuple[tuple[float, int], Tree, Array]] = []

    def walk(self, start: Array | int, rounds: Sequence[Round]) -> None:
        """From a tree, or from one node of this function over all the detectors."""
        cases, leaves = self.cases, len(self.cases.names)
        if isinstance(start, int):
            start = np.array([[leaves] * leaves + [TOP] + [FREE] * (leaves - 1), [start] * 2 * leaves])
        tree, bests = start.copy(), list[Array]()
        for rows, blur, hot, cold, work, flat in rounds:
            chosen = self.random.permutation(self.contested)[: rows // cases.probabilities.shape[1]]
            values, stakes, threshold = cases.workspace(chosen)
            unit = float(max(cases.costs)) * min(1.0, max(len(chosen) / _FEW, 0.1))
            shape = (1.0, 2.0) if flat else (0.0, float(MOST_DEPTH))
            settings = (threshold, blur * threshold, hot * unit, cold * unit, cold * unit / 10, work * leaves, *shape)
            draws = self.random.random((min(100 * leaves**2, 200_000), 5))
            bests = [*bests, tree.copy()] if len(chosen) == len(self.contested) < _FEW else [tree.copy()]
            self.tried += walk(tree, bests[-1], values, stakes, np.array(self.allowed), draws, settings)
        for best in bests:
            found = Tree(_node(best, int(np.argmax(best[0] == TOP))), cases.names)
            self.found.append(((cases.cost(found), len(found.nodes)), found, best))

    def best(self) -> tuple[Tree, Array]:
        return min(reversed(self.found), key=lambda found: found[0])[1:]


def anneal(cases: Cases, allowed: list[int], random: np.random.Generator) -> tuple[Tree, int]:
    """The cheapest tree of several walks, and how many trees they tried."""
    walker = _Walker(cases, allowed, random)
    few = len(walker.contested) < _FEW
    flat = (
        [(MAX, _FLAT)] if few else [(MAX, _FLAT), (MAX, _FLAT), (None, _FLAT[1:]), (None, _FLAT[1:])]
    )  # None: the best
    walks = [
        *flat * (MAX in allowed),
        (MEAN if MEAN in allowed else allowed[0], _FREE),
        *[(allowed[0], _EXACT)] * 3 * few,
    ]
    for start, rounds in track([*walks, (None, _POLISH)], "Searching for a tree"):
        walker.walk(walker.best()[1] if start is None else start, rounds)
    return walker.best()[0], walker.tried


def greedy(cases: Cases, allowed: list[int], random: np.random.Generator) -> tuple[Tree, int]:
    """From one node over all the detectors, take only moves that lower the cost."""
    walker = _Walker(cases, allowed, random)
    walker.walk(allowed[0], _GREEDY)
    return walker.best()[0], walker.tried


def _node(tree: Array, slot: int) -> Node:
    children = np.flatnonzero(tree[0] == slot).tolist()
    return Node(
        int(tree[1, slot]), tuple(child if 2 * child < tree.shape[1] else _node(tree, child) for child in children)
    )
