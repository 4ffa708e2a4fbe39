"""The one function behind every method: judge a changed window again, from a copy of the state before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.protocol import EXPECTED, HIGH, LOW, OBSERVED, State, Symptom, fork
from offnominal.errors import InputError
from offnominal.fusion.ensemble import Ensemble, Judgement
from offnominal.result import Result

CALM = 0.5  # unrest under which a window needs no more putting right


@dataclass(frozen=True)
class Target:
    """What is explained: the fused score, one detector's, or a tag's signed residual."""

    ensemble: Ensemble  # only the detectors that it takes
    members: slice  # their place in the model
    name: str
    unit: str = ""
    subject: int | None = None  # whose residual it is

    @classmethod
    def parse(cls, result: Result, of: str, detector: str | None) -> Target:
        ensemble = result.knowledge.ensemble
        kind, _, tag = of.partition(":")
        if of != "score" and (kind != "residual" or not tag):
            raise InputError(f'"{of}" cannot be explained. Write --of score, or --of residual:TAG.')
        if of == "score" and detector is None:
            return cls(ensemble, slice(None), "the score")
        if tag and detector is None:  # the engineer's own equations say more than a learned relation
            filters = (m.name for m in ensemble.members if m.kind == "kalman" and tag in m.detector.subjects)
            detector = next(filters, None)
        if not tag and detector in ensemble.names:
            index, subject = ensemble.names.index(detector), None
        else:
            index, subject = result.source(tag, detector)
        alone, place = Ensemble(members=(ensemble.members[index],)), slice(index, index + 1)
        if subject is None:
            return cls(alone, place, f'the score of "{detector}"')
        return cls(alone, place, f"the residual of {tag}", result.schema.unit(tag), subject)

    @property
    def fused(self) -> bool:
        return self.members == slice(None)

    def series(self, judged: Judgement) -> Array:
        if self.subject is None:
            return judged.score
        return judged.bands[:, self.subject, OBSERVED] - judged.bands[:, self.subject, EXPECTED]


@dataclass(frozen=True)
class Replay:
    """A window that ends on the row to explain. Its rows from `onset` on are the event's; the earlier ones lead in."""

    target: Target
    state: list[State]  # of the whole model, before the window
    block: Block
    onset: int
    others: Sequence[int] = ()  # subjects of other open events, whose part of the score is not this event's

    @cached_property
    def _buffers(self) -> Judgement:
        return self.target.ensemble.blank(len(self.block.time))

    @cached_property
    def _as_read(self) -> Array:
        return self.judge(self.block).scores[self.onset :].copy()

    def judge(self, block: Block) -> Judgement:
        """The result is overwritten by the next call."""
        state = [fork(own) for own in self.state[self.target.members]]
        judged = self.target.ensemble.step(state, block, self._buffers)
        if self.others:
            whole = np.maximum(judged.parts.sum(axis=1), 1e-300)
            judged.parts[:, self.others] = 0
            judged.score[:] *= np.sqrt(judged.parts.sum(axis=1) / whole)
        return judged

    def value(self, block: Block) -> float:
        """The target on the last row; 0 if that cannot be judged, since it then raises no alarm."""
        value = self.target.series(self.judge(block)).item(-1)
        return value if value == value else 0.0

    def unrest(self, block: Block) -> float:
        """How abnormal the window is: the mean squared score of the event's rows, and that of the last."""
        as_read, judged = self._as_read, self.judge(block)
        scores = judged.scores[self.onset :]
        # A change that only stops a detector from judging has put nothing right.
        dodged = np.fmax.reduce(np.where(np.isnan(scores), as_read, 0), axis=1, initial=0)
        squares = np.fmax(judged.score[self.onset :], dodged) ** 2
        return float(squares.mean() + squares[-1]) / 2

    def limits(self) -> tuple[float, float]:
        """The target is normal between these."""
        if self.target.subject is None:
            return -np.inf, 1.0
        band = self.judge(self.block).bands[-1, self.target.subject]
        return float(band[LOW] - band[EXPECTED]), float(band[HIGH] - band[EXPECTED])

    def frozen(self) -> set[str]:
        """The subjects that a detector finds frozen on the last row."""
        symptoms = self.judge(self.block).symptoms[-1]
        return {name for name, symptom in zip(self.target.ensemble.subjects, symptoms) if symptom == Symptom.FROZEN}

    def blame(self) -> dict[str, float]:
        """Each subject's part of the score over the event's rows, largest first."""
        parts = np.nansum(self.judge(self.block).parts[self.onset :], axis=0)
        return {self.target.ensemble.subjects[place]: parts[place] for place in np.argsort(-parts, kind="stable")}
