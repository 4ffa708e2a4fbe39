"""A trained network with what feeds it: rows in, errors of reconstruction out."""

from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.invariant.rulebook import Rulebook
from offnominal.detectors.neural.inputs import Features, Scaling
from offnominal.detectors.neural.network import NUMPY, Components, Weights, reconstruct
from offnominal.detectors.protocol import State
from offnominal.records import Record

_BATCH = 128  # windows at a time, which keeps the layers in the processor's cache
_STRONGEST = 5.0  # spreads: the network learns nothing about priors beyond this


class Autoencoder(Record):
    features: Features
    scaling: Scaling
    book: Rulebook | None = None
    linear: Components
    weights: Weights
    window: int

    def start(self) -> State:
        width = len(self.scaling.centre) + (len(self.book.kinds) if self.book else 0)
        return (self.book.start() if self.book else {}) | {"recent": np.full((self.window - 1, width), np.nan)}

    def __call__(self, state: State, block: Block) -> tuple[Array, Array]:
        """The tags and their reconstruction, in `scaling.unit`. The tags are NaN where they are missing."""
        features, tags = self.features(block), len(self.scaling.unit)
        readings, context = self.scaling(features)
        strengths = self.book.measure(state, block)[0] if self.book else readings[:, :0]
        inputs = np.hstack([readings, priors(context, strengths, self.book)])
        recent = np.where(np.isnan(state["recent"]), inputs[0], state["recent"])  # the first row stands for its past
        inputs = np.vstack([recent, inputs])
        state["recent"][:] = inputs[len(readings) :]
        rebuilt = np.empty_like(readings)
        for first in range(0, len(readings), _BATCH):
            rows = np.arange(first, min(first + _BATCH, len(readings)))
            windows = inputs[rows + np.arange(self.window)[:, None]]
            rebuilt[rows] = reconstruct(NUMPY, self.weights, self._linear, *np.split(windows, [tags], axis=2))[0][-1]
        return np.where(np.isnan(features[:, :tags]), np.nan, readings), rebuilt

    @cached_property
    def _linear(self) -> dict[str, Array]:
        return dict(self.linear)


def priors(context: Array, strengths: Array, book: Rulebook | None) -> Array:
    """What the context sub-network reads. A limit that holds has no strength of violation."""
    violations = np.where(book.equalities, strengths, np.maximum(strengths, 0)) if book else strengths
    return np.clip(np.hstack([context, np.nan_to_num(violations)]), -_STRONGEST, _STRONGEST)
