"""The numbers and states inside messages."""

import math
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.detectors.log.templates import BLANK, Templates, level_of, words_of
from offnominal.detectors.strongest import CEILING, EDGE, NEVER_SEEN
from offnominal.records import Record
from offnominal.words import listing, number

_NUMBER = re.compile(r"""[(\["']?([-+]?[0-9]{1,30}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?)[^0-9]{0,8}""")
_THOUSANDS = re.compile(r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))")
_PASSING = r"[0-9][-/.][0-9]+[-/.][0-9]|[0-9]:[0-9]{2}|\[[0-9]+\]"  # dates, times, addresses and process numbers
_MARKS = ",.;|"
_LEAST_LINES, _MOST_STATES = 20, 50


@lru_cache(100_000)
def _value(word: str) -> float:
    """The number in a word, whatever its unit; else NaN."""
    found = _NUMBER.fullmatch(_THOUSANDS.sub("", word).replace(",", ".") if "," in word else word)
    return float(found[1]) if found else math.nan


def _are_codes(values: Array) -> bool:
    """Whether numbers name things, as 200 and 404 do: they are few, whole, far apart, and each comes often."""
    codes, counts = np.unique(values, return_counts=True)
    if len(codes) < 2 or counts.min() < _LEAST_LINES / 4 or (codes % 1).any():
        return False
    return bool(np.ptp(codes) > 8 * len(codes) * math.gcd(*map(int, codes)))


class Slot(Record):
    """A blank in a template that holds one of a few states, or else a number that keeps to a range."""

    template: int
    place: int
    states: tuple[str, ...] = ()
    usual: float = 0.0
    scale: float = 1.0  # beyond this, distances from the usual count by their logarithm
    low: float = 0.0  # the edges, as such distances
    high: float = 0.0

    @classmethod
    def learn(cls, template: int, place: int, words: pl.Series) -> Self | None:
        """None if new values kept coming in training, as they do for names, serial numbers and counters."""
        distinct = words.unique(maintain_order=True)
        settled = len(distinct) <= _MOST_STATES and len(distinct) == words.head(len(words) // 2).n_unique()
        listed = distinct.to_list()
        numeric = not any(map(math.isnan, map(_value, listed)))
        values = words.replace_strict(distinct, [*map(_value, listed)]).to_numpy() if numeric else None
        if values is not None and not (settled and _are_codes(values)):
            steps = np.sign(np.diff(values))
            if abs(steps.sum()) > 0.8 * abs(steps).sum():
                return None
            least, lower, usual, upper, most = np.quantile(values, [0, 0.25, 0.5, 0.75, 1])
            scale = 2 * (upper - lower) or most - least or abs(usual) / 100 or 0.01
            low, high = np.maximum(
                np.arcsinh(np.array([usual - least, most - usual]) / scale) * (1 + 10 / len(values)), 0.5
            )
            return cls(template=template, place=place, usual=usual, scale=scale, low=-low, high=high)
        if settled and not words.is_unique().any() and not distinct.str.contains(_PASSING).any():
            return cls(template=template, place=place, states=tuple(distinct))
        return None

    def evidence(self, word: str) -> float:
        if self.states:
            return 0.0 if word in self.states else NEVER_SEEN
        if math.isnan(value := _value(word)):
            return NEVER_SEEN
        distance = math.asinh((value - self.usual) / self.scale)
        return min(EDGE * (distance / (self.high if distance > 0 else self.low)) ** 2, CEILING)

    def why(self, word: str) -> str:
        states = [state.rstrip(_MARKS) for state in self.states]
        usual = listing(states) if states else f"about {number(self.usual, self.scale)}"
        return f"A message has {word.rstrip(_MARKS)} where training had {usual}"


class Slots(Record):
    slots: tuple[Slot, ...]

    @classmethod
    def learn(cls, templates: Templates, lines: pl.DataFrame) -> Self:
        """Only templates that recur through training show what their blanks can hold."""
        slots = []
        fifths = lines.with_columns(fifth=pl.int_range(pl.len()) * 5 // pl.len()).filter(pl.col("template") >= 0)
        for (template,), own in fifths.group_by("template", maintain_order=True):
            if len(own) >= _LEAST_LINES and own["fifth"].n_unique() >= 3:
                known, words = templates.words[template], own["words"].str.split(" ")
                blanks = [place for place in range(level_of(known)[1], len(known)) if known[place] == BLANK]
                slots += [Slot.learn(template, place, words.list.get(place)) for place in blanks]
        return cls(slots=tuple(filter(None, slots)))

    @cached_property
    def _of(self) -> dict[int, list[tuple[Slot, int, float, float]]]:
        """Each template's slots, with the place and the usual range of each, so that most words take one comparison."""
        by_template: dict[int, list[tuple[Slot, int, float, float]]] = {}
        for slot in self.slots:
            low, high = (slot.usual + slot.scale * math.sinh(edge) for edge in (slot.low, slot.high))
            by_template.setdefault(slot.template, []).append((slot, slot.place, math.inf if slot.states else low, high))
        return by_template

    def surprises(self, templates: list[int], texts: list[str]) -> Iterator[tuple[int, float, str]]:
        """Each line with a value past the edge of training, its evidence, and why."""
        of = self._of
        for line, template in enumerate(templates):
            if template in of:
                words = words_of(texts[line])
                for slot, place, low, high in of[template]:
                    if not low <= _value(word := words[place]) <= high and (raw := slot.evidence(word)) > EDGE:
                        yield line, raw, slot.why(word)
