"""The arithmetic of a tree's nodes, and the map between scores and anomaly probabilities."""

import math
from typing import Any

import numpy as np

from offnominal.arrays import Array, kernel

FUNCTIONS = ("max", "min", "mean", "vote", "negotiate")
MAX, MIN, MEAN, VOTE, NEGOTIATE = range(5)
AT_LIMIT = 0.2  # the probability of a score of 1
STUBBORNNESS = 6.0  # in a negotiation, how much more slowly an alarmed child concedes
_HUGE = 1e30  # a score whose fourth power is still far from overflow


def probability(score: Any) -> Any:
    """The anomaly probability s⁴/(s⁴+4): near 0 on normal data, and 0.2 at the limit."""
    power = np.minimum(score, _HUGE) ** 4
    return power / (power + 4)


def score_of(probability: Any) -> Any:
    """The inverse of `probability`."""
    return (4 * probability / np.maximum(1 - probability, 4 / _HUGE**4)) ** 0.25


def negotiation(offers: list[float], tolerance: float = 1e-9) -> list[list[float]]:
    """Every round of offers. A mediator answers with their mean, and each child concedes a part of the difference."""
    latest = np.array(offers)
    concession = 0.5 * np.exp(-STUBBORNNESS * (latest - latest.min()))
    rounds = [latest.tolist()]
    while np.ptp(latest) >= tolerance:
        latest = latest + concession * (latest.mean() - latest)
        rounds.append(latest.tolist())
    return rounds


@kernel
def _choose(function: int, scores: Array, pull: Array) -> float:
    """The score of a max, min or vote node. `pull` gets 1 for each child that stands behind it."""
    if function == VOTE:
        chosen = 0.0  # the highest score that more than half of the children reach
        for score in scores:
            if score > chosen:
                reached = 0
                for other in scores:
                    reached += other >= score
                if 2 * reached > len(scores):
                    chosen = score
    else:
        chosen = scores[0]
        for score in scores:
            chosen = max(chosen, score) if function == MAX else min(chosen, score)
    for child in range(len(scores)):
        pull[child] = scores[child] >= chosen or (function == MAX and scores[child] > 1)
    return chosen


@kernel
def _blend(function: int, scores: Array, pull: Array) -> float:
    """The score of a mean or negotiate node. `pull` gets each child's term as a share of the largest."""
    anomalous = normal = largest = 0.0  # summed apart, because 1 - p rounds to 0 for a high score
    for child in range(len(scores)):
        power = min(scores[child], _HUGE) ** 4
        chance = power / (power + 4)
        weight = math.exp(STUBBORNNESS * chance) if function == NEGOTIATE else 1.0
        pull[child] = weight * chance
        anomalous += pull[child]
        normal += weight * 4 / (power + 4)
        largest = max(largest, pull[child])
    for child in range(len(scores)):
        pull[child] = pull[child] / largest if largest > 0 else 1.0
    return math.sqrt(math.sqrt(4 * anomalous / normal))


@kernel
def _share_out(score: float, scores: Array, pull: Array) -> None:
    """Scale `pull` so that the children's squared scores add up to their node's, as the alarm machine takes them to."""
    total = 0.0
    for child in range(len(scores)):
        total += pull[child] * min(scores[child], _HUGE) ** 2
    for child in range(len(scores)):
        pull[child] *= min(score, _HUGE) ** 2 / total if total > 0 else 1.0


@kernel
def evaluate(functions: Array, firsts: Array, children: Array, scores: Array, values: Array, weights: Array) -> None:
    """Fill `values` (rows, nodes) with every inner node's score, and `weights` (rows, detectors).

    Nodes come after their children, and node n has `children[firsts[n]:firsts[n + 1]]`. A child is a detector's
    column, or the number of detectors plus the number of a node.
    """
    detectors, nodes = scores.shape[1], len(functions)
    offers, pull = np.empty(len(children)), np.empty(len(children))
    judging = np.empty(len(children), np.int64)
    stops = np.empty(nodes, np.int64)
    carried = np.empty(nodes)
    for row in range(len(scores)):
        for node in range(nodes):
            first = stop = firsts[node]
            for child in children[first : firsts[node + 1]]:
                offer = scores[row, child] if child < detectors else values[row, child - detectors]
                if not math.isnan(offer):
                    offers[stop], judging[stop] = offer, child
                    stop += 1
            stops[node], carried[node] = stop, node == nodes - 1
            if stop == first:
                values[row, node] = math.nan
            elif functions[node] == MEAN or functions[node] == NEGOTIATE:
                values[row, node] = _blend(functions[node], offers[first:stop], pull[first:stop])
            else:
                values[row, node] = _choose(functions[node], offers[first:stop], pull[first:stop])
            if functions[node] != MAX:
                _share_out(values[row, node], offers[first:stop], pull[first:stop])
        for node in range(nodes - 1, -1, -1):
            for edge in range(firsts[node], stops[node]):
                child, weight = judging[edge], carried[node] * pull[edge]
                if child < detectors:
                    weights[row, child] = max(weights[row, child], weight)
                else:
                    carried[child - detectors] = weight
