"""Tags that are predicted from each other, fitted and ready to judge rows."""

from functools import cached_property

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.learned.gauge import NO_TRACE
from offnominal.detectors.learned.habits import Habits
from offnominal.detectors.learned.predict import blank_memory
from offnominal.detectors.learned.relations import Relations
from offnominal.detectors.learned.scaling import Scaling
from offnominal.detectors.learned.weigh import tell, weigh
from offnominal.detectors.protocol import Evidence
from offnominal.records import Record


class Group(Record):
    subjects: int  # its first tags; the rest are context
    scaling: Scaling
    habits: Habits
    relations: Relations
    gauge: Array
    blend: Array  # the weight of all channels; the worst one's ordinary size, and its weight; evidence sure to alarm

    @cached_property
    def _for_bands(self) -> tuple[Array, ...]:
        return self.scaling.columns, self.scaling.table, self.habits.table, self.relations.spread

    def start(self) -> tuple[Array, Array]:
        return blank_memory(self.gauge.shape[2]), np.zeros_like(self.gauge[0])

    def step(self, memory: Array, level: Array, block: Block, wall: Array, first: int, evidence: Evidence) -> None:
        sheet = self.relations.sheet(self.scaling.standardise(block), wall, self.habits, memory)
        weigh(sheet, self.gauge, self.blend, level, NO_TRACE)
        tell(block.values, sheet, self._for_bands, first, self.subjects, evidence[:4])
