"""A small neural regressor: fitted by scikit-learn, then kept and run as arrays."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.neural_network import MLPRegressor

from offnominal.arrays import Array
from offnominal.records import Record


class Perceptron(Record):
    """Hidden tanh layers and a linear last one, in the units of the data: the scaling is folded into the weights."""

    weights: tuple[Array, ...]  # (inputs, outputs) of each layer
    biases: tuple[Array, ...]

    @classmethod
    def fit(
        cls,
        inputs: Array,
        outputs: Array,
        hidden: Sequence[int] = (16,),
        solver: Literal["adam", "lbfgs"] = "adam",
        iterations: int = 200,
        penalty: float = 1e-4,
        seed: int = 0,
    ) -> Perceptron:
        """Fit finite (rows, inputs) to (rows, outputs).

        `adam` stops when a tenth of the rows, kept aside, no longer improves; it needs 20 rows. `lbfgs` fits all rows,
        and gets much closer where they hold little noise, as a simulator's do.
        """
        (in_mean, in_scale), (out_mean, out_scale) = _scaling(inputs), _scaling(outputs)
        targets = (outputs - out_mean) / out_scale
        network = MLPRegressor(
            hidden_layer_sizes=tuple(hidden),
            activation="tanh",
            solver=solver,
            alpha=penalty,
            learning_rate_init=0.01,
            max_iter=iterations,
            max_fun=2 * iterations,
            tol=1e-4 if solver == "adam" else 1e-9,
            early_stopping=True,
            random_state=seed,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # callers measure the error on held-out rows
            network.fit((inputs - in_mean) / in_scale, targets[:, 0] if targets.shape[1] == 1 else targets)
        weights, biases = network.coefs_, network.intercepts_
        weights[0] = weights[0] / in_scale[:, None]
        biases[0] = biases[0] - in_mean @ weights[0]
        out_scale = out_scale * (np.ptp(outputs, axis=0) > 0)  # a constant output is then exact
        weights[-1], biases[-1] = weights[-1] * out_scale, biases[-1] * out_scale + out_mean
        return cls(weights=tuple(weights), biases=tuple(biases))

    def predict(self, inputs: Array) -> Array:
        """(..., inputs) to (..., outputs)."""
        return self._layers(inputs)[-1] @ self.weights[-1] + self.biases[-1]

    def jacobian(self, inputs: Array) -> Array:
        """The slope of each output in each input: (..., outputs, inputs)."""
        slopes = self.weights[-1].T
        for weights, layer in zip(self.weights[-2::-1], self._layers(inputs)[:0:-1]):
            slopes = (slopes * (1 - layer**2)[..., None, :]) @ weights.T
        return slopes

    def _layers(self, inputs: Array) -> list[Array]:
        layers = [inputs]
        for weights, biases in zip(self.weights[:-1], self.biases):
            layers.append(np.tanh(layers[-1] @ weights + biases))
        return layers


def _scaling(columns: Array) -> tuple[Array, Array]:
    return columns.mean(axis=0), np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1.0)
