"""All that a model knows. This is what the model file holds."""

import hashlib
from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.config import Choices
from offnominal.data.block import Block
from offnominal.data.periods import Periods
from offnominal.data.schema import Schema
from offnominal.data.table import ReadOptions
from offnominal.files import seal
from offnominal.fusion.ensemble import Ensemble
from offnominal.records import Record
from offnominal.words import parse_duration


class Sample(Record):
    """A bounded part of the training data, for the jobs that are given no training files."""

    time: Array
    values: Array
    quality: Array
    edges: Array  # of the windows, which are spread over training; each is unbroken
    scores: Array  # (rows, detectors) held-out scores in time order, from their own, longer windows; NaN abstains

    def windows(self) -> list[Block]:
        rows = Block(self.time, self.values, self.quality)
        return [rows.cut(first, stop) for first, stop in zip(self.edges.tolist(), self.edges[1:].tolist())]


class Provenance(Record):
    """What a model was trained on, and what `fit` noticed there."""

    version: str  # of offnominal
    name: str
    paths: tuple[str, ...]  # absolute; none for a frame
    start: str
    end: str
    rows: int
    stretches: int
    trained: Array  # the edges of the periods that it learned from; none in runs
    runs: tuple[tuple[str, int], ...]  # in runs: the name and the last microsecond of each
    left_out: dict[str, str]
    constant: tuple[str, ...]
    abnormal: tuple[str, ...]  # periods, as `--exclude` takes them
    vouched: float  # held-out data shows at most one false event in this many microseconds
    notices: tuple[str, ...]


class Knowledge(Record):
    layout: Schema
    options: ReadOptions
    choices: Choices
    ensemble: Ensemble
    sample: Sample
    provenance: Provenance

    @cached_property
    def settle(self) -> int:
        return parse_duration(self.choices.settle) if self.choices.settle else 0

    @cached_property
    def trained(self) -> Periods:
        return Periods(self.provenance.trained.astype(np.int64))

    @cached_property
    def fingerprint(self) -> str:
        """Tells the model that a monitor's state belongs to."""
        return hashlib.sha256(seal("model", self.model_dump(include={"layout", "ensemble"}))).hexdigest()
