"""Anchors (Ribeiro et al. 2018): a rule, true of a point, under which the verdict almost never changes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from offnominal.arrays import Array
from offnominal.explain.function import Condition, Function, Rule, cuts, draw, meets, narrowed

PRECISION = 0.95
_DOUBT = 0.1  # the chance that a lower bound on precision is wrong
_MOST_STEPS = 6
_COVERAGE_SAMPLES = 10_000


@dataclass(frozen=True)
class Anchor:
    rule: Rule
    precision: float  # of fresh samples that meet the rule, the share with the point's verdict
    coverage: float  # the share of fresh samples that meet it
    samples: int  # behind the precision


def anchor(verdict: Function, point: Array, background: Array, samples: int = 500, seed: int = 0) -> Anchor:
    """Grow a rule from cuts at the deciles, until its precision is surely enough or no condition helps.

    All candidates are judged on one pool of samples, topped up under the rule so far, since each sample is costly.
    """
    rng = np.random.default_rng(seed)
    answer = verdict(point[None])[0]
    candidates = [
        Condition(feature, low=cut) if point[feature] > cut else Condition(feature, high=cut)
        for feature, column in enumerate(cuts(background, 10).T)
        for cut in np.unique(column).tolist()
    ]

    def under(rule: Rule, count: int) -> Array:
        drawn = draw(background, count, rng)
        for condition in rule:
            column = background[:, condition.feature]
            allowed = column[condition.holds(column)]
            drawn[:, condition.feature] = rng.choice(allowed if len(allowed) else point[[condition.feature]], count)
        return drawn

    rule: Rule = ()
    pool = under(rule, samples)
    pool[0] = point
    kept = verdict(pool) == answer
    for _ in range(_MOST_STEPS):
        if _lower_bound(kept.sum(), len(kept)) >= PRECISION:
            break
        met = np.array([condition.holds(pool[:, condition.feature]) for condition in candidates])
        hits, trials = (met & kept).sum(axis=1), met.sum(axis=1)
        bounds = _lower_bound(hits, trials)
        # The widest that is enough; failing that, the one that sheds most wrong verdicts for the fewest right ones.
        gains = hits * np.log(np.maximum(bounds, 1e-9) / max(kept.mean(), 1e-9))
        best = np.argmax(trials * (bounds >= PRECISION) if bounds.max() >= PRECISION else gains)
        if gains[best] <= 0:
            break
        rule, pool, kept = narrowed(rule, candidates[best]), pool[met[best]], kept[met[best]]
        if bounds[best] < PRECISION and len(pool) < samples // 2:
            more = under(rule, samples // 2 - len(pool))
            pool, kept = np.vstack([pool, more]), np.r_[kept, verdict(more) == answer]

    fresh = samples // 3
    precision = np.mean(verdict(under(rule, fresh)) == answer)
    return Anchor(rule, float(precision), float(meets(rule, under((), _COVERAGE_SAMPLES)).mean()), fresh)


def _lower_bound(hits: Array, trials: Array | int) -> Array:
    """Clopper and Pearson's."""
    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, _DOUBT), 0.0)
