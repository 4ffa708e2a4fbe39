"""Accumulating evidence against each sensor, and keeping one that is off from dragging the state along."""

from math import isnan, log1p, sqrt
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.kernels.correction import leads, loosen
from offnominal.detectors.kalman.kernels.layout import (
    ACCEPTED,
    DRIFTING,
    GRADUAL,
    SCALES,
    SUDDEN,
    TRUSTED,
    Memory,
    Plant,
    Verdict,
    Work,
    helper,
    inlined,
)
from offnominal.detectors.protocol import Symptom

_SLOW = 3  # from this scale on, a departure is gradual
_SURE = 30  # rows after which a gradual offset is called a drift
_LYING = int(Symptom.LYING)


@helper
def forget(watch: Any) -> None:
    for scale in range(len(SCALES)):
        watch.averages[scale] = 0.0


@inlined
def weigh(plant: Plant, memory: Memory, work: Work) -> bool:
    """Add each innovation to the running averages. If any passes the gate, stop believing the worst sensor."""
    worst, worst_scale, highest = -1, 0, plant.gate
    for j in range(plant.m):
        watch, sensor = memory.watches[j], plant.sensors[j]
        innovation = work.readings[j] - work.expected[j] - watch.offset
        if isnan(innovation) or watch.seen <= plant.settle:
            continue
        variance = sensor.usual if watch.mode == GRADUAL else max(work.among[j, j], 0.0) + sensor.noise
        score = innovation / sqrt(variance * (1 + 1 / max(watch.rows, 1) if watch.mode else 1))
        score, watch.evidence = min(max(score, -1e9), 1e9), 0.0
        for scale in range(len(SCALES)):
            watch.averages[scale] += (score - watch.averages[scale]) / SCALES[scale]
            square = watch.averages[scale] ** 2
            watch.power[scale] += square
            watch.loudest[scale] = max(watch.loudest[scale], square)
            evidence = sensor.weights[scale] * square
            watch.evidence = max(watch.evidence, evidence)
            # Where an offset stands, its end is expected, so less evidence will do.
            evidence *= 1.5 if watch.averages[scale] * watch.offset < 0 else 1.0
            if evidence > highest:
                worst, worst_scale, highest = j, scale, evidence
    if worst >= 0:
        _distrust(plant, memory, work, worst, worst_scale)
    return worst >= 0


@inlined
def _distrust(plant: Plant, memory: Memory, work: Work, j: int, scale: int) -> None:
    """Undo what the sensor has lately done to the state, and start to measure its offset afresh."""
    watch = memory.watches[j]
    average = watch.averages[scale]
    for i in range(plant.n):
        if leads(plant, work, j, i) and watch.mode != GRADUAL:
            memory.mean[i] -= memory.pulls[scale, i]
            memory.covariance[i, i] += memory.pulls[scale, i] ** 2
            for other in range(len(SCALES)):
                memory.pulls[other, i] = 0.0
    if watch.mode == TRUSTED:
        watch.mode, watch.sign, watch.steady, watch.age, watch.told = SUDDEN, np.sign(average), 0, 0, 0
        watch.peak = watch.mark = abs(average) * sqrt(plant.sensors[j].usual)
        for other in range(plant.m):  # their averages hold this sensor's error too
            forget(memory.watches[other])
    if scale >= _SLOW or average * watch.offset > 0:
        watch.mode, watch.steady = GRADUAL, watch.steady if watch.mode == GRADUAL else 0
    watch.rows, watch.before = 0, abs(watch.offset)
    forget(watch)


