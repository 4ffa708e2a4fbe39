"""Training a surrogate on a simulator's runs, and measuring its error on runs that it did not see."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from offnominal.arrays import Array
from offnominal.detectors.surrogate.emulator import Emulator
from offnominal.progress import track

_FOLDS, _ENOUGH_TESTED = 7, 140
# Penalties on the squares of both layers' weights, and iterations. A smooth simulator gains from the second stage.
_STAGES = ((1e-5, 400), (1e-8, 200))


class Learned(NamedTuple):
    emulator: Emulator
    error: Array  # (outputs,) root mean square
    tested: int  # runs behind it


def learn(known: Array, uncertain: Array, outputs: Array) -> Learned:
    """Hold out one fold. If that is too few runs to judge by, hold out more in turn, and average their networks."""
    inputs = np.hstack([known, uncertain])
    distinct = np.unique(inputs, axis=0, return_inverse=True)[1]  # a repeated run is not both learned and tested
    runs, width = int(distinct.max()) + 1, inputs.shape[1]
    fold = np.random.default_rng(0).permutation(runs)[distinct] % _FOLDS
    folds = min(-(-_ENOUGH_TESTED * _FOLDS // runs), _FOLDS)
    # With few runs, some simulators are learned best by a narrow layer and others by a wide one.
    wide = 32 + 3 * width
    sizes = sorted({max(min(wide, runs // 7, runs * outputs.shape[1] // (2 * width + 4)), 1), wide})
    iterations = folds * len(sizes) * sum(most for _, most in _STAGES)
    ticks = track(range(iterations), "Training the surrogate")

    networks, squares = [], []  # by fold, then by candidate
    with threadpool_limits(1, "blas"):  # numpy and scipy each have a pool of threads, and the idle one spins
        for tested in fold == np.arange(folds)[:, None]:
            taught = (inputs[~tested], known.shape[1], outputs[~tested])
            networks.append([network for units in sizes for network in _networks(*taught, units, ticks)])
            predicted = [network.evaluate(known[tested], uncertain[tested])[0] for network in networks[-1]]
            squares.append(np.square(predicted - outputs[tested]).sum(axis=1))
    tested = int((fold < folds).sum())
    errors = np.sqrt(np.sum(squares, axis=0) / tested)
    best = np.log(errors + 1e-100).sum(axis=1).argmin()
    return Learned(Emulator.mean([candidates[best] for candidates in networks]), errors[best], tested)


def _networks(inputs: Array, known: int, outputs: Array, units: int, ticks: Iterator[int]) -> Iterator[Emulator]:
    """The network after each stage. The first so many inputs are the known ones."""
    centre, scale = inputs.mean(axis=0), np.ptp(inputs, axis=0) / 2
    scale[scale == 0] = 1.0
    design = np.column_stack([(inputs - centre) / scale, np.ones(len(inputs))])
    for hidden, unit_weights in _hidden_layers(design, outputs, units, ticks):
        linear = np.linalg.lstsq(design, outputs - np.tanh(design @ hidden) @ unit_weights)[0]
        scaled = np.hstack([linear, hidden])
        weights = scaled[:-1] / scale[:, None]
        yield Emulator(
            known_weights=weights[:known],
            uncertain_weights=weights[known:],
            biases=scaled[-1] - centre @ weights,
            unit_weights=unit_weights,
        )


def _hidden_layers(design: Array, outputs: Array, units: int, ticks: Iterator[int]) -> Iterator[tuple[Array, Array]]:
    """Variable projection: L-BFGS moves the hidden weights, and all that is linear is solved exactly at each step."""
    basis = orth(design)
    left = outputs - basis @ (basis.T @ outputs)
    scale = np.maximum(left.std(axis=0), 1e-9 * np.abs(outputs).max(axis=0) + 1e-100)  # rounding is not worth learning
    runs, width = design.shape
    # Outputs that move together count as one, or they would draw most of the units and be learned by heart.
    scale *= np.sqrt(np.maximum(np.square((left / scale).T @ (left / scale) / runs).sum(axis=0), 1))
    left = left / scale

    def solved(weights: Array, penalty: float) -> tuple[Array, Array, Array]:
        hidden = np.tanh(design @ weights.reshape(width, units))
        curved = hidden - basis @ (basis.T @ hidden)
        last = np.linalg.solve(curved.T @ curved + penalty * runs * np.eye(units), curved.T @ left)
        return hidden, last, curved @ last - left

    def log_loss(weights: Array, penalty: float) -> tuple[float, Array]:
        hidden, last, misses = solved(weights, penalty)
        loss = np.vdot(misses, misses) / runs + penalty * (np.vdot(last, last) + weights @ weights) + 1e-12
        slope = (design.T @ (misses @ last.T * (1 - hidden**2))).ravel() / runs + penalty * weights
        return np.log(loss), 2 * slope / loss

    weights = np.random.default_rng(0).normal(0, 1.5 / np.sqrt(width), width * units)
    for penalty, iterations in _STAGES:
        options = {"maxiter": iterations, "maxcor": 20}
        weights = minimize(
            log_loss, weights, (penalty,), "L-BFGS-B", jac=True, options=options, callback=lambda _: next(ticks, 0)
        ).x
        yield weights.reshape(width, units), solved(weights, penalty)[1] * scale
