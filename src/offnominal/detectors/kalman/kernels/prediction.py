"""Carrying the state and its uncertainty through the equations, by slopes or by sigma points."""

from math import isfinite, isnan, sqrt

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.kernels.integration import integrate
from offnominal.detectors.kalman.kernels.layout import (
    BRIDGE,
    SCALES,
    Memory,
    Plant,
    Work,
    helper,
    inlined,
)
from offnominal.detectors.kalman.kernels.machine import add_row, call


@helper
def _evaluate(plant: Plant, work: Work, n: int, moving: bool) -> None:
    if moving and plant.seconds:
        integrate(plant, work, n)
    elif moving:
        call(plant.move, work.point, work.moved)
    else:
        call(plant.sense, work.point, work.sensed)


@helper
def project(plant: Plant, memory: Memory, work: Work, moving: bool) -> None:
    """The mean of the next states or of the readings, with their covariance among themselves and with the states."""
    table, among, slopes = work.moved if moving else work.sensed, work.among, work.slopes
    n, size = plant.n, plant.n if moving else plant.m
    for i in range(n):
        work.point[i] = memory.mean[i]
    _evaluate(plant, work, n, moving)
    for a in range(size):
        work.expected[a] = table[a, n]
        for i in range(n):
            work.cross[a, i] = 0.0
            slopes[a, i] = table[a, i] if isfinite(table[a, i]) and not isnan(table[a, n]) else 0.0
        if moving and isnan(table[a, n]):
            slopes[a, a] = 1.0
        for b in range(a, size):
            among[a, b] = 0.0
    if plant.unscented:
        _project_sigma_points(plant, memory, work, table, moving)
        return
    for a in range(size):
        for k in range(n):
            if slopes[a, k] != 0:
                add_row(work.cross, a, memory.covariance, k, slopes[a, k], n)
        for k in range(n):
            slope = slopes[a, k]
            if slope != 0:
                for b in range(a + 1):
                    among[b, a] += slope * work.cross[b, k]


@inlined
def _project_sigma_points(plant: Plant, memory: Memory, work: Work, table: Array, moving: bool) -> None:
    """The unscented transform with alpha 1, beta 2 and kappa 0, whose weights are never negative."""
    n, size, root, among = plant.n, plant.n if moving else plant.m, work.root, work.among
    for j in range(n):
        for i in range(j, n):
            rest = n * memory.covariance[i, j]
            for k in range(j):
                rest -= root[i, k] * root[j, k]
            root[i, j] = sqrt(max(rest, 0.0)) if i == j else rest / root[j, j] if root[j, j] else 0.0
    for point in range(2 * n):
        side = 1 - 2 * (point % 2)
        for i in range(n):
            work.point[i] = memory.mean[i] + side * root[i, point // 2]
        _evaluate(plant, work, n, moving)
        for a in range(size):
            away = table[a, n] - work.expected[a]
            if not isfinite(away):  # the point lies outside a function's domain, so take the tangent
                away = 0.0
                for i in range(n):
                    away += side * root[i, point // 2] * work.slopes[a, i]
            work.sigma[point, a] = away
            for b in range(a + 1):
                among[b, a] += away * work.sigma[point, b] / (2 * n)
            for i in range(n):
                work.cross[a, i] += away * side * root[i, point // 2] / (2 * n)
    for a in range(size):
        for point in range(1, 2 * n):
            work.sigma[0, a] += work.sigma[point, a]
        work.sigma[0, a] /= 2 * n
        work.expected[a] += work.sigma[0, a]
        for b in range(a + 1):
            among[b, a] += work.sigma[0, a] * work.sigma[0, b]


@inlined
def predict(plant: Plant, memory: Memory, work: Work) -> bool:
    """Take on the projected states. False if the filter has diverged."""
    n, covariance, sound = plant.n, memory.covariance, True
    for i in range(n):
        state, track = plant.states[i], memory.tracks[i]
        for k in range(i, n):
            covariance[i, k] = covariance[k, i] = work.among[i, k]
        doubt, increment = state.noise, work.expected[i] - memory.mean[i]
        if isnan(increment):
            track.lost += 1
            bridged = track.lost <= BRIDGE and not isnan(track.increment)
            memory.mean[i] += track.increment if bridged else 0.0
            doubt += state.blind * track.lost**2 if bridged else max(state.variance - covariance[i, i], 0.0)
            if not bridged:
                track.lost, track.increment = BRIDGE + 1, np.nan
        else:
            jolt = (increment - track.increment) ** 2
            if plant.gate and jolt > 9 * state.blind:  # far rougher than training, so perhaps a spike on an input
                doubt += jolt
            memory.mean[i], track.increment, track.lost = work.expected[i], increment, 0
        covariance[i, i] = max(covariance[i, i], 0.0) + doubt
        sound &= (memory.mean[i] - state.mean) ** 2 + covariance[i, i] < 1e14 * state.variance
    for scale in range(1, len(SCALES) if plant.gate else 0):
        for i in range(n):
            total = 0.0
            for k in range(n):
                total += work.slopes[i, k] * memory.pulls[scale, k]
            work.vector[i] = total
        for i in range(n):
            memory.pulls[scale, i] = work.vector[i] * (1 - 0.25 / SCALES[scale])
    return sound
