"""The `kalman` detector: fit the filter, learn how large its averaged innovations get, and judge rows with it."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from pydantic import model_validator

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.kalman.filter import Filter
from offnominal.detectors.kalman.kernels.layout import DRIFTING, MEMORY, RESTARTED, SCALES, plain, viewed
from offnominal.detectors.kalman.settings import KalmanSettings
from offnominal.detectors.kalman.system import System
from offnominal.detectors.protocol import Detector, Evidence, Fitted, Note, Settings, State, held_out, judge
from offnominal.detectors.training import Training
from offnominal.words import count, listing, parse_duration
lazy from offnominal.detectors.kalman.estimation import estimate  # detecting need not load scipy's optimisers
lazy from offnominal.detectors.kalman.remarks import covariance, remarks

_LOUDEST = 20.0  # evidence is scaled so that training stays below this, as a day of white noise about does
_GATE = 30.0  # evidence at which a sensor is no longer believed
_HOLDS = 24  # a sudden offset, which is likely the sensor's, or a growing one stands this many times longer
_FLOOR = 12.0  # with the usual margin, this puts the alarm limit near the gate


class Kalman(Detector):
    settings_type: ClassVar[type[Settings]] = KalmanSettings

    filter: Filter
    errors: tuple[float | None, ...] = ()  # the parameters' standard errors; None where the data cannot tell

    @model_validator(mode="after")
    def _blames_its_sensors(self) -> Self:
        if self.subjects != self.filter.system.sensors:
            raise ValueError("the subjects must be the measured tags")
        return self

    @classmethod
    def fit(cls, settings: KalmanSettings, training: Training) -> Fitted:
        system = System.of(settings, training.schema)
        hold = parse_duration(settings.hold or "1h") / system.step
        hold, longest = max(hold, 30.0), max(_HOLDS * hold, 100.0)
        narrow, training, spikes = _narrowed(system, training)
        with np.errstate(all="ignore"):  # wild trial values overflow, and are then turned down
            fit = estimate(narrow, settings, training)
            said, errors = remarks(fit), np.sqrt(np.diag(covariance(fit)))[: len(system.parameters)]
            # If the estimate finds the plant again by itself, then an offset that stands is a fault that stands.
            if not settings.hold and fit.fading() * hold > 4:
                hold = longest = _HOLDS * hold
        others = [fit.without(fold).but(gate=np.inf) for fold in range(len(training.folds))]
        loudness = np.array([_loudness(filter, training.only(fold)) for filter, fold in zip(others, training.folds)])

        def detector(filter: Filter, loudness: Array) -> Kalman:
            known = tuple(float(error) if error < 1e10 else None for error in errors)
            return cls(subjects=system.sensors, filter=_weighted(filter, loudness, settings), errors=known)

        unseen = {fold: detector(others[at], np.delete(loudness, at, 0)) for at, fold in enumerate(training.folds)}
        raw = held_out(training, unseen.__getitem__)
        if (used := len(fit.likelihood.training)) < len(training):
            said.append(f"The estimates rest on {used:,} of the {len(training):,} rows, taken from all over training.")
        if spikes:
            said.append(f"Isolated spikes were left out of the fit: {listing(spikes)}.")
        if settings.limit and (beyond := int((raw >= 1).sum())):
            said.append(f"Your limit is passed on {count(beyond, 'row')} of {len(training):,} in training.")
        fitted = detector(fit.filter.but(system=system, gate=_GATE, hold=hold, longest=longest), loudness)
        return Fitted(fitted, raw, said, floor=_FLOOR, own_limit=1.0 if settings.limit else None)

    def start(self) -> State:
        return self.filter.start()

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        news = self.filter.judge(state, block, evidence)
        for row, sensor in zip(*news.nonzero()):
            kind = news[row, sensor]
            evidence.notes.append(
                Note(int(row), self._words(kind, self.subjects[sensor]), notice=bool(kind != DRIFTING))
            )

    def _words(self, news: int, tag: str) -> str:
        if news == RESTARTED:
            return f"The filter for {listing(self.subjects)} diverged and was restarted."
        if news == DRIFTING:
            inputs = [name for name in self.filter.system.columns if name not in self.subjects]
            also = f" A wrong reading of an input ({', '.join(inputs)}) would look the same." if inputs else ""
            return f"{tag} has drifted from its equations: the sensor is off, or the plant has changed.{also}"
        return (
            f"{tag} has stayed a steady amount away from its estimate, so the filter now starts from the reading. "
            "Either the cause has ended, or the sensor is still off: check it."
        )


def _narrowed(system: System, training: Training) -> tuple[System, Training, list[str]]:
    """Training with only the tags used, less any wild single readings, which would pass for noise."""
    columns, spikes = list(system.columns.values()), []
    values, quality = training.rows.values.take(columns, axis=1), training.rows.quality.take(columns, axis=1)
    for tag, column in zip(system.columns, values.T):
        steps = np.nan_to_num(np.diff(column))
        jumps = np.where(steps[:-1] * steps[1:] < 0, np.minimum(abs(steps[:-1]), abs(steps[1:])), 0)
        moves = abs(steps[steps != 0]) if steps.any() else [0.0]
        wild = np.flatnonzero(jumps > 20 * np.quantile(moves, 0.98)) + 1
        column[wild] = np.nan
        spikes += [f"{len(wild)} of {tag}"] if len(wild) else []
    narrow = system.but(columns={tag: at for at, tag in enumerate(system.columns)})
    return narrow, replace(training, rows=Block(training.rows.time, values, quality)), spikes


def _loudness(filter: Filter, training: Training) -> Array:
    """For each sensor and scale: how many readings there were, and the sum and the largest of the squared averages."""
    detector = Kalman(subjects=filter.system.sensors, filter=filter)
    readings, power, loudest = loudness = np.zeros((3, len(filter.sensors), len(SCALES)))
    for block in training.stretches():
        state = detector.start()
        judge(detector, block, state)
        watches = viewed(state["memory"], MEMORY)["watches"][0, : len(filter.sensors)]
        readings += watches["seen"][:, None]
        power += watches["power"]
        np.maximum(loudest, watches["loudest"], out=loudest)
    return loudness


def _weighted(filter: Filter, loudness: Array, settings: KalmanSettings) -> Filter:
    """With weights that make each average a z-score, however far from white and Gaussian the innovations were."""
    _, sensors = filter.records()
    white = 1 / (2 * SCALES - 1)
    readings, power = loudness[:, :2].sum(axis=0)
    loudest = loudness[:, 2].max(axis=0, initial=0)
    excess = np.maximum(np.maximum(power / np.maximum(readings, 1), loudest / _LOUDEST) / white, 1)
    caution = np.clip(excess / 1.5, 1, 2.5)  # where the equations leave something out, it may yet be larger
    sensors["weights"] = (readings >= 10 * SCALES) / (white * excess * caution)
    for tag, sensor in zip(filter.system.sensors, sensors):
        if limit := settings.limit.get(tag) if isinstance(settings.limit, dict) else settings.limit:
            # A reading past the user's limit is not believed, unless noise alone would often put it there.
            sensor["limit"] = limit
            sensor["weights"][0] = max(sensor["weights"][0], _GATE / max(limit**2 / sensor["usual"], 25))
    return filter.but(sensors=plain(sensors))
