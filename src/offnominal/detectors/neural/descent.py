"""Training with JAX. No compiled shape depends on the number of rows, so a fit of as many tags reuses the code."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.neural.network import Backend, Weights, reconstruct
from offnominal.detectors.neural.settings import NeuralSettings
from offnominal.errors import import_extra
from offnominal.progress import track

jax, optax = import_extra("jax", "neural"), import_extra("optax", "neural")
JAX = Backend(jax.numpy, jax.lax.scan)

_ROUND = 32  # batches in one call to compiled code
_CHECKED = 2048  # held-out rows
_GAIN = 0.002  # of the held-out loss, for an epoch to count as better
_ADAM = optax.chain(optax.clip_by_global_norm(10.0), optax.scale_by_adam())


class Examples(NamedTuple):
    """Each is (rows, ...). Without rules the last two have no width."""

    readings: Array
    present: Array
    priors: Array
    strengths: Array  # of the rules' violation
    slopes: Array  # of those in the readings, for each pair of a tag and a rule


class Lesson(NamedTuple):
    """What the loss needs besides the examples."""

    linear: dict[str, Array]
    to_pairs: Array  # (tags, pairs)
    to_rules: Array  # (pairs, rules)
    equalities: Array  # (rules,)
    physics_weight: float


def train(
    weights: Weights, lesson: Lesson, examples: Examples, fitted: Array, held: Array, settings: NeuralSettings
) -> tuple[Weights, int]:
    """The weights that did best on the held-out windows, and their epoch. A window is given by its last row."""
    random = np.random.default_rng(settings.seed)
    weights, lesson, examples = jax.tree.map(partial(np.asarray, dtype=np.float32), (weights, lesson, examples))
    ages, latent = np.arange(1 - settings.rows, 1)[:, None], len(lesson.linear["blur"])

    def windows(ends: Array) -> tuple[Examples, Array]:
        rows = ends[..., None, :] + ages
        return Examples(*(part[rows] for part in examples)), random.standard_normal((*rows.shape, latent), np.float32)

    check = windows(held[np.linspace(0, len(held) - 1, max(_CHECKED // settings.rows, 1)).astype(int)])
    best, best_epoch, least = weights, 0, float(_checked_loss(weights, lesson, *check))
    moments, rate = _start_moments(weights), settings.learning_rate
    rounds = -(-len(fitted) // (_ROUND * settings.batch * settings.rows))  # an epoch shows each row about once
    for epoch in track(range(1, settings.epochs + 1), f"Training the {settings.model.upper()}"):
        for ends in np.resize(random.permutation(fitted), (rounds, _ROUND, settings.batch)):
            weights, moments = _descend(weights, moments, rate, lesson, *windows(ends))
        loss = float(_checked_loss(weights, lesson, *check))
        if loss < least * (1 - _GAIN):
            best, best_epoch, least = weights, epoch, loss
        elif epoch - best_epoch >= settings.patience:
            break
        else:
            rate /= 2
    return {name: np.array(layer, float) for name, layer in best.items()}, best_epoch


def loss_of(weights: Weights, lesson: Lesson, batch: Examples, noise: Array) -> Array:
    """The negative evidence lower bound, plus how far the reconstruction is from obeying the rules, to first order."""
    rebuilt, divergence = reconstruct(JAX, weights, lesson.linear, batch.readings, batch.priors, noise)
    moved = (rebuilt - batch.readings) * batch.present
    misfit = optax.huber_loss(moved / lesson.linear["error"], delta=4.0).sum(axis=-1)
    violation = batch.strengths + (moved @ lesson.to_pairs * batch.slopes) @ lesson.to_rules
    violation = jax.numpy.where(lesson.equalities > 0, violation, jax.numpy.maximum(violation, 0))
    return (misfit + divergence + lesson.physics_weight * optax.huber_loss(violation, delta=4.0).sum(axis=-1)).mean()


_checked_loss, _start_moments = jax.jit(loss_of), jax.jit(_ADAM.init)


@jax.jit
def _descend(weights: Weights, moments: Any, rate: float, lesson: Lesson, batches: Examples, noise: Array) -> Any:
    def step(carry: tuple[Weights, Any], batch: tuple[Examples, Array]) -> tuple[tuple[Weights, Any], None]:
        weights, moments = carry
        direction, moments = _ADAM.update(jax.grad(loss_of)(weights, lesson, *batch), moments)
        return (jax.tree.map(lambda layer, way: layer - rate * way, weights, direction), moments), None

    return jax.lax.scan(step, (weights, moments), (batches, noise))[0]
