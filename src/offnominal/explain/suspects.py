"""Which tags and log messages an explanation is about, and the scene that they make in any window."""

from dataclasses import replace

import numpy as np
import polars as pl

from offnominal.alarms.describe import MOST_SUSPECTS
from offnominal.alarms.events import Event
from offnominal.explain.healthy import Healer, Normal
from offnominal.explain.lines import LineDial, Message
from offnominal.explain.replay import Replay, Target
from offnominal.explain.scene import Scene, TagDial
from offnominal.result import Result

_MOST_SCREENED = 100  # tags, each of which costs a replay
_NAMED_SHARE = 0.05
_MOST_MESSAGES = 4
_EXAMPLE_LINES = 5000


class Suspects:
    """The event's own suspects, then the tags that move the target most, like a filter's inputs or a rule's terms."""

    def __init__(self, result: Result, replay: Replay, event: Event | None) -> None:
        self._result, schema, target = result, result.schema, replay.target
        self._messages = self._logged(replay, event)
        self._normal = Normal(result.knowledge, self._by_blame(replay)[:_MOST_SCREENED])
        dials, calmed = self._line_dials(replay)
        healer = Healer(calmed, self._normal)
        off = [each for each, dial in zip(self._messages, dials) if dial.healthy != dial.observed]
        self._messages = off or self._messages[: 0 if schema.tags else 1]
        columns = [c for c in self._normal.columns if target.subject is not None or not schema.tags[c].context]
        effects = dict(zip(columns, healer.effects(columns)))
        columns = list(filter(effects.get, columns))
        first = self._normal.implicated(replay.block.values[replay.onset :], columns)[: MOST_SUSPECTS // 2]
        if event and target.fused:
            first += [schema.columns.get(each.tag, -1) for each in event.suspects if each.share >= _NAMED_SHARE]
        leading = sorted(effects, key=lambda column: (column not in first, -effects[column]))
        leading = [column for column in leading if effects[column] or column in first]
        self._columns = healer.by_relief(leading[: MOST_SUSPECTS - len(self._messages)])
        self.scene = self._scene(replay, self._columns)

    def scene_in(self, replay: Replay) -> Scene | None:
        """The same suspects in another window, unless one of them has no reading there."""
        order = [column for column in self._by_blame(replay) if column in self._columns]
        return self._scene(replay, order, quick=True) if len(order) == len(self._columns) else None

    def _scene(self, replay: Replay, order: list[int], quick: bool = False) -> Scene:
        line_dials, calmed = self._line_dials(replay)
        healed = Healer(calmed, self._normal, quick).heal(order)
        return Scene(
            replay, [*(TagDial.of(replay, self._normal, healed, column) for column in self._columns), *line_dials]
        )

    def _line_dials(self, replay: Replay) -> tuple[list[LineDial], Replay]:
        """A dial for each message, and the window with them all put right."""
        dials, block = [], replay.block
        for detector, message in self._messages:
            alone = replace(replay, target=Target.parse(self._result, "score", detector), block=block, others=())
            dials.append(LineDial.of(alone, message))
            block = dials[-1].turn(block, dials[-1].healthy)
        return dials, replace(replay, block=block)

    def _by_blame(self, replay: Replay) -> list[int]:
        """The tags that have readings in the window: the blamed, those that cannot be, and then the blameless."""
        blame, names = replay.blame(), self._result.schema.names
        present = np.flatnonzero(~np.isnan(replay.block.values).all(axis=0)).tolist()
        slight = max(blame.values()) / 100
        return sorted(present, key=lambda column: -blame.get(names[column], slight))

    def _logged(self, replay: Replay, event: Event | None) -> list[tuple[str, Message]]:
        """The most blamed log messages, each with its detector's name."""
        logs = [member for member in replay.target.ensemble.members if member.kind == "log"]
        if not logs or replay.block.lines is None:
            return []
        lines = pl.concat(block.lines for block in self._result.blocks() if block.lines is not None)
        lines = lines.gather_every(len(lines) // _EXAMPLE_LINES + 1)
        blamed = [(log, name) for name in replay.blame() for log in logs if name in log.detector.subjects]
        messages = []
        for log, name in blamed[:_MOST_MESSAGES]:
            message = Message(
                log.detector, log.detector.subjects.index(name), name.strip('"'), event.keys if event else ()
            )
            examples = lines["text"].filter(message.found_in(lines))
            messages.append((log.name, replace(message, example=examples[0]) if len(examples) else message))
        return messages
