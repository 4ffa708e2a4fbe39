"""LIME (Ribeiro et al. 2016): a linear fit, near a point, on whether each feature is in the point's quartile."""

from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.explain.function import Condition, Function, cuts, draw

_KERNEL_WIDTH = 0.75  # times the root of the number of features, as in the authors' package
_RIDGE = 1.0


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

    drawn = draw(background, samples, np.random.default_rng(seed))
    drawn[0] = point
    predictions = function(drawn)
    alike = ((drawn > low) & (drawn <= high)).astype(float)
    nearness = np.exp((alike @ np.ones(len(point)) - len(point)) / (2 * _KERNEL_WIDTH**2 * len(point)))

    total = nearness.sum()
    usual, mean = nearness @ alike / total, nearness @ predictions / total
    weighted, centred = alike.T * nearness, predictions - mean
    gram, moments = weighted @ alike - total * np.outer(usual, usual), weighted @ centred
    weights = np.linalg.solve(gram + _RIDGE * np.eye(len(point)), moments)
    variation = nearness @ centred**2
    fit = (2 * weights @ moments - weights @ gram @ weights) / variation if np.ptp(predictions) else 1.0
    conditions = [Condition(*fields) for fields in zip(features.tolist(), low.tolist(), high.tolist())]
    return Lime(weights, conditions, float(mean - usual @ weights), float(fit), predictions.min(), predictions.max())
