"""The filter over a block of rows: judge each reading before it is used, update, then predict."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from offnominal.arrays import Array, kernel
from offnominal.detectors.kalman.kernels.correction import settle, update
from offnominal.detectors.kalman.kernels.guard import follow, forget, report, weigh
from offnominal.detectors.kalman.kernels.layout import (
    MOST,
    RESTARTED,
    SCALES,
    TRUSTED,
    WORK,
    Memory,
    Plant,
    Trace,
    Verdict,
    helper,
)
from offnominal.detectors.kalman.kernels.prediction import predict, project


def _compile(sources: str) -> Any:
    @kernel
    def run(
        plants: Array, memories: Array, inputs: Array, values: Array, quality: Array, trace: Trace, verdict: Verdict
    ) -> None:
        _ = sources  # numba's cache key covers closures, but not callees in other files
        works = np.zeros(1, WORK)
        plant, memory, work = plants[0], memories[0], works[0]
        innovations, variances, means, increments = trace
        news, first_input = verdict.news, plant.n + MOST
        work.squares[0, 0, 0] = np.nan  # no exponential is known yet
        for at in range(MOST):
            work.point[plant.n + at] = plant.parameters[at]
        if not memory.begun:
            _restart(plant, memory)
        for row in range(len(values)):
            work.complete = 1
            for at in range(len(inputs)):
                work.point[first_input + at] = inputs[at, row]
                work.complete &= not np.isnan(inputs[at, row])
            for j in range(plant.m):
                work.readings[j] = np.nan if quality[row, plant.columns[j]] else values[row, plant.columns[j]]
            project(plant, memory, work, False)
            changed = settle(plant, memory, work)
            if plant.gate:
                changed |= weigh(plant, memory, work)
                report(plant, memory, work, values, row, verdict)
            if changed:
                project(plant, memory, work, False)
            if plant.gate:
                follow(plant, memory, work, row, news)
            sound = update(plant, memory, work, row, innovations, variances)
            project(plant, memory, work, True)
            for i in range(plant.n if len(means) else 0):
                means[row, i], increments[row, i] = memory.mean[i], work.expected[i] - memory.mean[i]
            if not (predict(plant, memory, work) and sound):
                if plant.gate and _is_judging(plant, memory):
                    news[row, 0] = RESTARTED
                _restart(plant, memory)
        works[0].complete = 0  # a record does not keep its array alive

    return run


run = _compile(hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest())


@helper
def _restart(plant: Plant, memory: Memory) -> None:
    memory.begun = 1
    for i in range(plant.n):
        memory.mean[i], memory.tracks[i].increment, memory.tracks[i].lost = plant.states[i].mean, np.nan, 0
        for k in range(plant.n):
            memory.covariance[i, k] = plant.states[i].variance if i == k else 0.0
        for scale in range(len(SCALES)):
            memory.pulls[scale, i] = 0.0
    for j in range(plant.m):
        watch = memory.watches[j]
        watch.seen, watch.mode, watch.offset, watch.former = 0, TRUSTED, 0.0, 0.0
        forget(watch)


@helper
def _is_judging(plant: Plant, memory: Memory) -> bool:
    most = 0.0
    for j in range(plant.m):
        most = max(most, memory.watches[j].seen)
    return most > plant.settle
