"""Every detector, calibrated and fused into the plant's one score."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import SerializeAsAny, model_validator

from offnominal.arrays import Array, kernel, vector_kernel
from offnominal.data.block import Block
from offnominal.detectors.kinds import detector_type
from offnominal.detectors.protocol import Detector, Evidence, Note, State, block_rows
from offnominal.fusion.tree import Tree
from offnominal.records import Record


class Member(Record):
    name: str
    kind: str
    detector: SerializeAsAny[Detector]
    limit: float  # the raw evidence at which its score is 1
    own_limit: bool = False  # the user set it, so it alarms whatever the tree says
    remarks: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _rebuild_detector(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(fields.get("detector"), dict):
            return fields | {"detector": detector_type(str(fields.get("kind"))).model_validate(fields["detector"])}
        return fields


class Judgement(NamedTuple):
    """The plant's evidence on a block, over the ensemble's subjects. Like Evidence, it is overwritten by each step."""

    score: Array  # (rows,) 1 is the limit; NaN if no detector can judge
    parts: Array  # (rows, subjects) of the squared score: a subject whose part is 1 would alarm alone
    bands: Array  # (rows, subjects, 4) from the detector that blames the subject most
    symptoms: Array  # (rows, subjects)
    sources: Array  # (rows, subjects) int32: which detector that is
    notes: list[Note]
    scores: Array  # (rows, detectors)
    evidence: list[Evidence]  # each detector's own, with its parts divided by its limit


@vector_kernel
def _calibrate(raw: Array, parts: Array, limit: float, scores: Array, member: int) -> None:
    scale = 1 / limit
    for row in range(len(raw)):
        scores[row, member] = np.sqrt(raw[row] * scale)
        for subject in range(parts.shape[1]):
            parts[row, subject] *= scale


@kernel
def _merge(
    own: tuple[Array, Array, Array],
    places: Array,
    weights: Array,
    member: int,
    leading: Array,
    plant: tuple[Array, Array, Array, Array],
) -> None:
    own_parts, own_bands, own_symptoms = own
    parts, bands, symptoms, sources = plant
    for row in range(len(parts)):
        for subject, place in enumerate(places):
            part = weights[row, member] * own_parts[row, subject] if weights[row, member] > 0 else 0.0
            parts[row, place] += part
            if part > leading[row, place]:
                leading[row, place], sources[row, place] = part, member
                symptoms[row, place] = own_symptoms[row, subject]
                for edge in range(4):
                    bands[row, place, edge] = own_bands[row, subject, edge]


class Ensemble(Record):
    members: tuple[Member, ...]
    tree_text: str | None = None  # None is the largest of all scores
    root_limit: float = 1.0  # the tree's root is divided by this

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(member.name for member in self.members)

    @cached_property
    def tree(self) -> Tree:
        return Tree.plain(self.names) if self.tree_text is None else Tree.parse(self.tree_text, self.names)

    @cached_property
    def subjects(self) -> tuple[str, ...]:
        """All that can be blamed. A tag that several detectors watch is one subject."""
        return tuple(dict.fromkeys(subject for member in self.members for subject in member.detector.subjects))

    @cached_property
    def block_rows(self) -> int:
        return block_rows(sum(len(member.detector.subjects) for member in self.members))

    @cached_property
    def _places(self) -> list[Array]:
        place = {subject: index for index, subject in enumerate(self.subjects)}
        return [np.array([place[name] for name in member.detector.subjects], np.int64) for member in self.members]

    @cached_property
    def _alone(self) -> bool:
        return len(self.members) == 1 and self.root_limit == 1

    def start(self) -> list[State]:
        return [member.detector.start() for member in self.members]

    def blank(self, rows: int) -> Judgement:
        """Buffers for steps of exactly this many rows."""
        evidence = [Evidence.blank(rows, len(member.detector.subjects)) for member in self.members]
        scores = np.zeros((rows, len(self.members)))
        plant = (
            evidence[0]._replace(raw=scores.reshape(-1)) if self._alone else Evidence.blank(rows, len(self.subjects))
        )
        sources = np.zeros(plant.parts.shape, np.int32)
        return Judgement(plant.raw, plant.parts, plant.bands, plant.symptoms, sources, plant.notes, scores, evidence)

    def step(self, state: list[State], block: Block, into: Judgement | None = None) -> Judgement:
        """Judge the next rows of a stretch."""
        into = into or self.blank(len(block.time))
        for index, member in enumerate(self.members):
            evidence = into.evidence[index]
            evidence.notes.clear()
            member.detector.step(state[index], block, evidence)
            _calibrate(evidence.raw, evidence.parts, member.limit, into.scores, index)
        if not self._alone:
            self._fuse(into)
        return into

    def combine(self, scores: Array) -> tuple[Array, Array]:
        """The plant's score from the detectors' (rows, detectors), and the weight of each one's parts in it."""
        root, weights = self.tree.combine(scores)
        score = root / self.root_limit
        weights /= self.root_limit**2
        for index, member in enumerate(self.members):
            if member.own_limit:
                over = scores[:, index] > 1
                score[over], weights[over, index] = np.fmax(score, scores[:, index])[over], 1
        return score, weights

    def _fuse(self, into: Judgement) -> None:
        into.score[:], weights = self.combine(into.scores)
        into.parts[:] = 0
        into.notes[:] = sorted((note for own in into.evidence for note in own.notes), key=lambda note: note.row)
        leading = np.full(into.parts.shape, -1.0)
        for index, own in enumerate(into.evidence):
            _merge(own[1:4], self._places[index], weights, index, leading, into[1:5])
