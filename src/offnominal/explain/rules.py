"""inTrees (Deng 2019): a short ordered list of rules, drawn from a forest that was fitted to the alarms."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.ensemble import RandomForestClassifier

from offnominal.arrays import Array, spans
from offnominal.explain.function import Condition, Rule, meets, narrowed

_TREES, _DEPTH = 30, 4
_MOST_ROWS = 1500  # of each class
_HELD_OUT = 0.3
_DECAY = 0.05  # the error that dropping a condition may add
_LEAST_SUPPORT = 0.02
_MOST_RULES = 6


class Decision(NamedTuple):
    rule: Rule  # the last one is empty: "otherwise"
    alarm: bool
    rows: int  # held-out rows that it decides
    right: int


@dataclass(frozen=True)
class RuleList:
    decisions: list[Decision]  # the first whose rule holds decides
    fidelity: float  # on held-out time, the mean of the shares of alarm rows and of quiet rows that it gets right
    forest_fidelity: float


def rule_list(values: Array, alarm: Array, seed: int = 0) -> RuleList | None:
    """Rules on (rows, features) in time order, or None if there are too few rows in alarm, or out of it.

    The end of every stretch in or out of alarm is held out. Both classes weigh the same, since alarms are rare.
    """
    rng = np.random.default_rng(seed)
    held = np.zeros(len(alarm), bool)
    for first, stop in spans(alarm) + spans(~alarm):
        held[stop - int(_HELD_OUT * (stop - first) + rng.random()) : stop] = True
    if any(len(np.unique(alarm[part])) < 2 for part in (held, ~held)):
        return None
    classes = [rng.permutation(np.flatnonzero(~held & (alarm == side)))[:_MOST_ROWS] for side in (False, True)]
    rows, weights = np.concatenate(classes), np.concatenate([np.full(len(rows), 0.5 / len(rows)) for rows in classes])
    # Trees work in single precision, which would blur a large and steady tag.
    centre = np.nan_to_num(values[rows]).sum(axis=0) / np.maximum(np.isfinite(values[rows]).sum(axis=0), 1)
    forest = RandomForestClassifier(_TREES, max_depth=_DEPTH, max_features=0.5, random_state=seed)
    forest.fit(values[rows] - centre, alarm[rows], weights * len(rows))

    known = _Sample(np.asfortranarray(values[rows]), alarm[rows], weights)
    paths = (path for tree in forest.estimators_ for path in _paths(tree.tree_, centre))
    ordered = _ordered(list(dict.fromkeys(known.pruned(path) for path in paths)), known)

    values, alarm = values[held], alarm[held]
    decisions, said, undecided = [], np.zeros(len(alarm), bool), np.ones(len(alarm), bool)
    for rule, verdict in ordered:
        decided = undecided & meets(rule, values)
        said[decided], undecided = verdict, undecided & ~decided
        decisions.append(Decision(rule, verdict, int(decided.sum()), int((alarm[decided] == verdict).sum())))
    return RuleList(decisions, _fidelity(said, alarm), _fidelity(forest.predict(values - centre), alarm))


class _Sample(NamedTuple):
    values: Array
    alarm: Array
    weights: Array

    def measure(self, rule: Rule) -> tuple[float, float]:
        """The weight of the rows that meet a rule, and the share of it that is in alarm."""
        weights = self.weights * meets(rule, self.values)
        support = float(weights.sum())
        return support, float(weights @ self.alarm) / support if support else 0.5

    def pruned(self, rule: Rule) -> Rule:
        share = self.measure(rule)[1]
        for condition in reversed(rule):
            shorter = tuple(other for other in rule if other is not condition)
            if shorter and (share - self.measure(shorter)[1]) * np.sign(share - 0.5) <= _DECAY:
                rule = shorter
        return rule


def _paths(tree: Any, centre: Array, node: int = 0, rule: Rule = ()) -> Iterator[Rule]:
    if tree.children_left[node] < 0:
        yield rule
        return
    feature = int(tree.feature[node])
    cut = float(tree.threshold[node] + centre[feature])
    yield from _paths(tree, centre, tree.children_left[node], narrowed(rule, Condition(feature, high=cut)))
    yield from _paths(tree, centre, tree.children_right[node], narrowed(rule, Condition(feature, low=cut)))


def _ordered(rules: list[Rule], sample: _Sample) -> list[tuple[Rule, bool]]:
    """Take the rule with the least error, set aside its rows, and repeat while one beats the majority guess."""
    met = np.array([meets(rule, sample.values) for rule in rules], float)
    lengths = np.array([len(rule) for rule in rules])
    weights = sample.weights
    ordered: list[tuple[Rule, bool]] = []
    while True:
        signed = np.where(sample.alarm, weights, -weights)
        guess = bool(signed.sum() > 0)
        support, lead = met @ weights, met @ signed
        error = (1 - np.abs(lead) / np.maximum(support, 1e-300)) / 2
        guess_error = (weights.sum() - abs(signed.sum())) / 2
        useful = (support >= _LEAST_SUPPORT) & (error * weights.sum() < guess_error)
        if len(ordered) == _MOST_RULES or guess_error < _LEAST_SUPPORT / 2 or not useful.any():
            break
        # Errors within the decay of each other tie, or a list would be spent on small, spotless rules.
        tied = useful & (error <= error[useful].min() + _DECAY)
        best = np.argmax(np.where(tied, np.abs(lead) - _LEAST_SUPPORT * lengths, -np.inf))
        ordered.append((rules[best], bool(lead[best] > 0)))
        weights = weights * (1 - met[best])
    return _shortened([*ordered, ((), guess)], sample)


def _shortened(ordered: list[tuple[Rule, bool]], sample: _Sample) -> list[tuple[Rule, bool]]:
    """Drop the least useful rule for as long as that costs next to nothing."""

    def accuracy(rules: list[tuple[Rule, bool]]) -> float:
        said = np.select([meets(rule, sample.values) for rule, _ in rules], [verdict for _, verdict in rules], False)
        return float(sample.weights @ (said == sample.alarm))

    while len(ordered) > 1:
        shorter = max((ordered[:index] + ordered[index + 1 :] for index in range(len(ordered) - 1)), key=accuracy)
        if accuracy(shorter) < accuracy(ordered) - _LEAST_SUPPORT:
            break
        ordered = shorter
    return ordered


def _fidelity(said: Array, alarm: Array) -> float:
    return float(said[alarm].mean() + 1 - said[~alarm].mean()) / 2
