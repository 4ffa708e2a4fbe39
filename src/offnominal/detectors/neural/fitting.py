"""From normal rows to a trained autoencoder. The last fold is held out, and decides when training stops."""

from collections.abc import Sequence

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.invariant.fitting import learn_rules
from offnominal.detectors.invariant.rulebook import Rulebook
from offnominal.detectors.neural import descent
from offnominal.detectors.neural.autoencoder import Autoencoder, priors
from offnominal.detectors.neural.inputs import CYCLES, Features, Scaling, without_glitches
from offnominal.detectors.neural.network import Components, initial_weights
from offnominal.detectors.neural.settings import NeuralSettings
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.words import count, listing


def fit_autoencoder(settings: NeuralSettings, training: Training, watched: list[int]) -> tuple[Autoencoder, list[str]]:
    parts = training.without(training.folds[-1]), training.only(training.folds[-1])
    fitted, held = (_window_ends(part, settings.rows) for part in parts)
    if not len(fitted) or not len(held):
        raise InputError(
            f"Training is too short for the neural detector: its last fifth and the rest each need a stretch of "
            f"{count(settings.rows, 'row')}. Give more data, or a shorter window."
        )
    book, _, remarks = learn_rules(settings, training) if settings.rules else (None, {}, [])
    features = Features.choose(training, watched, settings.prior)
    if settings.prior and (unused := [name for name, period in CYCLES.items() if period not in features.periods]):
        remarks.append(f"The time of {listing(unused)} is left out: it takes two whole cycles of clock time to learn.")

    values = without_glitches(features(training.rows))
    scaling = Scaling.fit(values, len(watched), parts[0].spans, features.dependable(training))
    readings, context = scaling(values)
    linear = Components.fit(readings[fitted], settings.latent)
    strengths, slopes = _measure(book, training)
    names = [training.schema.names[column] for column in features.columns[: len(watched)]]
    to_pairs, to_rules = _incidence(book, names)
    slopes = slopes * (scaling.unit @ to_pairs)
    # A rule may be far tighter than any reconstruction, and must not drown the rest of the loss.
    reach = np.sqrt(1 + np.mean((slopes * (linear.error @ to_pairs)) ** 2, axis=0) @ to_rules)
    examples = descent.Examples(
        readings,
        np.isfinite(values[:, : len(watched)]),
        priors(context, strengths, book),
        np.nan_to_num(strengths) / reach,
        slopes,
    )
    equalities = book.equalities if book else np.zeros(0)
    lesson = descent.Lesson(dict(linear), to_pairs, to_rules / reach, equalities, settings.physics_weight)
    weights = initial_weights(settings, linear, examples.priors.shape[1], np.random.default_rng(settings.seed))
    weights, epoch = descent.train(weights, lesson, examples, fitted, held, settings)
    remarks.append(f"The network did best on held-out time after {count(epoch, 'epoch')}.")
    network = Autoencoder(
        features=features, scaling=scaling, book=book, linear=linear, weights=weights, window=settings.rows
    )
    return network, remarks


def _window_ends(training: Training, rows: int) -> Array:
    return np.array([end for first, stop in training.spans for end in range(first + rows - 1, stop)], int)


def _measure(book: Rulebook | None, training: Training) -> tuple[Array, Array]:
    rows = len(training.rows.time)
    if not book:
        return np.zeros((rows, 0)), np.zeros((rows, 0))
    strengths, slopes = np.full((rows, len(book.kinds)), np.nan), np.zeros((rows, len(book.pairs)))
    for (first, stop), block in zip(training.spans, training.stretches()):
        strengths[first:stop], slopes[first:stop] = book.measure(book.start(), block)
    return strengths, slopes


def _incidence(book: Rulebook | None, names: Sequence[str]) -> tuple[Array, Array]:
    """Which watched tag, and which clause, each of the rulebook's pairs joins."""
    if not book:
        return np.zeros((len(names), 0)), np.zeros((0, 0))
    subjects, clauses = book.pairs.T
    return np.array(names)[:, None] == np.array(book.subjects)[subjects], np.eye(len(book.kinds))[clauses]