@inlined
def follow(plant: Plant, memory: Memory, work: Work, row: int, news: Array) -> None:
    """Track each standing offset, and believe its sensor again once it has gone or has long been steady."""
    for j in range(plant.m):
        watch, sensor = memory.watches[j], plant.sensors[j]
        residual = work.readings[j] - work.expected[j]
        if watch.mode == TRUSTED:
            continue
        watch.steady, watch.age = watch.steady + 1, watch.age + 1
        if watch.mode == GRADUAL and watch.age >= _SURE and not watch.told:
            news[row, j], watch.told = DRIFTING, 1
        if isnan(residual) or watch.seen <= plant.settle:
            continue
        gradual, deviation, filter_gain = watch.mode == GRADUAL, sqrt(sensor.usual), 1 - sensor.noise / sensor.usual
        watch.rows += 1
        gain = max(1 / watch.rows, max(1 / 64, filter_gain) if gradual else 0.0)
        watch.offset = (1 - gain) * watch.offset + gain * residual
        watch.sign = watch.sign if gradual else np.sign(watch.offset)
        size, margin = watch.sign * watch.offset, 2 * deviation * sqrt(gain)
        watch.peak = max(watch.peak, size - margin)
        if size - margin > 1.1 * watch.mark + deviation:
            watch.mark, watch.steady = size - margin, 0
        undone = watch.sign * watch.former < 0 and abs(watch.offset + watch.former) + margin < (
            0.5 * size + gradual * deviation
        )
        # A gradual offset has gone once it has jumped most of the way back, or crept nearly all of it.
        home = max(0.4 * watch.before, 0.1 * watch.peak + deviation) if gradual else np.inf
        gone = size + margin < min(0.4 * watch.peak, home) and (watch.rows >= 16 or not gradual)
        # A state that was thrown may coast away for ever. If the fault is still there, it will be caught again.
        accepted = (gradual and watch.steady > plant.hold) or watch.age > plant.longest
        if gradual or watch.rows < min(16, 1 / filter_gain) or undone or gone or accepted:
            work.readings[j] = np.nan  # the state coasts; past this, a sudden offset is subtracted and the rest is used
        if undone or gone or accepted:
            if undone or gradual or accepted:
                watch.former = watch.offset + (watch.former if undone else 0.0)
            loosen(plant, memory, work, j, 2 * (abs(watch.offset) + deviation))
            watch.mode, watch.offset = TRUSTED, 0.0
            forget(watch)
            for other in range(plant.m):  # what drifted while this sensor was not believed is likely its doing
                if memory.watches[other].mode == GRADUAL and memory.watches[other].age < watch.age:
                    memory.watches[other].steady = max(memory.watches[other].steady, plant.hold - 30)
            news[row, j] = ACCEPTED if accepted else 0


@inlined
def report(plant: Plant, memory: Memory, work: Work, values: Array, row: int, verdict: Verdict) -> None:
    raw, total, doubted, limited = -1.0, 0.0, 0, False
    for j in range(plant.m):
        doubted += memory.watches[j].mode != TRUSTED
        limited |= plant.sensors[j].limit > 0
    for j in range(plant.m):
        watch, sensor, observed = memory.watches[j], plant.sensors[j], values[row, plant.columns[j]]
        expected = work.expected[j] if watch.seen > plant.settle else np.nan
        variance = max(work.among[j, j], 0.0) + sensor.noise
        width = sensor.limit or 3 * sqrt(variance)
        verdict.bands[row, j, 0], verdict.bands[row, j, 1] = observed, expected
        verdict.bands[row, j, 2], verdict.bands[row, j, 3] = expected - width, expected + width
        if sensor.limit and not isnan(work.readings[j]):
            watch.evidence = ((observed - expected) / sensor.limit) ** 2
        evidence = watch.evidence
        if watch.mode and not sensor.limit:
            away = watch.offset if isnan(work.readings[j]) else observed - expected
            size = away**2 / variance / plant.gate
            # A drift's size tells its age more than its strength. A detector that sees the cause should outweigh it.
            evidence = max(evidence, plant.gate * (2 + (log1p(size) if watch.mode == GRADUAL else size)))
        if limited and not sensor.limit:  # beside the user's own limits, which alarm at 1, the gate is this one's limit
            evidence /= plant.gate
        verdict.symptoms[row, j] = _LYING if watch.mode == SUDDEN and doubted == 1 else 0
        verdict.parts[row, j] = 0.0
        if not isnan(observed - expected + evidence):
            evidence = min(evidence, 1e30)
            raw, total, verdict.parts[row, j] = max(raw, evidence), total + evidence**2, evidence**2
    verdict.raw[row] = raw if raw >= 0 else np.nan
    for j in range(plant.m if total else 0):
        verdict.parts[row, j] *= raw / total
