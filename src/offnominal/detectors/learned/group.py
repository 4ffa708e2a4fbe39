"""Tags that are predicted from each other, fitted and ready to judge rows."""

from functools import cached_property

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.detectors.learned.gauge import NO_TRACE
from offnominal.detectors.learned.habits import Habits
from offnominal.detectors.learned.predict import blank_memory
from offnominal.detectors.learned.relations import Relations
from offnominal.detectors.learned.scaling import Scaling
from offnominal.detectors.learned.weigh import CERTAIN, blank_level, tell, weigh
from offnominal.detectors.protocol import Evidence
from offnominal.records import Record


class Group(Record):
    subjects: int  # its first tags; the rest are context
    scaling: Scaling
    habits: Habits
    relations: Relations
    gauge: Array
    blend: Array
    states: Array  # the levels of its habits, in plant units

    @cached_property
    def _for_bands(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.scaling.columns, self.scaling.table, self.habits.table, self.relations.spread, self.states

    def sure_at(self, evidence: float) -> Group:
        """With the evidence that a frozen tag or an unseen state is to reach."""
        blend = self.blend.copy()
        blend[CERTAIN] = evidence
        return self.but(blend=blend)

    def start(self) -> tuple[Array, Array]:
        return blank_memory(self.gauge.shape[2]), blank_level(self.gauge, self.blend)

    def step(self, memory: Array, level: Array, block: Block, wall: Array, first: int, evidence: Evidence) -> None:
        sheet = self.relations.sheet(self.scaling.standardise(block), wall, self.habits, memory)
        weigh(sheet, self.gauge, self.blend, level, NO_TRACE)
        tell(block.values, sheet, *self._for_bands, first, self.subjects, *evidence[:4])
