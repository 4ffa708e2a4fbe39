"""The confidence histogram (Aboah Boateng and Bruce 2022): how far from the threshold each verdict was."""

from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array

BIN_EDGES = np.linspace(-1, 1, 41)  # shared by all groups; 0 is the threshold and the alarm side is positive
_OUTLIER = 4  # times the upper quartile of a side's distances


@dataclass(frozen=True)
class Group:
    rows: int
    unjudged: int  # of those rows; they have no score, and so no place in a bar
    positions: Array  # of the others, from -1 to 1
    shares: Array  # in each bin, of all the rows of the true class


@dataclass(frozen=True)
class Histogram:
    groups: dict[str, Group]  # caught, missed, false alarm and passed
    reach: tuple[float, float]  # the distances from the threshold that -1 and 1 stand for


def histogram(truth: Array, alarm: Array, margin: Array, min_max: bool = False) -> Histogram:
    """Sort rows by verdict and by `margin`, the distance past the threshold towards abnormal.

    Each side is divided by its largest distance that is no outlier; outliers join the outermost bin. `min_max` gives
    the poster's own scaling instead, which draws the nearest score at 0 however far away it is.
    """
    positions = np.where(np.isnan(margin), np.nan, 0.0)
    reach = []
    for sign in (-1, 1):
        side = (sign * margin > 0) | ((margin == 0) & (alarm == (sign > 0)))
        distances = np.abs(margin[side])
        near, far = _extent(distances[np.isfinite(distances)], min_max)
        positions[side] = sign * (np.minimum(distances, far) - near) / (far - near)
        reach.append(far)

    half = len(BIN_EDGES) // 2
    groups = {}
    for name, abnormal, alarmed in [("caught", 1, 1), ("missed", 1, 0), ("false alarm", 0, 1), ("passed", 0, 0)]:
        members = positions[(truth == abnormal) & (alarm == alarmed)]
        placed = members[~np.isnan(members)]
        outward = np.minimum(np.abs(placed) * half + 1e-9, half - 1).astype(int)
        bins = np.where((placed > 0) | ((placed == 0) & bool(alarmed)), half + outward, half - 1 - outward)
        shares = np.bincount(bins, minlength=2 * half) / max(int((truth == abnormal).sum()), 1)
        groups[name] = Group(len(members), len(members) - len(placed), placed, shares)
    return Histogram(groups, (reach[0], reach[1]))


def _extent(distances: Array, min_max: bool) -> tuple[float, float]:
    """The distances that are drawn at 0 and at 1."""
    beyond = distances[distances > 0]
    if not len(beyond):
        return 0.0, 1.0
    if min_max and np.ptp(distances) > 0:
        return float(distances.min()), float(distances.max())
    return 0.0, float(beyond[beyond / _OUTLIER <= np.quantile(beyond, 0.75, method="lower")].max())
