"""Fitting, saving and loading a model, and detecting with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from offnominal.config import Choices, Config, Fusion
from offnominal.data.clock import Clock
from offnominal.data.periods import Periods
from offnominal.detectors.protocol import Detector
from offnominal.errors import InputError
from offnominal.files import holds_sealed, seal, unseal, write_atomically
from offnominal.fusion.calibration import Budget
from offnominal.fusion.ensemble import Ensemble
from offnominal.monitor import Monitor
from offnominal.pipeline.knowledge import Knowledge
from offnominal.pipeline.learning import fuse, learn
from offnominal.pipeline.sources import Source, paths_of, table_of
from offnominal.pipeline.summary import summary_lines
from offnominal.result import Result


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """How a plant behaves when healthy. It never changes, so threads may share it. Print it for a summary."""

    knowledge: Knowledge

    @property
    def ensemble(self) -> Ensemble:
        return self.knowledge.ensemble

    @property
    def tags(self) -> tuple[str, ...]:
        return self.knowledge.layout.names

    @property
    def detectors(self) -> dict[str, Detector]:
        return {member.name: member.detector for member in self.ensemble.members}

    def detect(
        self, data: Source = None, logs: Source = None, *, skip: Sequence[str] = (), **reading: str | None
    ) -> Result:
        """Judge paths or a frame, less any periods FROM..TO in `skip`. `reading` takes the options of `read`."""
        table = self.monitor().read(data, logs, **reading)
        skipped = Periods.parse(skip, Clock(self.knowledge.layout.zone, table.runs), table.options)
        return Monitor(self.knowledge, skipped=skipped).finish(table)

    def monitor(self, state: bytes | None = None) -> Monitor:
        """A monitor that starts afresh, or where the one that dumped this state stood."""
        return Monitor(self.knowledge, state)

    def save(self, path: str | Path) -> None:
        """Write the model file, whole or not at all."""
        write_atomically(path, seal("model", self.knowledge.model_dump()))

    def with_tree(self, tree: str | None, threshold: float | None = None) -> Model:
        """The same detectors under another tree, its root calibrated on the held-out scores that the model keeps."""
        knowledge, fusion = self.knowledge, Fusion(tree=tree, threshold=threshold)
        budget = knowledge.choices.false_alarms
        per_row = Budget.parse(budget).per_row(knowledge.layout.step) if budget else None
        ensemble = fuse(self.ensemble.members, fusion, knowledge.sample.scores.astype(np.float64), per_row)
        return Model(knowledge.but(ensemble=ensemble, choices=knowledge.choices.but(fusion=fusion)))

    def __repr__(self) -> str:
        return "\n".join(summary_lines(self.knowledge))


def fit(
    data: Source = None,
    config: str | Path | Config | None = None,
    false_alarms: str | None = None,
    logs: Source = None,
    **options: Any,
) -> Model:
    """Learn from normal data: paths, or a polars or pandas frame. `config` is the path of a TOML file.

    `options` are those of `read`, and `ignore`, `context`, `exclude`, `normal`, `running`, `settle` and `step`.
    """
    choices = {key: options.pop(key) for key in Choices.model_fields if key in options}
    config = Config.read(config).overridden(false_alarms=false_alarms, **choices)
    config.check()
    return Model(learn(table_of(data, logs, config, options), config, paths_of(data)))


def load(path: str | Path, config: str | Path | Config | None = None) -> Model:
    """Open a saved model. One whose detectors need Python code is given its config again."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(-1 if holds_sealed("model", Path(path)) else 0)
    except OSError as error:
        raise InputError(f"{path}: the model cannot be read ({error.strerror}). Check the path.") from None
    try:
        knowledge = Knowledge.model_validate(unseal("model", content, str(path)))
    except ValidationError as error:
        mistake = error.errors()[0]
        problem = f"{'.'.join(map(str, mistake['loc']))}: {mistake['msg'].removeprefix('Value error, ')}"
        raise InputError(f"{path}: this model cannot be used ({problem}). Fit it again.") from None
    given, members = Config.read(config), []
    for member in knowledge.ensemble.members:
        entry = member.name.partition(":")[0]
        settings = (
            given.settings(entry, member.name.partition(":")[2] or None) if entry in given.choices.detectors else None
        )
        members.append(member.but(detector=member.detector.with_code(settings)))
    return Model(knowledge.but(ensemble=knowledge.ensemble.but(members=tuple(members))))
