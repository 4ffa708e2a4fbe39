"""The learned detector: groups of related tags, whose evidence adds up."""

from functools import cached_property

import numpy as np

from offnominal.data.block import Block
from offnominal.data.clock import Clock
from offnominal.detectors.learned.episodes import recurring_peak
from offnominal.detectors.learned.fitting import fit_group
from offnominal.detectors.learned.group import Group
from offnominal.detectors.learned.partition import partition
from offnominal.detectors.protocol import Detector, Evidence, Fitted, Settings, State
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.progress import track

_FLOOR = 1.0  # raw evidence is scaled to about this
# Evidence this far above that of 95% of training is a fault, even if training has some. Short training needs more.
_CEILING, _SHORT = 5.0, 20.0
_RECURRING = 0.5  # of a recurring peak; with the margin that the limit adds, this clears it


class LearnedSettings(Settings):
    tags: tuple[str, ...] = ("*",)


class Learned(Detector):
    settings_type = LearnedSettings

    groups: tuple[Group, ...]
    zone: str | None

    @classmethod
    def fit(cls, settings: LearnedSettings, training: Training) -> Fitted:
        schema = training.schema
        watched = [column for column in schema.select(settings.tags) if not schema.tags[column].context]
        if not watched:
            raise InputError("its tags are all context. Give it one to watch.")
        context = [column for column, tag in enumerate(schema.tags) if tag.context]
        wall, members = Clock(schema.zone).wall(training.rows.time), partition(training.rows.values, watched)
        fits = [
            fit_group(training, wall, np.array(own + context), len(own), len(own) / len(watched))
            for own in track(members, "Learning")
        ]
        raw = np.sum([own for _, own, _ in fits], axis=0)
        dirty = np.any([own for _, _, own in fits], axis=0)
        floor = max(_FLOOR, _RECURRING * recurring_peak(raw[~dirty]))
        ceiling = _CEILING * (1 + _SHORT / len(raw) ** 0.5) ** 2 * max(np.nanquantile(raw, 0.95), _FLOOR)
        raw[dirty] = np.fmax(raw[dirty], 2 * ceiling)
        detector = cls(
            subjects=tuple(schema.names[column] for own in members for column in own),
            groups=tuple(group.sure_at(ceiling) for group, _, _ in fits),
            zone=schema.zone,
        )
        return Fitted(detector, raw, floor=floor, ceiling=ceiling)

    @cached_property
    def _clock(self) -> Clock:
        return Clock(self.zone)

    @cached_property
    def _layout(self) -> list[tuple[Group, str, str, int]]:
        """Each group with the names of its state and the place of its first subject."""
        firsts = np.cumsum([0] + [group.subjects for group in self.groups]).tolist()
        return [(group, f"memory {first}", f"level {first}", first) for group, first in zip(self.groups, firsts)]

    def start(self) -> State:
        return {name: array for group, *names, _ in self._layout for name, array in zip(names, group.start())}

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        wall = self._clock.wall(block.time)
        for group, memory, level, first in self._layout:
            group.step(state[memory], state[level], block, wall, first, evidence)
