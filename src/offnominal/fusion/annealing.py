"""Simulated annealing and greedy search, as plans of walks."""

import numpy as np

from offnominal.fusion.nodes import MAX, MEAN
from offnominal.fusion.tree import Node
from offnominal.fusion.walker import FEW, Round, Walker
from offnominal.progress import track


def _rounds(count: int, first: Round, last: Round) -> list[Round]:
    rows, blur, hot, _, work = np.geomspace(first[:5], last[:5], count + 1).T.tolist()
    return [Round(int(rows[n]), blur[n], hot[n], hot[n + 1], work[n], first.flat) for n in range(count)]


# A free walk soon buries a plant's subsystems under a root that merely shifts the threshold, so they get their own.
_FLAT = _rounds(8, Round(4096, 0.05, 12, 1, 1.5e7, True), Round(12000, 0.005, 0.5, 1, 1.5e7))
_FREE = _rounds(10, Round(4096, 0.5, 2, 1, 1.5e7), Round(16384, 0.05, 0.3, 1, 1.5e7))
_POLISH = _rounds(8, Round(16384, 0.05, 1, 1, 1.5e7), Round(100_000, 0.005, 0.3, 1, 1.5e7))
_FINISH = [Round(10**9, 0.004, 0.05, 0.02, 4e7)]
_EXACT = _rounds(4, Round(FEW * 16, 1e-6, 10, 1, 4e7), Round(FEW * 16, 1e-6, 0.2, 1, 4e7))
_GREEDY = [Round(10**9, 0, 0, 0, 5e8)]
_REBUILT = 10  # detectors that are searched afresh at once, at the least


def anneal(walker: Walker) -> None:
    few, rebuilt = len(walker.stakes) < FEW, 0
    for turn in track(range(4 if few else 2 + walker.leaves // _REBUILT), "Searching for a tree"):
        if not turn:
            _explore(walker)
        elif few:
            walker.walk(walker.allowed[0], _EXACT)
        elif rebuilt < 1.1 * walker.leaves:
            rebuilt += _rebuild(walker)
    walker.walk(walker.best, _POLISH + _FINISH)


def greedy(walker: Walker) -> None:
    """From one node over all the detectors, take only moves that lower the cost."""
    walker.walk(walker.allowed[0], _GREEDY)


def _explore(walker: Walker) -> None:
    if MAX in walker.allowed:
        walker.walk(MAX, _FLAT)
    walker.walk(MEAN if MEAN in walker.allowed else walker.allowed[0], _FREE)
    walker.walk(walker.best, _POLISH)


def _rebuild(walker: Walker) -> int:
    """Under a max, search the branches that err most afresh, on only the cases that the other branches leave.

    Returns how many detectors that took in.
    """
    root = walker.best
    peaks = np.array([walker.peaks(child) for child in root.children])
    wrong = (peaks.max(axis=0) > walker.threshold) == (walker.stakes > 0)
    blame = np.bincount(peaks.argmax(axis=0), abs(walker.stakes) * wrong, len(peaks))
    order = np.argsort(-(blame + 1) * walker.random.uniform(0.3, 1, len(blame)))
    sizes = np.cumsum([len(_leaves(root.children[branch])) for branch in order])
    worst, others = np.split(order, [np.searchsorted(sizes, _REBUILT) + 1])
    leaves = [leaf for branch in worst for leaf in _leaves(root.children[branch])]
    offers = walker.offers[leaves]
    left = (offers > walker.threshold).any(axis=(0, 2)) & ~(peaks[others] > walker.threshold).any(axis=0)
    if root.function != MAX or not left.any():
        _explore(walker)
        return 2 * walker.leaves
    part = Walker(
        np.ascontiguousarray(offers[:, left]), walker.stakes[left], walker.threshold, walker.allowed, walker.random
    )
    _explore(part)
    new = _renumbered(part.best, leaves)
    kept = (root.children[branch] for branch in others)
    walker.consider(Node(MAX, (*kept, *(new.children if new.function == MAX else [new]))))
    walker.tried += part.tried
    return len(leaves)


def _leaves(part: Node | int) -> list[int]:
    return [leaf for child in part.children for leaf in _leaves(child)] if isinstance(part, Node) else [part]


def _renumbered(node: Node, leaves: list[int]) -> Node:
    children = (_renumbered(child, leaves) if isinstance(child, Node) else leaves[child] for child in node.children)
    return Node(node.function, tuple(children))
