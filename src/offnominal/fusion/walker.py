"""Walks through trees: rounds of local moves, each on a fresh sample of the cases."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.fusion.moves import CHUNK, FREE, TOP, fill, price, walk
from offnominal.fusion.tree import MOST_DEPTH, Node

FEW = 4096  # cases: with fewer, every round sees them all, and the walks are cooler
_THINNING = 10  # a sample that favours the telling cases stands for one this many times larger


class Round(NamedTuple):
    rows: int  # its sample stands for this many
    blur: float  # of the threshold, as a share of it: near misses then show the way
    hot: float  # its first and last temperatures, in dearest mistakes
    cold: float
    work: float  # offers combined, for each detector
    flat: bool = False  # only a max of groups is allowed


class Walker:
    """Keeps the cheapest tree that its walks have met."""

    def __init__(
        self, offers: Array, stakes: Array, threshold: float, allowed: list[int], random: np.random.Generator
    ) -> None:
        """`offers` is (detectors, cases, rows), and `stakes` the cost of an alarm in each case."""
        self.offers, self.stakes, self.threshold, self.allowed, self.random = offers, stakes, threshold, allowed, random
        self.leaves, self.tried = len(offers), 0
        self.best, self._least = Node(allowed[0], tuple(range(self.leaves))), (np.inf, 0)

    def walk(self, start: Node | int, rounds: Sequence[Round]) -> None:
        """From a tree, or from one node of this function over all the detectors."""
        tree = _slots(start if isinstance(start, Node) else Node(start, tuple(range(self.leaves))), self.leaves)
        best, whole = tree.copy(), len(self.stakes) < FEW
        for rows, blur, hot, cold, work, flat in rounds:
            wanted = min(rows // self.offers.shape[2], len(self.stakes))
            chosen, stakes = self._sample(_node(tree), wanted, blur, rows < self.offers[0].size)
            values = np.empty((3 * self.leaves, len(chosen) * self.offers.shape[2]), np.float32)
            values[: self.leaves] = self.offers[:, chosen].reshape(self.leaves, -1)
            unit = float(abs(self.stakes).max()) * min(1.0, max(wanted / FEW, 0.1))
            heats, shape = (hot * unit, cold * unit, cold * unit / 10), (1.0, 2.0) if flat else (0.0, float(MOST_DEPTH))
            settings = (self.threshold, blur * self.threshold, *heats, work * self.leaves, *shape)
            draws = self.random.random((min(100 * self.leaves**2 + 2000, 200_000), 5))
            self.tried += walk(tree, best, values, stakes, np.array(self.allowed), draws, settings)
            if whole:
                self.consider(_node(best))
        self.consider(_node(best))

    def consider(self, node: Node) -> None:
        root = self.peaks(node)
        merit = price(root, self.stakes, self.threshold, 0.0, root)[0], len([*node.inner()])
        if merit <= self._least:
            self.best, self._least = node, merit

    def peaks(self, part: Node | int) -> Array:
        """The highest probability of this part of a tree in each case."""
        return self._values(part).reshape(len(self.stakes), -1).max(axis=1)

    def _values(self, part: Node | int) -> Array:
        if not isinstance(part, Node):
            return self.offers[part].reshape(-1)
        values = np.empty((len(part.children) + 2, self.offers[0].size), np.float32)
        for place, child in enumerate(part.children):
            values[place] = self._values(child)
        fill(part.function, np.arange(len(part.children)), values, len(part.children), 0, values.shape[1], values[-1])
        return values[-2]

    def _sample(self, node: Node, wanted: int, blur: float, thinned: bool) -> tuple[Array, Array]:
        """Cases in random order, and their stakes. Those that the tree gets wrong, or nearly so, tell the most."""
        order = self.random.permutation(len(self.stakes))
        if len(order) < FEW or not thinned:
            return order[:wanted], self.stakes[order[:wanted]]
        error = (self.peaks(node)[order] / self.threshold - 1) * np.sign(self.stakes[order])
        telling = (0.02 + np.exp(np.minimum(error, 0) / max(blur, 0.1))) * np.sqrt(abs(self.stakes[order]))
        chance = np.minimum(telling * max(wanted / _THINNING, CHUNK) / telling.sum(), 1)
        taken = self.random.random(len(order)) < chance
        return order[taken], (self.stakes[order[taken]] * wanted / len(order) / chance[taken]).astype(np.float32)


def _slots(root: Node, leaves: int) -> Array:
    """A tree as the kernels in `moves` take it."""
    tree = np.array([[FREE] * 2 * leaves, [root.function] * 2 * leaves])
    places = {id(node): leaves + place for place, node in enumerate(root.inner())}
    for node in root.inner():
        tree[:, places[id(node)]] = TOP, node.function
        tree[0, [places[id(child)] if isinstance(child, Node) else child for child in node.children]] = places[id(node)]
    return tree


def _node(tree: Array, parent: int = TOP) -> Node:
    slot = int(np.argmax(tree[0] == TOP)) if parent == TOP else parent
    children = np.flatnonzero(tree[0] == slot).tolist()
    return Node(
        int(tree[1, slot]), tuple(child if 2 * child < tree.shape[1] else _node(tree, child) for child in children)
    )
