"""What every detector is. Limits, fusion, alarms, events, plots and files are shared stages, not a detector's job."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.training import Span, Training
from offnominal.records import Record

State = dict[str, Array]  # bounded; changed in place; copied to fork it; saved as it is
OBSERVED, EXPECTED, LOW, HIGH = range(4)  # the last axis of a band
BLOCK_CELLS = 1 << 16  # rows times subjects in one step, so that the evidence stays in the processor's cache


class Symptom(IntEnum):
    """How a subject is wrong. From LYING on, the fault is in the sensor, provided that the other tags agree."""

    DEVIATING = 0
    EXTRAPOLATING = 1  # no fault: the tag is outside its trained range, and the relations hold
    UNSEEN = 2  # a state that training never showed
    LYING = 3
    FROZEN = 4
    NOISY = 5
    QUIET = 6
    FLIPPED = 7


class Note(NamedTuple):
    """Words about one row, such as a quoted log line or a broken rule. It joins the event that is open then."""

    row: int
    text: str
    subject: str | None = None  # if this becomes the leading suspect, the text is the event's summary
    key: str | None = None  # the job, batch or block that it is about
    notice: bool = False  # tell the user even if no event is open, as for a filter that restarted


class Evidence(NamedTuple):
    """Buffers that the caller owns and `step` overwrites, so that one row allocates nothing."""

    raw: Array  # (rows,) uncalibrated, like a squared z-score; NaN is "cannot judge"
    parts: Array  # (rows, subjects), never negative, adding up to raw; 0 where a subject cannot be judged
    bands: Array  # (rows, subjects, 4) observed, expected, low, high in plant units; a NaN observed holds the alarm
    symptoms: Array  # (rows, subjects) uint8 Symptom; stays 0 for a detector that never writes it
    notes: list[Note]  # empty on entry

    @classmethod
    def blank(cls, rows: int, subjects: int) -> Evidence:
        shape = (rows, subjects)
        return cls(np.zeros(rows), np.zeros(shape), np.full((*shape, 4), np.nan), np.zeros(shape, np.uint8), [])


class Settings(Record):
    """A detector's table in the config, less `kind` and `each`. `each = "GLOB"` sets `tags` to one match at a time."""


class Fitted(NamedTuple):
    detector: Detector
    held_out: Array  # raw for each training row, from a fit that did not see it; else NaN. The last fold is a must
    remarks: Sequence[str] = ()  # sentences for the user: estimates, doubts, what was left out
    floor: float = 9.0  # the least raw that can count as unusual, however quiet the held-out rows were
    own_limit: float | None = None  # the raw at which the user's own limit alarms; it is then not calibrated
    ceiling: float = math.inf  # raw above this is something never seen, which alarms unless a budget forbids it


class Detector(Record):
    """A fitted, immutable partial model. Its fields are all that the model file keeps of it."""

    settings_type: ClassVar[type[Settings]] = Settings

    subjects: tuple[str, ...]  # what it can blame: tags by name, rules or log templates

    @classmethod
    @abstractmethod
    def fit(cls, settings: Any, training: Training) -> Fitted:
        """Learn from normal rows. Raise InputError if they or the settings will not do."""

    @abstractmethod
    def start(self) -> State:
        """The state before the first row of a stretch."""

    @abstractmethod
    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        """Judge the next rows of the stretch. Any cutting into blocks gives the same evidence."""

    def unfinished(self, state: State) -> list[str]:
        """What the user should know of anything that is still to be judged when the data ends."""
        return []

    def with_code(self, settings: Any | None) -> Self:
        """Called at load with the user's config, if any. A detector that needs Python code takes it from there."""
        return self


def fork(state: State) -> State:
    return {name: array.copy() for name, array in state.items()}


def judge(detector: Detector, block: Block, state: State | None = None) -> Evidence:
    """The evidence for a whole block, from the start of a stretch unless a state is given."""
    evidence = Evidence.blank(len(block.time), len(detector.subjects))
    detector.step(detector.start() if state is None else state, block, evidence)
    return evidence


def block_rows(subjects: int) -> int:
    """How many rows to judge in one step."""
    return max(BLOCK_CELLS // max(subjects, 1), 256)


def held_out(training: Training, detector_without: Callable[[Span], Detector], folds: Sequence[Span] = ()) -> Array:
    """Raw evidence on each fold (all of them by default), from a detector that was fitted without that fold."""
    raw = np.full(len(training.rows.time), np.nan)
    for fold in folds or training.folds:
        detector = detector_without(fold)
        size = block_rows(len(detector.subjects))
        for first, stop in training.only(fold).spans:
            state = detector.start()
            for row in range(first, stop, size):
                end = min(row + size, stop)
                raw[row:end] = judge(detector, training.rows.cut(row, end), state).raw
    return raw
