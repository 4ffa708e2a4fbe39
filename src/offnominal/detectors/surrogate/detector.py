"""The `surrogate` detector: can any plausible value of the uncertain inputs explain this row?"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.protocol import Detector, Evidence, Fitted, Note, Settings, State, held_out
from offnominal.detectors.surrogate import answers, sampling
from offnominal.detectors.surrogate.answers import Contour, Profile
from offnominal.detectors.surrogate.estimation import Estimate, estimate, refitted
from offnominal.detectors.surrogate.likelihood import Likelihood
from offnominal.detectors.surrogate.sampling import Samples
from offnominal.detectors.surrogate.scoring import score_rows
from offnominal.detectors.surrogate.settings import SurrogateSettings
from offnominal.detectors.surrogate.simulator import Point, Simulator
from offnominal.detectors.surrogate.sources import build
from offnominal.detectors.training import Span, Training
from offnominal.errors import InputError, nearest
from offnominal.words import count, listing, number

_UNUSUAL = 0.9973  # three standard deviations
_IMPLAUSIBLE = 49.0  # seven


class Surrogate(Detector):
    """`at` is an operating point: a value for each known input. `level` is the config's unless it is given."""

    settings_type: ClassVar[type[Settings]] = SurrogateSettings

    likelihood: Likelihood
    known_columns: tuple[int, ...]
    sensor_columns: tuple[int, ...]
    level: float

    @classmethod
    def fit(cls, settings: SurrogateSettings, training: Training) -> Fitted:
        schema = training.schema
        used = np.concatenate([np.arange(*span) for span in training.spans])
        tags = dict(zip(schema.names, training.rows.values.T))
        simulator, remarks = build(settings, tags, {tag.name: tag.states for tag in schema.tags if tag.states})
        sensors = _sensors(settings, simulator, schema.names)
        columns = {name: schema.column(name) for name in (*simulator.known, *sensors)}
        found = estimate(simulator, {name: tags[name][used] for name in columns}, sensors, settings.noise)
        detector = cls(
            subjects=tuple(sensors),
            likelihood=found.likelihood,
            known_columns=tuple(columns[name] for name in simulator.known),
            sensor_columns=tuple(columns[name] for name in sensors),
            level=settings.level,
        )

        def without(fold: Span) -> Surrogate:
            outside = (used[found.rows] < fold[0]) | (used[found.rows] >= fold[1])
            return detector.but(likelihood=refitted(found.likelihood, found.history.take(outside)))

        remarks += [str(parameter) for parameter in detector.parameters(points=0)]
        remarks += _remarks(settings, found, sensors, len(used))
        raw, ceiling = held_out(training, without), np.inf
        if found.likelihood.freedom is None:  # stated noise says what is implausible, however short the history
            ceiling = float(np.nanmax(4 * raw, initial=_IMPLAUSIBLE))
        return Fitted(detector, raw, remarks, found.likelihood.threshold(_UNUSUAL), ceiling=ceiling)

    def start(self) -> State:
        return {"told": np.zeros(len(self.known_columns), bool)}

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        known, readings = block.values[:, self.known_columns], block.values[:, self.sensor_columns]
        score_rows(self.likelihood, self._sensors, known, readings, self._threshold, evidence)
        simulator = self.likelihood.simulator
        outside = ((known < simulator.reach[:, 0]) | (known > simulator.reach[:, 1])) & ~state["told"]
        for column in np.flatnonzero(outside.any(axis=0)).tolist():
            row = int(outside[:, column].argmax())
            evidence.notes.append(Note(row, simulator.out_of_range(column, known[row, column]), notice=True))
            state["told"][column] = True

    def given(self, history: Any, sensors: Sequence[str] = ()) -> Surrogate:
        """The same model and noise, fitted to other rows (a frame, or arrays by tag) or to only some sensors."""
        simulator = self.likelihood.simulator
        noise = {name: size for name, size in zip(simulator.outputs, self.likelihood.noise.tolist()) if size}
        found = estimate(simulator, history, sensors or self.subjects, noise)
        return self.but(likelihood=found.likelihood.but(freedom=found.likelihood.freedom or self.likelihood.freedom))

    def parameters(self, level: float | None = None, points: int = 21) -> list[Profile]:
        """Each uncertain input's estimate, interval and profile-likelihood curve."""
        return answers.parameters(self.likelihood, self._level(level), points)

    def sample(self, size: int = 10_000, level: float | None = None, seed: int = 0) -> Samples:
        """A set of plausible uncertain inputs, for the sampling method at this level or below."""
        return sampling.draw(self.likelihood, size, self._level(level), seed)

    def profile(
        self,
        output: str,
        at: Point,
        level: float | None = None,
        noise: bool = True,
        samples: Samples | None = None,
        points: int = 41,
    ) -> Profile:
        """An output's band and curve, by data comparison or, given samples, by sampling. `points=0` skips the curve."""
        return answers.profile(self.likelihood, output, at, self._level(level), noise, samples, points)

    def contour(
        self,
        outputs: Sequence[str],
        at: Point,
        level: float | None = None,
        noise: bool = True,
        samples: Samples | None = None,
        points: int = 41,
    ) -> Contour:
        """The joint profile of two outputs, on a square grid."""
        return answers.contour(self.likelihood, outputs, at, self._level(level), noise, samples, points)

    def confidence(self, readings: Mapping[str, float], at: Point) -> float:
        """The lowest level whose joint band holds these readings: above 0.95, they lie outside the 95% band."""
        return answers.confidence(self.likelihood, readings, at)

    def _level(self, level: float | None) -> float:
        return self.level if level is None else level

    @cached_property
    def _sensors(self) -> Array:
        return np.array([self.likelihood.simulator.output(name) for name in self.subjects])

    @cached_property
    def _threshold(self) -> float:
        return self.likelihood.threshold(self.level)


