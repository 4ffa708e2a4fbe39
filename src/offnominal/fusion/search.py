"""The search for the tree whose mistakes on labelled cases cost least."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from offnominal.errors import InputError, nearest
from offnominal.fusion.annealing import anneal, greedy
from offnominal.fusion.cases import Cases
from offnominal.fusion.moves import fill, price
from offnominal.fusion.nodes import FUNCTIONS
from offnominal.fusion.tree import Node, Tree
from offnominal.fusion.walker import Walker
from offnominal.words import SECOND, duration, listing

SEARCHES = ("enumerate", "anneal", "greedy")
PAPER_NODES = ("max", "mean", "negotiate")
MOST_DETECTORS = 500
_MOST_OFFERS = 20_000_000  # a walk sees a sample of a larger table
_QUICK, _BEARABLE = 5, 1800  # seconds of enumeration: to be the default, and to be allowed


class Found(NamedTuple):
    tree: Tree
    cost: float
    trees_tried: int
    search: str


def check_search(detectors: int, method: str | None, nodes: Sequence[str]) -> None:
    for word, known in [*((node, FUNCTIONS) for node in nodes or [""]), (method or SEARCHES[0], SEARCHES)]:
        if word not in known:
            raise InputError(f'"{word}" is not one of {listing(known)}.{nearest(word, known)}')
    if not 2 <= detectors <= MOST_DETECTORS:
        raise InputError(f"A search needs from 2 to {MOST_DETECTORS} detectors, and there are {detectors}.")


def search(cases: Cases, method: str | None = None, nodes: Sequence[str] = PAPER_NODES, seed: int = 0) -> Found:
    """The best tree found, with each detector in it once. By default all trees are tried, if that is quick."""
    check_search(len(cases.names), method, nodes)
    allowed = sorted({FUNCTIONS.index(node) for node in nodes})
    trees = tree_count(len(cases.names), len(allowed))
    seconds = min(trees, 10**30) * (2e-5 + 4e-9 * len(cases.contested()) * cases.probabilities.shape[1])
    method = method or ("enumerate" if seconds < _QUICK else "anneal")
    if method != "enumerate":
        random = np.random.default_rng(seed)
        chosen = random.permutation(cases.contested())[: _MOST_OFFERS // cases.probabilities[0].size]
        walker = Walker(*cases.workspace(chosen), allowed, random)
        (anneal if method == "anneal" else greedy)(walker)
        tree, trees = Tree(walker.best, cases.names), walker.tried
    elif seconds < _BEARABLE:
        tree, trees = _enumerate(cases, allowed)
    else:
        count = f"{trees:,}" if trees < 10**18 else f"about {str(trees)[0]}e{len(str(trees)) - 1}"
        taking = f"about {duration(seconds * SECOND)}" if seconds < 1e9 else "centuries"
        raise InputError(
            f"{len(cases.names)} detectors make {count} trees, which would take {taking}. Use --search anneal."
        )
    return Found(tree, cases.cost(tree), trees, method)


def tree_count(leaves: int, functions: int) -> int:
    """How many unordered trees have these leaves once each, and at least two children for every node."""
    trees, forests = [0, 1], [1, 1]
    for size in range(2, leaves + 1):
        split = sum(math.comb(size - 1, own - 1) * trees[own] * forests[size - own] for own in range(1, size))
        trees.append(functions * split)
        forests.append(split + trees[size])
    return trees[leaves]


@cache
def _splits(leaves: tuple[int, ...]) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Every way to give the first leaf some companions, and the leaves that are then left."""
    groups = (leaves[:1] + others for size in range(len(leaves)) for others in combinations(leaves[1:], size))
    return [(group, tuple(leaf for leaf in leaves if leaf not in group)) for group in groups]


def _enumerate(cases: Cases, allowed: list[int]) -> tuple[Tree, int]:
    offers, stakes, threshold = cases.workspace(cases.contested())
    leaves, rows = len(offers), offers[0].size
    values, spare = np.tile(offers.reshape(leaves, rows), (2, 1)), np.empty(rows, np.float32)

    def forests(group: tuple[int, ...], free: int, several: bool) -> Iterator[tuple[tuple, tuple[int, ...], int]]:
        """Each set of trees over the leaves, the rows of `values` that hold them, and the next free row."""
        if not group:
            yield (), (), free
            return
        for own, rest in _splits(group)[: -1 if several else None]:
            for tree, place, after in trees(own, free) if len(own) > 1 else [(own[0], own[0], free)]:
                for others, places, last in forests(rest, after, False):
                    yield (tree, *others), (place, *places), last

    def trees(group: tuple[int, ...], free: int) -> Iterator[tuple[Node, int, int]]:
        for children, places, place in forests(group, free, True):
            sources = np.array(places)
            for function in allowed:
                fill(function, sources, values, place, 0, rows, spare)
                yield Node(function, children), place, place + 1

    least, tried = (math.inf, 0, 0.0), 0
    for node, place, _ in trees(tuple(range(leaves)), leaves):
        exact, blurred = price(values[place], stakes, threshold, threshold / 10, spare)
        tried += 1
        if (exact, place, blurred) < least:  # a later place means more nodes
            least, best = (exact, place, blurred), node
    return Tree(best, cases.names), tried
