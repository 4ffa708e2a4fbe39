"""A first filter from the starting values alone, with noises and states of about the right size."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.kalman.filter import Filter
from offnominal.detectors.kalman.kernels.layout import SENSOR_FIT, STATE_FIT, Trace, plain
from offnominal.detectors.kalman.settings import KalmanSettings
from offnominal.detectors.kalman.system import System
from offnominal.equations import Calculation, names
from offnominal.errors import InputError
from offnominal.words import SECOND

LEAST_READINGS = 30


class Survey(NamedTuple):
    """What training shows before any filter has run."""

    typical: Array  # of each sensor
    spread: Array
    jitter: Array  # its change between readings
    floors: Array  # the least variance that its noise can have
    inputs: dict[str, float]  # typical values

    @classmethod
    def of(cls, system: System, starts: Array, rows: Block) -> Survey:
        typical, spread, jitter, floors = np.array(
            [_survey(tag, rows, system.columns[tag]) for tag in system.sensors]
        ).T
        feed = system.feed(starts.tolist())
        inputs = [
            column[np.isfinite(column)]
            for column in feed({name: rows.values[:, system.columns[name]] for name in feed.names})
        ]
        if not all(map(len, inputs)):
            raise InputError(
                "An input is never known in training. Check the tags, and that no delay outlasts the data."
            )
        return cls(typical, spread, jitter, floors, dict(zip(system.inputs, map(np.mean, inputs))))


def first_filter(system: System, settings: KalmanSettings, survey: Survey, parameters: Array) -> Filter:
    n, (typical, spread, jitter, floors, inputs) = len(system.states), survey
    known = dict(zip(system.parameters, parameters)) | inputs
    mean = _operating_point(system, settings, known, typical, spread)

    table = abs(system.slopes(known | dict(zip(system.states, mean))))
    coupling = table[:n] * (system.step / SECOND if system.continuous else 1)
    # How much of each state it takes to move a reading by its jitter: directly, or else through other states.
    visibility = (table[n:] / jitter[:, None]).max(axis=0)
    read = visibility > 0
    for _ in range(n):
        visibility = np.where(visibility > 0, visibility, (visibility[:, None] * coupling).max(axis=0))
    unit = 1 / np.where(visibility > 0, visibility, 1 / np.maximum(abs(mean), 1))

    states, sensors = np.zeros(n, STATE_FIT), np.zeros(len(typical), SENSOR_FIT)
    states["mean"], states["blind"] = mean, unit**2
    states["noise"] = (np.where(read, 0.5, 0.03) * unit) ** 2
    states["variance"] = np.where(read, 2 * unit * (spread / jitter).max(), np.maximum(abs(mean), unit)) ** 2
    sensors["noise"] = np.maximum(jitter**2 / 4, floors)
    return Filter(system=system, parameters=parameters, states=plain(states), sensors=plain(sensors), settle=4 + n)


def _survey(tag: str, rows: Block, column: int) -> tuple[float, float, float, float]:
    readings = rows.values[rows.quality[:, column] == 0, column]
    readings = readings[np.isfinite(readings)]
    if len(readings) < LEAST_READINGS:
        raise InputError(f"{tag} has {len(readings)} readings in training, and the filter needs {LEAST_READINGS}.")
    gaps = np.diff(np.unique(readings))
    least = 1e-8 * (np.abs(readings).max() or 1) if len(gaps) else 1e-4 * (abs(readings[0]) or 1)
    jitter = max(np.diff(readings).std(), least)
    rounding = max(gaps.min() / 12**0.5 if len(gaps) else 0, 1e-4 * jitter, least)
    return readings.mean(), max(readings.std(), jitter), jitter, rounding**2


def _operating_point(system: System, settings: KalmanSettings, known: dict, typical: Array, spread: Array) -> Array:
    """States that give the typical readings. Those that no sensor reads are put where the plant would rest."""
    n = len(system.states)
    point = np.array([settings.initial.get(state, 1.0) for state in system.states])
    equations = Calculation(system.plain)
    read = np.isin(system.states, names(*system.plain[n:]))
    if not read.any():
        raise InputError(f'No measurement reads a state. Write one as in {system.sensors[0]} = "{system.states[0]}".')
    free = ~np.isin(system.states, list(settings.initial))

    def misfit(values: Array, chosen: Array, resting: bool) -> Array:
        point[chosen] = values
        results = np.array(equations(known | dict(zip(system.states, point))))
        # With wrong parameters the states that are read cannot rest, so their equations only break ties.
        drifts = (results[:n] - (0 if system.continuous else point)) * np.where(chosen, 1, 1e-4)
        errors = drifts if resting else (results[n:] - typical) / spread
        return np.clip(np.nan_to_num(errors, nan=1e12), -1e12, 1e12)

    for chosen, resting in ((read & free, False), (~read & free, True)):
        if chosen.any():
            point[chosen] = least_squares(misfit, point[chosen], args=(chosen, resting), x_scale="jac", max_nfev=80).x
    results = np.array(equations(known | dict(zip(system.states, point))))
    for name, result in zip(system.states + system.sensors, results):
        if not np.isfinite(result):
            raise InputError(
                f"The equation for {name} has no value at the start. Check the parameters' starting values, "
                f"or give typical states, as in initial = {{ {system.states[0]} = 300 }}."
            )
    return point


def with_experience(filter: Filter, trace: Trace) -> Filter:
    """With the states' range as the prior, and with how rough their increments and how large the innovations are."""
    states, sensors = filter.records()
    judged = np.isfinite(trace.innovations)
    settled = judged.any(axis=1)
    if judged.any(axis=0).all():
        means = trace.means[settled]
        states["mean"] = means.mean(axis=0)
        states["variance"] = 4 * means.var(axis=0) + 100 * states["noise"] + 1e-6 * states["variance"]
        jolts = np.nan_to_num(np.diff(trace.increments, axis=0)[settled[:-1] & settled[1:]] ** 2)
        states["blind"] = (np.quantile(jolts, 0.9999, axis=0) if len(jolts) else states["blind"]) + states["noise"]
        sensors["usual"] = [np.median(column[used]) for column, used in zip(trace.variances.T, judged.T)]
    return filter.but(states=plain(states), sensors=plain(sensors))
