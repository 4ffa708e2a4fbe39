"""The compiled parts of bounded least squares. Near a position, a cost is `cost + 2 gradient·d + d·curvature·d`."""

import numpy as np

from offnominal.arrays import Array, kernel, vector_kernel


@vector_kernel
def add_squares(
    values: Array, slopes: Array, readings: Array, weights: Array, cost: Array, gradient: Array, curvature: Array
) -> None:
    """Add one problem's weighted squared misses (terms,) to its cost (1,), gradient and curvature."""
    for term in range(len(weights)):
        weight = weights[term]
        if weight > 0:
            miss = values[term] - readings[term]
            cost[0] += weight * miss * miss
            for i in range(len(gradient)):
                pull = weight * slopes[term, i]
                if pull != 0:
                    gradient[i] += pull * miss
                    for j in range(len(gradient)):
                        curvature[i, j] += pull * slopes[term, j]


@kernel
def add_history(
    values: Array, slopes: Array, readings: Array, weights: Array, cost: Array, gradient: Array, curvature: Array
) -> None:
    """`add_squares` for each problem, all with the same readings."""
    for at in range(len(cost)):
        add_squares(values[at], slopes[at], readings, weights, cost[at : at + 1], gradient[at], curvature[at])


@kernel
def propose(
    among: Array,
    position: Array,
    cost: Array,
    gradient: Array,
    curvature: Array,
    values: Array,
    slopes: Array,
    targets: Array,
    weights: Array,
    damping: Array,
    trial: Array,
    trial_cost: Array,
    trial_values: Array,
) -> tuple[Array, Array]:
    """Write each problem's Gauss-Newton trial, and what it should bring. Return its total now, and the gain."""
    size = position.shape[1]
    totals, gains = np.empty(len(among)), np.zeros(len(among))
    pull, matrix, step = np.empty(size), np.empty((size, size)), np.empty(size)
    factor, move, free = np.empty((size, size)), np.empty(size), np.empty(size, np.int64)
    held = np.empty(size, np.bool_)
    for index, at in enumerate(among):
        totals[index] = cost[at]
        for i in range(size):
            pull[i] = gradient[at, i]
            for j in range(size):
                matrix[i, j] = curvature[at, i, j]
        add_squares(values[at], slopes[at], targets[at], weights[at], totals[index : index + 1], pull, matrix)
        for i in range(size):
            matrix[i, i] += 1e-13 * matrix[i, i] + 1e-9 + damping[at]
        _step_in_box(matrix, pull, position[at], step, factor, move, free, held)

        change = 0.0
        for i in range(size):
            trial[at, i] = min(max(position[at, i] + step[i], 0.0), 1.0)
            if step[i] != 0:
                change += 2 * gradient[at, i] * step[i]
                for j in range(size):
                    change += step[i] * curvature[at, i, j] * step[j]
        trial_cost[at] = cost[at] + change
        for term in range(values.shape[1]):
            moved = 0.0
            for i in range(size):
                if step[i] != 0:
                    moved += slopes[at, term, i] * step[i]
            trial_values[at, term] = values[at, term] + moved
            if weights[at, term] > 0:
                change += weights[at, term] * moved * (moved + 2 * (values[at, term] - targets[at, term]))
        gains[index] = -change
    return totals, gains


@kernel
def _step_in_box(
    matrix: Array, pull: Array, position: Array, step: Array, factor: Array, move: Array, free: Array, held: Array
) -> None:
    """The step that minimises `2 pull·step + step·matrix·step` inside the unit box, by the active-set method."""
    size = len(pull)
    for i in range(size):
        step[i] = 0.0
        held[i] = (position[i] <= 0 and pull[i] > 0) or (position[i] >= 1 and pull[i] < 0)
    for _ in range(4 * size + 4):
        count = 0
        for i in range(size):
            if not held[i]:
                free[count], move[count] = i, -_slope(matrix, pull, step, i)
                count += 1
        _solve(matrix, free, count, factor, move)
        share, blocked = 1.0, -1
        for k in range(count):
            if not np.isfinite(move[k]):
                return
            room = (1.0 if move[k] > 0 else 0.0) - position[free[k]] - step[free[k]]
            if abs(room) < share * abs(move[k]):
                share, blocked = abs(room / move[k]), k
        for k in range(count):
            step[free[k]] += share * move[k]
        if blocked >= 0:
            i = free[blocked]
            held[i], step[i] = True, (1.0 if move[blocked] > 0 else 0.0) - position[i]
            continue
        strongest, released = 0.0, -1
        for i in range(size):
            if held[i]:
                inward = _slope(matrix, pull, step, i) * (1.0 if position[i] + step[i] > 0.5 else -1.0)
                if inward > strongest:
                    strongest, released = inward, i
        if released < 0:
            return
        held[released] = False


@kernel
def _slope(matrix: Array, pull: Array, step: Array, i: int) -> float:
    slope = pull[i]
    for j in range(len(step)):
        slope += matrix[i, j] * step[j]
    return slope


@kernel
def _solve(matrix: Array, free: Array, count: int, factor: Array, right: Array) -> None:
    """Solve in place, by Cholesky's method, on the first `count` of the free rows and columns."""
    for i in range(count):
        for j in range(i + 1):
            rest = matrix[free[i], free[j]]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(max(rest, 1e-14 * matrix[free[i], free[i]]))
        for k in range(i):
            right[i] -= factor[i, k] * right[k]
        right[i] /= factor[i, i]
    for i in range(count - 1, -1, -1):
        for k in range(i + 1, count):
            right[i] -= factor[k, i] * right[k]
        right[i] /= factor[i, i]
