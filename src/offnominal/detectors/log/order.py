"""Messages that always follow another, among lines that have no key."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np

from offnominal.arrays import Array
from offnominal.records import Record

LEAST_SUPPORT = 30  # times that an order must have held, without fail, to be a rule


class Order(Record):
    rules: tuple[tuple[int, int], ...]  # the second template never comes twice without the first in between

    @classmethod
    def learn(cls, stretches: list[Array], templates: int) -> Self:
        """From the templates of each stretch's lines. Only the first so many templates are looked at."""
        places = [[np.flatnonzero(lines == template) for lines in stretches] for template in range(templates)]
        repeats = np.array([sum(max(len(own) - 1, 0) for own in stretch) for stretch in places])
        rules = [
            (first, second)
            for second in np.flatnonzero(repeats >= LEAST_SUPPORT).tolist()
            # A far commoner message would come in between by chance.
            for first in np.flatnonzero((repeats > 0.8 * repeats[second]) & (repeats < 1.25 * repeats[second])).tolist()
            if first != second
            and all(np.diff(np.searchsorted(one, other)).all() for one, other in zip(places[first], places[second]))
        ]
        return cls(rules=tuple(rules))

    @cached_property
    def _needs(self) -> dict[int, list[int]]:
        needs: dict[int, list[int]] = {}
        for first, second in self.rules:
            needs.setdefault(first, [])
            needs.setdefault(second, []).append(first)
        return needs

    def start(self) -> Array:
        """For each template, the number of its last line; and last of all the latest number."""
        return np.zeros(max(self._needs, default=0) + 2, np.int64)

    def breaches(self, latest: Array, templates: list[int]) -> Iterator[tuple[int, int]]:
        """Each line that is out of order, and the template that should have come before it."""
        for line, template in enumerate(templates) if self.rules else ():
            if template in self._needs:
                lacking = [first for first in self._needs[template] if latest[first] < latest[template]]
                latest[-1] = latest[template] = latest[-1] + 1
                if lacking:
                    yield line, min(lacking, key=latest.__getitem__)
