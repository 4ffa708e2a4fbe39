"""From broken rules to the tag that best explains them, and to each tag's band."""

import numpy as np

from offnominal.arrays import Array, kernel
from offnominal.detectors.invariant.fitting import BAND
from offnominal.detectors.protocol import EXPECTED, HIGH, LOW, OBSERVED

BROKEN = 25.0  # the squared z-score from which a rule is called broken
_HALF_BROKEN = 9.0
_STILL_BROKEN = 0.1  # the weight of a z-score of 3.4
_COLLATERAL = 0.5  # a rule that the correction would break costs this much, as an attacker may have mended it
_MARGIN = 0.5  # a tag that mends this many rules fewer than the best gets no blame, however large the fault


@kernel
def blame(
    scores: Array, shares: Array, slopes: Array, pairs: Array, equalities: Array, record: Array, parts: Array
) -> None:
    """Split each clause's share of the score among its tags, by how many rules one correction of the tag would mend.

    `record` keeps each tag's best count while any rule of its stays broken: a rule over time is the last to recover.
    """
    subjects, clauses = parts.shape[1], scores.shape[1]
    pull, stiffness, mended = np.zeros(subjects), np.zeros(subjects), np.zeros(subjects)
    best, odds = np.zeros(clauses), np.zeros(clauses)
    for row in range(len(scores)):
        for subject in range(subjects):
            pull[subject] = stiffness[subject] = mended[subject] = parts[row, subject] = 0.0
        for clause in range(clauses):
            best[clause], odds[clause] = -np.inf, 0.0
        for pair in range(len(pairs)):
            subject, score, slope = pairs[pair, 0], scores[row, pairs[pair, 1]], slopes[row, pair]
            if slope != 0:  # each broken rule votes for the correction that would mend it
                weight = _badness(score) ** 4
                pull[subject] += weight * score / slope
                stiffness[subject] += weight
        for pair in range(len(pairs)):
            subject, clause = pairs[pair, 0], pairs[pair, 1]
            score = scores[row, clause]
            if equalities[clause] and stiffness[subject] > 0:
                left = score - slopes[row, pair] * pull[subject] / stiffness[subject]
                gain = _badness(score) - _badness(left, score)
                mended[subject] += gain if gain > 0 else _COLLATERAL * gain
            elif not equalities[clause]:
                mended[subject] += _badness(score)
        for subject in range(subjects):
            record[subject] = max(record[subject], mended[subject]) if stiffness[subject] > _STILL_BROKEN else 0.0
            if record[subject] > 0:
                mended[subject] = record[subject]
        for pair in range(len(pairs)):
            best[pairs[pair, 1]] = max(best[pairs[pair, 1]], mended[pairs[pair, 0]])
        for pair in range(len(pairs)):
            odds[pairs[pair, 1]] += max(mended[pairs[pair, 0]] - best[pairs[pair, 1]] + _MARGIN, 0.0)
        for pair in range(len(pairs)):
            subject, clause = pairs[pair, 0], pairs[pair, 1]
            chance = max(mended[subject] - best[clause] + _MARGIN, 0.0) / odds[clause]
            parts[row, subject] += shares[row, clause] * chance


@kernel
def _badness(score: float, before: float = 0.0) -> float:
    """From 0 to 1. What is left of a large violation after a correction is forgiven in proportion to it."""
    return score**2 / (score**2 + _HALF_BROKEN + before**2 / 4)


@kernel
def draw_bands(strengths: Array, scores: Array, slopes: Array, pairs: Array, equalities: Array, bands: Array) -> None:
    """Each tag's band from its worst broken rule, or else its first equality, or else its limits together."""
    for row in range(len(strengths)):
        subject, worst, from_equality = -1, 0.0, False
        for pair in range(len(pairs)):
            if pairs[pair, 0] != subject:
                subject, worst, from_equality = pairs[pair, 0], BROKEN, False
                bands[row, subject, EXPECTED] = bands[row, subject, LOW] = bands[row, subject, HIGH] = np.nan
            clause, slope, band = pairs[pair, 1], slopes[row, pair], bands[row, subject]
            edge = band[OBSERVED] - strengths[row, clause] / slope  # the reading at which the two sides meet
            if not np.isfinite(edge):
                continue
            worse = scores[row, clause] ** 2 > worst
            worst = max(worst, scores[row, clause] ** 2)
            if equalities[clause]:
                if worse or not from_equality:
                    from_equality = True
                    band[EXPECTED], band[LOW], band[HIGH] = edge, edge - BAND / abs(slope), edge + BAND / abs(slope)
            elif worse or not from_equality:
                if from_equality:
                    from_equality, band[EXPECTED], band[LOW], band[HIGH] = False, np.nan, np.nan, np.nan
                if np.isnan(band[EXPECTED]):
                    band[EXPECTED] = band[OBSERVED]
                if slope > 0 and not band[HIGH] < edge:
                    band[HIGH], band[EXPECTED] = edge, min(edge, band[EXPECTED])
                elif slope < 0 and not band[LOW] > edge:
                    band[LOW], band[EXPECTED] = edge, max(edge, band[EXPECTED])
