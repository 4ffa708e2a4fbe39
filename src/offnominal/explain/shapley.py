"""SHAP (Lundberg and Lee 2017): each feature's fair share of the way from a baseline to a point."""

from dataclasses import dataclass

import numpy as np
from scipy.special import comb
lazy import shap

from offnominal.arrays import Array
from offnominal.explain.function import Function

EXACT_FEATURES = 8  # up to here, every coalition is tried
_CHECKS = 8
_ROUNDING = 1e-4  # some detectors work in single precision


@dataclass(frozen=True)
class Shapley:
    weights: Array  # they add up to value - baseline
    baseline: float
    value: float
    how: str


def shapley(function: Function, point: Array, baseline: Array, samples: int = 320) -> Shapley:
    """Shapley values of the game in which a feature is at the point if it plays, and at the baseline if not."""
    playing = np.flatnonzero(point != baseline)

    def game(coalitions: Array) -> Array:
        present = np.zeros((len(coalitions), len(point)), bool)
        present[:, playing] = coalitions
        return function(np.where(present, point, baseline))

    players = len(playing)
    nobody, everybody = game(np.array([[0] * players, [1] * players])).tolist()
    weights, how = np.zeros(len(point)), "closed form"
    if players > EXACT_FEATURES:
        shares = _closed_form(game, players, everybody - nobody)
        if shares is None:
            how, shares = f"{samples} sampled coalitions", _kernel_shap(game, players, samples)
        weights[playing] = shares
    elif players:
        how, weights[playing] = "every coalition", _exact(game, players)
    return Shapley(weights, nobody, everybody, how)


def one_order(function: Function, point: Array, baseline: Array, rng: np.random.Generator) -> Array:
    """A quick estimate that still adds up, from one order of the features and its reverse. Exact in closed form."""
    rank = rng.permutation(len(point))
    present = rank < np.arange(len(point) + 1)[:, None]
    forward, backward = (function(np.where(playing, point, baseline)) for playing in (present, ~present))
    return np.diff(forward - backward)[rank] / 2


def _exact(game: Function, players: int) -> Array:
    """Shapley's own formula: a coalition's worth counts for each member, and against each of the others."""
    members = (np.arange(2**players)[:, None] >> np.arange(players)) & 1
    others = members.sum(axis=1)[:, None] - members
    return game(members) @ ((2 * members - 1) / (players * comb(players - 1, others)))


def _closed_form(game: Function, players: int, total: float) -> Array | None:
    """Where features interact at most in pairs, as in a linear residual or a sum of their squares, a feature's value is
    the mean of its effect alone and its effect last. Then any coalition less its complement is the sum of its values
    less theirs, which tests whether this is such a game."""
    trials = np.vstack([np.eye(players, dtype=bool), np.random.default_rng(0).random((_CHECKS, players)) < 0.5])
    leads = game(trials) - game(~trials)
    shares = (leads[:players] + total) / 2
    errors = np.r_[(2 * trials - 1) @ shares - leads, shares.sum() - total]
    return shares - errors[-1] / players if np.abs(errors).max() <= _ROUNDING * np.abs(leads).max() else None


def _kernel_shap(game: Function, players: int, samples: int) -> Array:
    # The library draws from numpy's global generator, which belongs to the caller.
    callers = np.random.get_state()
    np.random.seed(0)
    try:
        explainer = shap.KernelExplainer(game, np.zeros((1, players)))
        return explainer.shap_values(np.ones(players), nsamples=samples, l1_reg=False, silent=True)
    finally:
        np.random.set_state(callers)
