"""What every explainer works on: a plain function of a few named numbers, and conditions on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.words import count, number

Function = Callable[[Array], Array]  # (samples, features) to (samples,)

RECENT_ROWS = 16
_ASPECTS = {
    "reading": "{}",
    "residual": "{} − expected",
    "mean residual": f"{RECENT_ROWS}-row mean of ({{}} − expected)",
    "mean distance": f"{RECENT_ROWS}-row mean of |{{}} − expected|",
    "stillness": "time since {} changed",
}


@dataclass(frozen=True)
class Feature:
    name: str
    unit: str = ""
    states: tuple[str, ...] = ()  # a text tag's value is its index here
    spread: float = 0.0  # a difference that its printed values must show
    levels: tuple[float, ...] = ()  # all the values that it takes, if it is a switch or a state
    noun: str = ""  # what it counts, if it is a count
    aspect: str = "reading"

    def text(self, value: float) -> str:
        if self.states:
            return self.states[round(value)] if 0 <= round(value) < len(self.states) else "a new state"
        if self.noun:
            return count(int(value), self.noun)
        return f"{number(value, self.spread)} {self.unit}".rstrip()


@dataclass(frozen=True)
class Condition:
    """A feature lies above `low`, and at or below `high`."""

    feature: int
    low: float = -np.inf
    high: float = np.inf

    def holds(self, values: Array) -> Array:
        return (values > self.low) & (values <= self.high)

    def text(self, features: Sequence[Feature]) -> str:
        feature = features[self.feature]
        name = _ASPECTS[feature.aspect].format(feature.name)
        if levels := [feature.text(level) for level in feature.levels if self.low < level <= self.high]:
            return f"{name} is {' or '.join(levels)}"
        if self.low == -np.inf:
            return f"{name} ≤ {feature.text(self.high)}" if self.high < np.inf else f"{name} as it is"
        if self.high == np.inf:
            return f"{name} > {feature.text(self.low)}"
        low = self.low // 1 if feature.noun else self.low
        return f"{number(low, feature.spread)} < {name} ≤ {feature.text(self.high)}"


Rule = tuple[Condition, ...]  # all of them hold; at most one for each feature


def narrowed(rule: Rule, condition: Condition) -> Rule:
    """The rule with one more condition."""
    same = next((old for old in rule if old.feature == condition.feature), None)
    if same is None:
        return (*rule, condition)
    both = Condition(same.feature, max(same.low, condition.low), min(same.high, condition.high))
    return tuple(both if old is same else old for old in rule)


def meets(rule: Rule, samples: Array) -> Array:
    met = np.ones(len(samples), bool)
    for condition in rule:
        met &= condition.holds(samples[:, condition.feature])
    return met


def rule_text(rule: Rule, features: Sequence[Feature]) -> str:
    return " and ".join(condition.text(features) for condition in rule)


def draw(background: Array, samples: int, rng: np.random.Generator) -> Array:
    """Samples in which each feature is drawn from its own column of the background, independently of the others."""
    rows, features = background.shape
    return background.take(rng.integers(rows, size=(samples, features)) * features + np.arange(features))


def cuts(background: Array, parts: int) -> Array:
    """(parts - 1, features) cuts of each column into equal parts, midway between distinct values; infinite if none."""
    rising = np.sort(background, axis=0)
    below = rising[(len(rising) - 1) * np.arange(1, parts) // parts]
    for feature, column in enumerate(rising.T):
        above = np.minimum(np.searchsorted(column, below[:, feature], "right"), np.searchsorted(column, column[-1]))
        below[:, feature] = np.where(above > 0, (column[above - 1] + column[above]) / 2, np.inf)
    return below
