"""Rows judged by their validation profile, jointly over the sensors."""

import numpy as np
lazy from scipy.special import chdtrc, gammaln, ndtri

from offnominal.arrays import Array
from offnominal.detectors.protocol import EXPECTED, HIGH, LOW, OBSERVED, Evidence, Symptom
from offnominal.detectors.surrogate.likelihood import Likelihood
from offnominal.detectors.surrogate.profiles import edges

_TOLERANCE = 0.01  # after a long history the first step gains less than this, and the history is not evaluated at all
_NEGLIGIBLE = 0.02  # of a sensor's variance: the bounds cannot then move its band by more than 1%
_MOST_PROFILED = 120  # sensors times uncertain inputs, for one row's bands
_UNUSUAL = 9.0
_CELLS_AT_ONCE = 1 << 18


def score_rows(
    likelihood: Likelihood, sensors: Array, known: Array, readings: Array, threshold: float, evidence: Evidence
) -> None:
    """Fill the evidence for (rows, known) and (rows, sensors). The threshold is that of the band."""
    size = min(max(_CELLS_AT_ONCE // (len(sensors) * len(likelihood.best) ** 2), 1), 1024)
    evidence.raw[:], evidence.parts[:], evidence.bands[:], evidence.symptoms[:] = np.nan, 0.0, np.nan, 0
    evidence.bands[..., OBSERVED] = readings
    covered, variances = np.flatnonzero(likelihood.simulator.covers(known)), likelihood.variances()[sensors]
    for first in range(0, len(covered), size):
        rows = covered[first : first + size]
        expected, slopes, raw, parts = _judge(likelihood, sensors, known[rows], readings[rows])
        evidence.raw[rows], evidence.parts[rows], evidence.bands[rows, :, EXPECTED] = raw, parts, expected
        row, sensor = _contradicted(parts, slopes, variances)
        evidence.symptoms[rows[row], sensor] = Symptom.LYING
        evidence.bands[rows, :, LOW : HIGH + 1] = _bands(likelihood, sensors, known[rows], expected, slopes, threshold)


def _judge(likelihood: Likelihood, sensors: Array, known: Array, readings: Array) -> tuple[Array, Array, Array, Array]:
    """The best fit's outputs and their slopes, and the evidence and its parts."""
    watch = likelihood.simulator.watch(known, np.broadcast_to(sensors, readings.shape))
    variances = likelihood.variances()[sensors]
    search = likelihood.search(watch, np.zeros(len(known), int))
    expected, slopes = search.values.copy(), search.slopes.copy()
    if (starts := likelihood.likeliest(known, sensors, readings, variances)).any():
        search = likelihood.search(watch, starts)
    before = search.values.copy()
    judged = np.isfinite(readings - before)
    reach = 1e9 * np.sqrt(variances)  # beyond it, squares would overflow
    search.targets[:], search.weights[:] = np.clip(readings, before - reach, before + reach), judged / variances
    raw = _as_one_degree(search.settle(_TOLERANCE).totals(), np.maximum(judged.sum(axis=1), 1))
    # Each miss before the refit, times what the refit leaves of it. For a linear model these add up to the statistic.
    terms = np.fmax((search.targets - before) * (search.targets - search.values) / variances, 0) + 1e-300 * judged
    with np.errstate(invalid="ignore"):
        parts = np.nan_to_num(terms / terms.sum(axis=1, keepdims=True)) * raw[:, None]
    return expected, slopes, np.where(judged.any(axis=1), raw, np.nan), parts


def _as_one_degree(statistic: Array, sensors: Array) -> Array:
    """The squared z-score that is as unlikely, so that many sensors do not drown one, and missing ones do not count."""
    tail = chdtrc(sensors, statistic)
    far = statistic - (sensors - 1) * np.log(np.maximum(statistic, 1) / 2) + 2 * (gammaln(sensors / 2) - gammaln(0.5))
    return np.where(tail > 1e-300, ndtri(tail / 2) ** 2, far) + 1e-12


def _contradicted(parts: Array, slopes: Array, variances: Array) -> tuple[Array, Array]:
    """The rows and sensors where one is off, the others agree, and no uncertain input can reconcile them."""
    worst, judged = parts.max(axis=1), parts > 0
    row = np.flatnonzero((worst > _UNUSUAL) & (worst > 0.7 * parts.sum(axis=1)) & (judged.sum(axis=1) >= 3))
    sensor = parts[row].argmax(axis=1)
    if not len(row):
        return row, sensor
    weighted = np.nan_to_num(slopes[row]) * (judged[row] / np.sqrt(variances))[..., None]
    own = weighted[np.arange(len(row)), sensor]
    curvature = weighted.transpose(0, 2, 1) @ weighted + np.eye(own.shape[1])  # the identity stands for the bounds
    absorbed = (own * (np.linalg.pinv(curvature, hermitian=True) @ own[..., None])[..., 0]).sum(axis=1)
    left = worst[row] * (1 - absorbed) > _UNUSUAL / 2
    return row[left], sensor[left]


def _bands(
    likelihood: Likelihood, sensors: Array, known: Array, expected: Array, slopes: Array, threshold: float
) -> Array:
    """(rows, sensors, 2): from the profile where the uncertain inputs matter most, and elsewhere in closed form."""
    variances, spreads = likelihood.variances()[sensors], likelihood.spread(slopes)
    bands = expected[..., None] + np.sqrt(threshold * (variances + spreads**2))[..., None] * (-1, 1)
    rivals = len(likelihood.fits) > 1
    shares = spreads**2 / variances
    widest = (-shares).argsort(axis=1).argsort(axis=1) < max(_MOST_PROFILED // len(likelihood.best), 1)
    row, sensor = np.nonzero(widest & (rivals | (shares > _NEGLIGIBLE)))
    if len(row):
        row, sensor, side = row.repeat(2), sensor.repeat(2), np.tile([0, 1], len(row))
        signs, starts, limits = 2.0 * side - 1, np.zeros_like(row), np.full(len(row), threshold)
        if rivals:
            at_fits = likelihood.simulator.predict(known, likelihood.fits[:, None])[:, row, sensors[sensor]]
            starts = likelihood.furthest(signs * at_fits, threshold)
        search = likelihood.search(likelihood.simulator.watch(known[row], sensors[sensor, None]), starts)
        spread = likelihood.spread(search.slopes[:, 0], starts) if rivals else spreads[row, sensor]
        bands[row, sensor, side] = edges(search, signs, spread, variances[sensor], limits, rough=True)
    return bands
