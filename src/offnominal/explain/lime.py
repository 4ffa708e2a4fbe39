"""LIME (Ribeiro et al. 2016): a linear fit, near a point, on whether each feature is in the point's quartile."""

from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.explain.function import Condition, Function, cuts, draw

_KERNEL_WIDTH = 0.75  # times the root of the number of features, as in the authors' package
_RIDGE = 1.0
_BATCH_CELLS = 25_000  # fresh memory for all the samples at once would cost more than the arithmetic


@dataclass(frozen=True)
class Lime:
    weights: Array  # what it adds to the prediction that each condition holds
    conditions: list[Condition]
    intercept: float
    fit: float  # the weighted R² of the local model
    lowest: float  # of the predictions for the samples
    highest: float


def lime(function: Function, point: Array, background: Array, samples: int = 5000, seed: int = 0) -> Lime:
    features = np.arange(len(point))
    edges = np.vstack([np.full(len(point), -np.inf), cuts(background, 4), np.full(len(point), np.inf)])
    quartile = (point > edges[1:-1]).sum(axis=0)
    low, high = edges[quartile, features], edges[quartile + 1, features]

    rng, batch = np.random.default_rng(seed), _BATCH_CELLS // len(point) + 1
    products = np.zeros((len(point) + 2, len(point) + 2))  # weighted, of the conditions, the prediction and 1
    predictions: list[Array] = []
    for first in range(0, samples, batch):
        drawn = draw(background, min(batch, samples - first), rng)
        if not first:
            drawn[0] = point
        predictions.append(function(drawn).copy())
        alike = (drawn > low) & (drawn <= high)
        terms: Array = np.column_stack([alike, predictions[-1] - predictions[0][0], np.ones(len(drawn))])
        terms *= np.exp((alike.sum(axis=1, keepdims=True) - len(point)) / (4 * _KERNEL_WIDTH**2 * len(point)))
        products += terms.T @ terms

    means = products[-1] / products[-1, -1]
    products -= np.outer(means, products[-1])
    gram, moments, variation = products[:-2, :-2], products[:-2, -2], products[-2, -2]
    weights = np.linalg.solve(gram + _RIDGE * np.eye(len(point)), moments)
    fit = (2 * weights @ moments - weights @ gram @ weights) / variation if variation else 1.0
    conditions = [Condition(*fields) for fields in zip(features.tolist(), low.tolist(), high.tolist())]
    every = np.concatenate(predictions)
    intercept = every[0] + means[-2] - means[:-2] @ weights
    return Lime(weights, conditions, float(intercept), float(fit), every.min(), every.max())
