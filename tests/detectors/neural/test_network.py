from functools import partial

import jax
import numpy as np
from scipy.special import expit

from offnominal.detectors.neural.descent import JAX
from offnominal.detectors.neural.network import NUMPY, Components, initial_weights, reconstruct
from offnominal.detectors.neural.settings import NeuralSettings

random = np.random.default_rng(0)
LINEAR = Components.fit(random.normal(size=(200, 6)), 2)
SHAPES = initial_weights(NeuralSettings(model="pc-vae-lstm", hidden=(5,)), LINEAR, 3, random)
WEIGHTS = {name: random.normal(0, 0.4, layer.shape) for name, layer in SHAPES.items()}
READINGS, PRIORS = random.normal(size=(7, 1, 6)), random.normal(size=(7, 1, 3))


def dense(name, inputs):
    return np.append(inputs, 1) @ WEIGHTS[name]


def textbook_lstm(name, rows):
    cell = output = np.zeros(5)
    for row in rows:
        forget, admit, show, fresh = np.split(dense(name, np.append(output, row)), 4)
        cell = expit(2 * forget) * cell + expit(2 * admit) * np.tanh(fresh)
        output = expit(2 * show) * np.tanh(cell)
        yield row + output


def test_both_backends_match_a_row_by_row_textbook_network():
    codes = [np.tanh(dense("context1", np.tanh(dense("context0", row)))) for row in PRIORS[:, 0]]
    encoded = textbook_lstm("encoder_lstm", [np.tanh(dense("encoder0", row)) for row in READINGS[:, 0]])
    shifts = np.array([dense("mean", np.append(*pair)) for pair in zip(encoded, codes)])
    latent = READINGS[:, 0] @ LINEAR.encode + LINEAR.blur * shifts
    decoded = textbook_lstm(
        "decoder_lstm", [np.tanh(dense("decoder0", np.append(*pair))) for pair in zip(latent, codes)]
    )
    expected = latent @ LINEAR.decode + LINEAR.error * [dense("output", row) for row in decoded]
    for forward in (partial(reconstruct, NUMPY), jax.jit(partial(reconstruct, JAX))):
        np.testing.assert_allclose(forward(WEIGHTS, dict(LINEAR), READINGS, PRIORS)[0][:, 0], expected, atol=1e-5)


def test_the_divergence_is_zero_only_at_the_prior():
    linear = dict(LINEAR) | {"blur": np.ones(2)}
    divergence = reconstruct(NUMPY, SHAPES, linear, READINGS, PRIORS)[1]
    np.testing.assert_allclose(divergence, ((READINGS @ LINEAR.encode) ** 2).sum(axis=-1) / 2)
