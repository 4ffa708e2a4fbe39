"""Tables whose labels come from a known tree, with 1 label in 200 flipped."""

import numpy as np

from offnominal.fusion.cases import Cases
from offnominal.fusion.nodes import MAX, MEAN, NEGOTIATE, probability, score_of
from offnominal.fusion.tree import Node, Tree


def _deep(leaves, random):
    if len(leaves) == 1:
        return int(leaves[0])
    cuts = random.choice(np.arange(1, len(leaves)), min(random.integers(1, 4), len(leaves) - 1), replace=False)
    children = tuple(_deep(part, random) for part in np.split(leaves, np.sort(cuts)))
    return Node(int(random.choice([MAX, MEAN, NEGOTIATE])), children)


def planted(detectors, rows, deep=False, independent=False, seed=0):
    """The tree, cases to search, and as many held-out cases.

    The tree is a max over subsystems of five detectors, or a random deep one. A subsystem's detectors are disturbed
    together, unless they are independent: then they are scaled so that a fifth of the rows are anomalous.
    """
    random = np.random.default_rng(seed)
    order, names = random.permutation(detectors), tuple(f"d{number + 1}" for number in range(detectors))
    groups = np.array_split(order, max(detectors // 5, 2))
    children = (Node(int(random.choice([MEAN, MEAN, NEGOTIATE])), tuple(group.tolist())) for group in groups)
    tree = Tree(_deep(order, random) if deep else Node(MAX, tuple(children)), names)
    chances = random.beta(1, 8 if independent else 30, (2 * rows, 1, detectors))
    for group in () if independent else groups:
        hit = np.flatnonzero(random.random(2 * rows) < 0.4 / len(groups))
        shape = (len(hit), len(group))
        chances[hit[:, None], 0, group] += random.uniform(0, 0.6, shape) * (random.random(shape) < 0.6)
    chances = chances.clip(0, 1)
    for _ in range(6 * independent):
        roots = probability(tree.combine(score_of(chances[:2000, 0]))[0])
        chances = (chances * 0.2 / np.quantile(roots, 0.8)).clip(0, 1)
    labels = Cases(names, chances, np.zeros(2 * rows, bool)).alarms(tree) ^ (random.random(2 * rows) < 0.005)
    return tree, Cases(names, chances[:rows], labels[:rows]), Cases(names, chances[rows:], labels[rows:])
