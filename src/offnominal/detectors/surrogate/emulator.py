"""A smooth stand-in for a slow simulator: a linear map, plus one layer of tanh units for what that leaves over."""

from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.progress import track
from offnominal.records import Record

_PENALTY = 1e-5  # on the squares of both layers' weights
_ITERATIONS = 500


class Emulator(Record):
    known_weights: Array  # (known inputs, outputs + units): the linear map, then the hidden layer
    uncertain_weights: Array  # (uncertain inputs, outputs + units)
    biases: Array  # (outputs + units,)
    unit_weights: Array  # (units, outputs)

    @classmethod
    def fit(cls, known: Array, uncertain: Array, outputs: Array) -> "Emulator":
        inputs = np.hstack([known, uncertain])
        runs, width = inputs.shape
        centre, scale = inputs.mean(axis=0), np.ptp(inputs, axis=0) / 2
        scale[scale == 0] = 1.0
        design = np.column_stack([(inputs - centre) / scale, np.ones(runs)])
        units = max(min(32 + 3 * width, runs // 6, outputs.size // (2 * width + 2)), 1)
        hidden, unit_weights = _hidden_layer(design, outputs, units)
        linear = np.linalg.lstsq(design, outputs - np.tanh(design @ hidden) @ unit_weights)[0]
        scaled = np.hstack([linear, hidden])
        weights = scaled[:-1] / scale[:, None]
        return cls(
            known_weights=weights[: known.shape[1]],
            uncertain_weights=weights[known.shape[1] :],
            biases=scaled[-1] - centre @ weights,
            unit_weights=unit_weights,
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


def _hidden_layer(design: Array, outputs: Array, units: int) -> tuple[Array, Array]:
    """Variable projection: L-BFGS moves the hidden weights, and all that is linear is solved exactly at each step."""
    from scipy.linalg import orth
    from scipy.optimize import minimize
    from threadpoolctl import threadpool_limits

    basis = orth(design)
    left = outputs - basis @ (basis.T @ outputs)
    scale = np.maximum(left.std(axis=0), 1e-9 * np.abs(outputs).max(axis=0) + 1e-100)  # rounding is not worth learning
    runs, width = design.shape
    # Outputs that move together count as one, or they would draw most of the units and be learned by heart.
    scale *= np.sqrt(np.maximum(np.square((left / scale).T @ (left / scale) / runs).sum(axis=0), 1))
    left = left / scale

    def solved(weights: Array) -> tuple[Array, Array, Array]:
        hidden = np.tanh(design @ weights.reshape(width, units))
        curved = hidden - basis @ (basis.T @ hidden)
        last = np.linalg.solve(curved.T @ curved + _PENALTY * runs * np.eye(units), curved.T @ left)
        return hidden, last, curved @ last - left

    def log_loss(weights: Array) -> tuple[float, Array]:
        hidden, last, misses = solved(weights)
        loss = np.vdot(misses, misses) / runs + _PENALTY * (np.vdot(last, last) + weights @ weights) + 1e-12
        slope = (design.T @ (misses @ last.T * (1 - hidden**2))).ravel() / runs + _PENALTY * weights
        return np.log(loss), 2 * slope / loss

    start = np.random.default_rng(0).normal(0, 1.5 / np.sqrt(width), width * units)
    ticks, options = track(range(_ITERATIONS), "Training the surrogate"), {"maxiter": _ITERATIONS, "maxcor": 20}
    with threadpool_limits(1, "blas"):  # numpy and scipy each have a pool of threads, and the idle one spins
        weights = minimize(
            log_loss, start, jac=True, method="L-BFGS-B", options=options, callback=lambda _: next(ticks, 0)
        ).x
    return weights.reshape(width, units), solved(weights)[1] * scale
