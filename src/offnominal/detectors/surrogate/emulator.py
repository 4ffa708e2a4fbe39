"""A smooth stand-in for a slow simulator: a linear map, plus one layer of tanh units for what that leaves over."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.records import Record


class Emulator(Record):
    known_weights: Array  # (known inputs, outputs + units): the linear map, then the hidden layer
    uncertain_weights: Array  # (uncertain inputs, outputs + units)
    biases: Array  # (outputs + units,)
    unit_weights: Array  # (units, outputs)

    @classmethod
    def mean(cls, members: Sequence[Emulator]) -> Emulator:
        """One network, with all their units, that gives the average of their outputs."""
        outputs = members[0].unit_weights.shape[1]

        def joined(weights: list[Array]) -> Array:
            linear = np.mean([part[..., :outputs] for part in weights], axis=0)
            return np.hstack([linear, *(part[..., outputs:] for part in weights)])

        return cls(
            known_weights=joined([member.known_weights for member in members]),
            uncertain_weights=joined([member.uncertain_weights for member in members]),
            biases=joined([member.biases for member in members]),
            unit_weights=np.vstack([member.unit_weights for member in members]) / len(members),
        )

    def evaluate(self, known: Array, uncertain: Array, slopes: bool = False) -> tuple[Array, Array]:
        """The outputs (..., outputs) and, if asked for, their slopes (..., outputs, uncertain)."""
        outputs = self.unit_weights.shape[1]
        by_known = _product(known, self.known_weights) + self.biases
        by_uncertain = _product(uncertain, self.uncertain_weights)
        hidden = by_known[..., outputs:] + by_uncertain[..., outputs:]
        np.tanh(hidden, out=hidden)
        values = _product(hidden, self.unit_weights) + by_known[..., :outputs] + by_uncertain[..., :outputs]
        if not slopes:
            return values, np.empty(0)
        steepest, through_units = self._slopes
        hidden *= hidden
        return values, steepest - _product(hidden, through_units).reshape(*values.shape, -1)

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """The slopes if every unit were at its steepest, and each unit's part in them."""
        units, outputs = self.unit_weights.shape
        through_units = np.einsum("uo,pu->uop", self.unit_weights, self.uncertain_weights[:, outputs:])
        steepest = self.uncertain_weights[:, :outputs].T + through_units.sum(axis=0)
        return np.ascontiguousarray(steepest), np.ascontiguousarray(through_units).reshape(units, -1)


def _product(stack: Array, matrix: Array) -> Array:
    """`stack @ matrix` as one call to BLAS, where numpy would make one for each matrix in the stack."""
    rows = stack.reshape(-1, stack.shape[-1]) if stack.size else stack
    return (rows @ matrix).reshape(*stack.shape[:-1], matrix.shape[1])