def _sensors(settings: SurrogateSettings, simulator: Simulator, tags: Sequence[str]) -> list[str]:
    """The outputs that are read. A simulator may have many more; an equation that no tag matches is a typo."""
    for name in (*settings.sensors, *settings.noise):
        simulator.output(name)
    if not settings.sensors and isinstance(settings.outputs, dict) and settings.outputs:
        return list(simulator.outputs)
    sensors = list(dict.fromkeys(settings.sensors)) or [name for name in simulator.outputs if name in tags]
    if not sensors:
        raise InputError(
            f"None of the outputs ({listing(simulator.outputs)}) is a tag.{nearest(simulator.outputs[0], tags)}"
        )
    return sensors


def _remarks(settings: SurrogateSettings, found: Estimate, sensors: Sequence[str], rows: int) -> Iterator[str]:
    simulator, scatter = found.likelihood.simulator, found.scatter
    noise = dict(zip(simulator.outputs, found.likelihood.noise))
    allowed = dict(zip(simulator.outputs, np.sqrt(found.likelihood.variances())))
    if estimated := [f"{number(noise[name])} in {name}" for name in sensors if name not in settings.noise]:
        yield f"The noise was estimated: {listing(estimated, 9)}."
    margin = 1.2 + 3 / np.sqrt(len(found.rows))
    if wide := [
        f"{name} ({scatter[name] / allowed[name]:.1f} times)"
        for name in sensors
        if scatter[name] > margin * allowed[name]
    ]:
        yield (
            f"The model misses by more than the noise in {listing(wide)}, so bands and intervals are too narrow. "
            "Check the model and its bounds, or leave `noise` out to have it estimated."
        )
    if rough := [name for name in sensors if simulator.error[simulator.output(name)] > noise[name]]:
        yield (
            f"The surrogate's error exceeds the noise in {listing(rough)}. "
            "More runs, or narrower ranges, would give narrower bands."
        )
    if unread := [name for name in simulator.outputs if name not in sensors]:
        yield f"Predicted but not read: {listing(unread)}."
    if skipped := rows - len(found.rows):
        yield f"Left out: {count(skipped, 'row')} with no reading, or with an input missing or out of range."
    if found.wild:
        yield f"Left out: {count(found.wild, 'reading')} far from the model."
