"""SHAP (Lundberg and Lee 2017): each feature's fair share of the way from a baseline to a point."""

from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.explain.function import Function

EXACT_FEATURES = 8  # up to here, every coalition is tried
_CHECKS = 4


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
    if players:
        exact = players <= EXACT_FEATURES
        # Beside sampling, the rounding of a detector that works in single precision does not matter.
        shares = _closed_form(game, players, everybody - nobody, 1e-10 if exact else 1e-4)
        if shares is None:
            how = "every coalition" if exact else f"{samples} sampled coalitions"
            shares = _kernel_shap(game, players, 2**players if exact else samples)
        weights[playing] = shares
    return Shapley(weights, nobody, everybody, how)


def one_order(function: Function, point: Array, baseline: Array, rng: np.random.Generator) -> Array:
    """A quick estimate that still adds up, from one order of the features and its reverse. Exact in closed form."""
    rank = rng.permutation(len(point))
    present = rank < np.arange(len(point) + 1)[:, None]
    forward, backward = (function(np.where(playing, point, baseline)) for playing in (present, ~present))
    return np.diff(forward - backward)[rank] / 2


def _closed_form(game: Function, players: int, total: float, tolerance: float) -> Array | None:
    """Where features interact at most in pairs, as in a linear residual or a sum of their squares, a feature's value is
    the mean of its effect alone and its effect last. Then any coalition less its complement is the sum of its values
    less theirs, which tests whether this is such a game."""
    trials = np.vstack([np.eye(players, dtype=bool), np.random.default_rng(0).random((_CHECKS, players)) < 0.5])
    leads = game(trials) - game(~trials)
    shares = (leads[:players] + total) / 2
    errors = np.r_[(2 * trials - 1) @ shares - leads, shares.sum() - total]
    return shares - errors[-1] / players if np.abs(errors).max() <= tolerance * np.abs(leads).max() else None


def _kernel_shap(game: Function, players: int, samples: int) -> Array:
    import shap

    # The library draws from numpy's global generator, which belongs to the caller.
    callers = np.random.get_state()
    np.random.seed(0)
    try:
        explainer = shap.KernelExplainer(game, np.zeros((1, players)))
        return explainer.shap_values(np.ones(players), nsamples=samples, l1_reg=False, silent=True)
    finally:
        np.random.set_state(callers)
