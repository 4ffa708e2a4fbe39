"""Integrating derivatives over one row."""

from math import isfinite, isnan, sqrt

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.kalman.kernels.layout import (
    Plant,
    Work,
    helper,
    inlined,
)
from offnominal.detectors.kalman.kernels.machine import add_row, call


@helper
def _multiply(left: Array, right: Array, factor: float, out: Array, n: int) -> None:
    """out = factor * left @ right, over n columns. Plant matrices are mostly zeros."""
    for i in range(n):
        for j in range(n):
            out[i, j] = 0.0
        for k in range(n):
            if left[i, k] != 0:
                add_row(out, i, right, k, factor * left[i, k], n)


@inlined
def _exponential(squares: Array, n: int, speed: float) -> None:
    """From A in squares[0], exp(A) in squares[1] and (exp(A) - I) / A in squares[2], by scaling and squaring."""
    matrix, whole, ratio, term, spare = squares[0], squares[1], squares[2], squares[3], squares[4]
    halvings, shrink = 0, 1.0
    while speed * shrink > 0.5 and halvings < 60:
        halvings, shrink = halvings + 1, shrink / 2
    for i in range(n):
        for j in range(n):
            ratio[i, j] = term[i, j] = i == j
    for order in range(2, 40):
        _multiply(matrix, term, shrink / order, spare, n)
        term, spare, going = spare, term, False
        for i in range(n):
            for j in range(n):
                ratio[i, j] += term[i, j]
                going |= abs(term[i, j]) > 1e-11 * abs(ratio[i, j])
        if not going:
            break
    _multiply(matrix, ratio, shrink, whole, n)
    for i in range(n):
        whole[i, i] += 1
    for _ in range(halvings):
        _multiply(whole, ratio, 1.0, term, n)
        _multiply(whole, whole, 1.0, spare, n)
        for i in range(n):
            for j in range(n):
                ratio[i, j], whole[i, j] = (ratio[i, j] + term[i, j]) / 2, spare[i, j]


@inlined
def integrate(plant: Plant, work: Work, n: int) -> None:
    """One row's time by exponential Euler steps, which are exact for linear dynamics and stable however stiff."""
    rates, squares, left = work.rates, work.squares, plant.seconds
    for i in range(n):
        work.moved[i, n] = 0.0
    while left > 0:
        call(plant.move, work.point, rates)
        speed = 0.0  # about the square of the largest eigenvalue, whatever the states' units
        for i in range(n):
            if isnan(rates[i, n]):
                work.moved[i, n], rates[i, n] = np.nan, 0.0
            for j in range(n):
                if isnan(work.moved[i, n]) or not isfinite(rates[i, j]):
                    rates[i, j] = 0.0
                if j <= i:
                    speed = max(speed, abs(rates[i, j] * rates[j, i]))
        # The last substep takes what is left, so the result moves smoothly with the parameters.
        span, fresh = min(left, max(0.25 / sqrt(speed), plant.seconds / 32)) if plant.curved else left, False
        for i in range(n):
            for j in range(n):
                fresh |= squares[0, i, j] != rates[i, j] * span
                squares[0, i, j] = rates[i, j] * span
        if fresh:
            _exponential(squares, n, sqrt(speed) * span)
        if left < plant.seconds:
            _multiply(squares[1], work.moved, 1.0, squares[3], n)
        slopes = 3 if left < plant.seconds else 1
        for i in range(n):
            change = 0.0
            for j in range(n):
                change += squares[2, i, j] * rates[j, n]
                work.moved[i, j] = squares[slopes, i, j]
            work.point[i] += span * change
        left -= span
    for i in range(n):
        work.moved[i, n] += work.point[i]
