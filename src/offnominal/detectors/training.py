"""Normal data as a detector's `fit` gets it, with the time blocks that the pipeline holds out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.data.schema import Schema

Span = tuple[int, int]  # first row, one past the last
_EVERY_ROW = 0.95


@dataclass(frozen=True)
class Training:
    schema: Schema
    rows: Block  # every stretch, end to end; the pipeline samples long training so that this fits in memory
    spans: tuple[Span, ...]  # the stretches: no lag or filter may reach from one into the next
    folds: tuple[Span, ...]  # consecutive blocks of time that cover all rows
    thorough: bool = False  # a budget will be set from the held-out evidence, so give it for every row

    @classmethod
    def of(cls, schema: Schema, rows: Block, spans: tuple[Span, ...] = (), folds: int = 5) -> Training:
        """Training on these rows, as one stretch unless told otherwise."""
        total = len(rows.time)
        edges = [total * fold // folds for fold in range(folds + 1)]
        return cls(schema, rows, spans or ((0, total),), tuple(zip(edges, edges[1:])))

    def __len__(self) -> int:
        return sum(stop - first for first, stop in self.spans)

    def stretches(self) -> Iterator[Block]:
        return (self.rows.cut(first, stop) for first, stop in self.spans)

    def without_holds(self) -> tuple[Training, Array]:
        """Also marks the tags that are read on nearly every row: their held value is old, and no proof of no change."""
        sampled = np.array([tag.fresh_share > _EVERY_ROW for tag in self.schema.tags])
        return replace(self, rows=self.rows.without_holds(sampled)), sampled

    def only(self, fold: Span) -> Training:
        return self._within([fold])

    def without(self, fold: Span) -> Training:
        return self._within([(0, fold[0]), (fold[1], len(self.rows.time))])

    def _within(self, kept: list[Span]) -> Training:
        overlaps = ((max(first, low), min(stop, high)) for low, high in kept for first, stop in self.spans)
        return replace(self, spans=tuple((first, stop) for first, stop in overlaps if first < stop))
