"""The one network behind all four models, on numpy arrays for scoring and on JAX's for training.

Its layers correct a fixed linear autoencoder, the principal components. So it starts from a good fit, works at the
size of the noise, and carries on in a straight line where the tanh layers would saturate.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.neural.settings import NeuralSettings
from offnominal.records import Record

Weights = dict[str, Array]  # a layer's last row is its bias; which layers there are decides the model
MOST_LATENT, _CONTEXT_CODE = 16, 8
_FINEST = 0.02  # of a tag's spread: the least error that the loss expects


class Backend(NamedTuple):
    xp: Any  # numpy or jax.numpy
    scan: Callable[..., Any]  # as jax.lax.scan


def _scan(step: Callable[..., Any], carry: Any, inputs: Array) -> tuple[Any, Array]:
    outputs = []
    for item in inputs:
        carry, output = step(carry, item)
        outputs.append(output)
    return carry, np.array(outputs)


NUMPY = Backend(np, _scan)


class Components(Record):
    """Probabilistic principal components, with latent variables of unit spread."""

    encode: Array  # (tags, latent)
    decode: Array  # (latent, tags)
    blur: Array  # (latent,) how uncertain a row leaves each latent variable
    error: Array  # (tags,) the spread of what they leave unexplained

    @classmethod
    def fit(cls, readings: Array, latent: int | None) -> Components:
        tags = readings.shape[1]
        latent = min(latent or max(min(tags // 2, MOST_LATENT), 1), tags)
        variances, axes = np.linalg.eigh(readings.T @ readings / len(readings))
        variances, axes = np.maximum(variances[::-1], _FINEST**2), axes[:, ::-1]
        noise = variances[latent:].mean() if latent < tags else _FINEST**2
        spreads, axes = np.sqrt(variances[:latent]), axes[:, :latent] * (variances[:latent] > _FINEST**2)
        error = np.maximum(np.sqrt(np.mean((readings - readings @ axes @ axes.T) ** 2, axis=0)), _FINEST)
        return cls(encode=axes / spreads, decode=(axes * spreads).T.copy(), blur=np.sqrt(noise) / spreads, error=error)


def initial_weights(settings: NeuralSettings, linear: Components, priors: int, random: np.random.Generator) -> Weights:
    (tags, latent), hidden = linear.encode.shape, settings.hidden
    code = _CONTEXT_CODE if priors else 0
    shapes = {f"encoder{at}": shape for at, shape in enumerate(zip((tags, *hidden), hidden))}
    shapes |= {f"decoder{at}": shape for at, shape in enumerate(zip((latent + code, *hidden[::-1]), hidden[::-1]))}
    if priors:
        shapes |= {"context0": (priors, hidden[0]), "context1": (hidden[0], code)}
    if settings.rows > 1:
        shapes |= {"encoder_lstm": (2 * hidden[-1], 4 * hidden[-1]), "decoder_lstm": (2 * hidden[0], 4 * hidden[0])}
    weights = {name: random.normal(0, ins**-0.5, (ins + 1, outs)) for name, (ins, outs) in shapes.items()}
    weights |= {"mean": np.zeros((hidden[-1] + code + 1, latent)), "output": np.zeros((hidden[0] + 1, tags))}
    if settings.model != "ae":
        weights["log_blur"] = np.zeros_like(weights["mean"])
    return weights


def reconstruct(
    backend: Backend, weights: Weights, linear: dict[str, Array], readings: Array, priors: Array, noise: Any = 0.0
) -> tuple[Array, Array]:
    """Windows (rows, batch, tags) rebuilt causally, and each row's divergence from the latent prior."""
    xp = backend.xp
    code = _stack(backend, weights, "context", priors)  # with no context it has no width, and no layers
    encoded = xp.concatenate([_stack(backend, weights, "encoder", readings), code], axis=-1)
    latent = readings @ linear["encode"] + linear["blur"] * _affine(weights["mean"], encoded)
    divergence = xp.zeros(readings.shape[:2])
    if "log_blur" in weights:
        log_blur = xp.log(linear["blur"]) + 3 * xp.tanh(_affine(weights["log_blur"], encoded) / 3)
        divergence = ((latent**2 + xp.exp(2 * log_blur) - 1) / 2 - log_blur).sum(axis=-1)
        latent = latent + noise * xp.exp(log_blur)
    decoded = _stack(backend, weights, "decoder", xp.concatenate([latent, code], axis=-1))
    return latent @ linear["decode"] + linear["error"] * _affine(weights["output"], decoded), divergence


def _affine(layer: Array, inputs: Array) -> Array:
    return inputs @ layer[:-1] + layer[-1]


def _stack(backend: Backend, weights: Weights, part: str, inputs: Array) -> Array:
    """A part's dense layers, then its LSTM."""
    xp, depth = backend.xp, 0
    while f"{part}{depth}" in weights:
        inputs, depth = xp.tanh(_affine(weights[f"{part}{depth}"], inputs)), depth + 1
    if f"{part}_lstm" not in weights:
        return inputs
    layer, width = weights[f"{part}_lstm"], inputs.shape[-1]

    def step(memory: tuple[Array, Array], driven: Array) -> tuple[tuple[Array, Array], Array]:
        cell, output = memory
        squashed = xp.tanh(driven + output @ layer[:width])
        keep, admit, show = ((1 + squashed[:, at * width : (at + 1) * width]) / 2 for at in range(3))  # sigmoids
        cell = keep * cell + admit * squashed[:, 3 * width :]
        output = show * xp.tanh(cell)
        return (cell, output), output

    blank = xp.zeros_like(inputs[0])
    return inputs + backend.scan(step, (blank, blank), _affine(layer[width:], inputs))[1]
