"""Swinging machines with governors, under automatic generation control. Frequency is the deviation in Hz."""

import numpy as np

from offnominal.arrays import Array, vector_kernel

CYCLE = 4  # seconds between readings, and between moves of the set-points

# For each area. A machine has its share of the inertia, the damping, the governor's gain and the rate limit.
INERTIA = np.array([0.1667, 0.2017, 0.1247])  # pu s/Hz
DAMPING = np.array([0.015, 0.016, 0.015])  # pu/Hz
DROOP = np.array([3.0, 2.7273, 2.8235])  # Hz/pu
GOVERNOR_SECONDS = np.array([0.08, 0.06, 0.07])
TURBINE_SECONDS = np.array([0.40, 0.44, 0.30])
BIAS = DAMPING + 1 / DROOP  # pu/Hz

DEAD_BAND = 0.017  # Hz
RATE_LIMIT = 0.01  # pu/s
_CONTROL_GAIN = 0.05  # per second; the textbook 0.2 to 0.4 is unstable at this cycle
_DAMPER = 1.5  # per second: damper windings act on a machine's speed relative to the others
_STEPS = 160  # in a cycle


@vector_kernel
def swing(
    area: Array,  # (machines,)
    share: Array,  # (machines,)
    outage: Array,  # (cycles,) which layout of the network holds
    coupling: Array,  # (layouts, machines, machines + ties) from the angles to the outputs and tie flows
    drawn: Array,  # (cycles, machines + ties) what the loads add to those
    metering: Array,  # (cycles, areas, ties) from the true tie flows to the exports that the control is told
    offset: Array,  # (cycles, areas) the rest of the control error that is not physics: schedule, noise and lies
    angle: Array,  # (machines,) at the start
    set_point: Array,  # (areas,) at the start
) -> tuple[Array, Array, Array]:
    """The machines' angles, the areas' frequencies and their control errors, at the end of each cycle."""
    cycles, machines, dt = len(outage), len(area), CYCLE / _STEPS
    angles, frequencies, errors = np.zeros((cycles, machines)), np.zeros((cycles, 3)), np.zeros((cycles, 3))
    speed, valve, power = np.zeros(machines), np.zeros(machines), np.zeros(machines)
    for m in range(machines):
        valve[m] = power[m] = set_point[area[m]]  # on the area's scale, so each is its share of this
    for cycle in range(cycles):
        network = coupling[outage[cycle]]
        for _ in range(_STEPS):
            common = 0.0
            for m in range(machines):
                common += speed[m] * share[m] * INERTIA[area[m]] / INERTIA.sum()
            for m in range(machines):
                a, output = area[m], drawn[cycle, m]
                for other in range(machines):
                    output += network[other, m] * angle[other]
                surplus = power[m] - output / share[m] - DAMPING[a] * speed[m]
                speed[m] += dt * (surplus / INERTIA[a] - _DAMPER * (speed[m] - common))
                felt = speed[m] - min(max(speed[m], -DEAD_BAND), DEAD_BAND)
                valve[m] += dt * (set_point[a] - felt / DROOP[a] - valve[m]) / GOVERNOR_SECONDS[a]
                power[m] += dt * min(max((valve[m] - power[m]) / TURBINE_SECONDS[a], -RATE_LIMIT), RATE_LIMIT)
            for m in range(machines):
                angle[m] += dt * 2 * np.pi * (speed[m] - common)
        for m in range(machines):
            angles[cycle, m] = angle[m]
            frequencies[cycle, area[m]] += share[m] * speed[m]
        for tie in range(3):
            flow = drawn[cycle, machines + tie]
            for m in range(machines):
                flow += network[m, machines + tie] * angle[m]
            for a in range(3):
                errors[cycle, a] += metering[cycle, a, tie] * flow
        for a in range(3):
            errors[cycle, a] += BIAS[a] * frequencies[cycle, a] + offset[cycle, a]
            set_point[a] -= _CONTROL_GAIN * CYCLE * errors[cycle, a]
    return angles, frequencies, errors
