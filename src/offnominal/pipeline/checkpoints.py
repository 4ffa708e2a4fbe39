"""The detectors' states at a few places in a long detection, so that a replay need not judge from the start."""

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.protocol import State, fork

_MOST = 64
_FIRST_SPACING = 16  # in pieces; a shorter detection keeps nothing


class Checkpoints:
    def __init__(self) -> None:
        self._states: dict[int, list[State]] = {}  # by the stamp of the next row
        self._spacing, self._pieces = _FIRST_SPACING, 0

    def offer(self, stamp: int, states: list[State]) -> None:
        """Call it before each piece is judged."""
        self._pieces += 1
        if self._pieces % self._spacing == 0:
            self._states[stamp] = [fork(state) for state in states]
        if len(self._states) == _MOST:
            self._states, self._spacing = dict(list(self._states.items())[1::2]), 2 * self._spacing

    def before(self, stamps: Array) -> Array:
        """For each stamp, the latest from which judging can start."""
        kept = np.array([-(2**62), *self._states])
        return kept[np.searchsorted(kept, stamps, "right") - 1]

    def at(self, stamp: int) -> list[State] | None:
        return [fork(state) for state in self._states[stamp]] if stamp in self._states else None
