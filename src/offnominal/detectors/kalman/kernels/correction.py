"""Moving the state towards the readings."""

from math import isnan

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.kernels.layout import (
    BRIDGE,
    SCALES,
    Memory,
    Plant,
    Work,
    helper,
    inlined,
)
from offnominal.detectors.kalman.kernels.machine import add_row


@helper
def leads(plant: Plant, work: Work, j: int, i: int) -> bool:
    """Whether sensor j is the best witness of state i on this row."""
    best = work.slopes[j, i] != 0
    for other in range(plant.m):
        clearer = (
            work.slopes[other, i] ** 2 * plant.sensors[j].noise
            > 2 * work.slopes[j, i] ** 2 * plant.sensors[other].noise
        )
        best &= not clearer or isnan(work.readings[other])
    return best


@helper
def loosen(plant: Plant, memory: Memory, work: Work, j: int, amount: float) -> None:
    """Doubt the states that a sensor leads by this much of its units, so that its next reading moves them freely."""
    for i in range(plant.n):
        if leads(plant, work, j, i):
            memory.covariance[i, i] += (amount / work.slopes[j, i]) ** 2
            for scale in range(len(SCALES)):
                memory.pulls[scale, i] = 0.0


@inlined
def settle(plant: Plant, memory: Memory, work: Work) -> bool:
    """Let a sensor's first readings find the state, like Newton steps, however far off it starts."""
    changed = False
    for j in range(plant.m):
        watch, residual = memory.watches[j], work.readings[j] - work.expected[j]
        for i in range(plant.n):
            if memory.tracks[i].lost > BRIDGE and work.slopes[j, i] != 0:
                watch.seen = 0
        if not isnan(residual):
            watch.seen += 1
            if watch.seen <= plant.settle and residual**2 > 4 * (work.among[j, j] + plant.sensors[j].noise):
                loosen(plant, memory, work, j, residual - watch.offset)
                changed = True
    return changed


@inlined
def update(plant: Plant, memory: Memory, work: Work, row: int, innovations: Array, variances: Array) -> bool:
    """Condition on each reading in turn: a Cholesky sweep of the joint covariance. False if the filter has diverged."""
    n, m, among, sound = plant.n, plant.m, work.among, True
    for j in range(m):
        watch = memory.watches[j]
        innovation = work.readings[j] - watch.offset - work.expected[j]
        variance = max(among[j, j], 0.0) + plant.sensors[j].noise
        if len(innovations):
            innovations[row, j] = innovation if watch.seen > plant.settle else np.nan
            variances[row, j] = variance
        if isnan(innovation):
            sound &= not (isnan(work.expected[j]) and work.complete != 0 and not isnan(work.readings[j]))
            continue
        # A pull is what a drifting sensor might have caused. Finding the state after a start or a repair is none.
        sensor, pull = plant.sensors[j], 0.0
        if plant.gate and watch.seen > plant.settle and variance < 10 * sensor.usual:
            pull = innovation
            if among[j, j] > 2 * (sensor.usual - sensor.noise):
                pull *= (2 * (sensor.usual - sensor.noise) / among[j, j]) ** 2
        for b in range(j + 1, m):
            if among[j, b] != 0:
                gain = among[j, b] / variance
                work.expected[b] += gain * innovation
                add_row(among, b, among, j, -gain, m)
                add_row(work.cross, b, work.cross, j, -gain, n)
        for i in range(n):
            if work.cross[j, i] != 0:
                gain = work.cross[j, i] / variance
                memory.mean[i] += gain * innovation
                add_row(memory.covariance, i, work.cross, j, -gain, n)
                for scale in range(1, len(SCALES) if abs(pull) > 0 else 0):
                    memory.pulls[scale, i] += gain * pull
    return sound
