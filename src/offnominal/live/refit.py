"""A candidate model from the operator's feedback, and what it would have done. It replaces nothing by itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offnominal.alarms.events import Event
from offnominal.config import Config
from offnominal.data.clock import Clock
from offnominal.data.periods import Periods, parse_moment, period_text
from offnominal.data.table import Table
from offnominal.errors import InputError
from offnominal.files import write_atomically
from offnominal.live.baseline import rebaseline
from offnominal.live.history import History
from offnominal.live.lifecycle import Alarms, event_of
from offnominal.live.readings import as_table, merged
from offnominal.live.store import Store
from offnominal.model import Model
from offnominal.pipeline.learning import learn
from offnominal.pipeline.sources import table_of
from offnominal.result import Result
from offnominal.words import count

_CONTEXT_ROWS = 48  # on each side of a normal period: detectors look back, so a few rows alone teach them nothing
_BRIEF = 0.2  # of a past alarm's rows; less may be only its edge


class Verdict(NamedTuple):
    event: Event
    mark: str | None  # "fault", "normal", or None if no one has said


@dataclass(frozen=True)
class Past:
    """What has happened since training."""

    table: Table
    alarms: list[Verdict] | None  # None where no monitor kept any

    @classmethod
    def of(cls, model: Model, store: Store | None, files: Sequence[Path], reading: dict[str, Any]) -> Past:
        schema = model.knowledge.layout
        alarms = [Verdict(event_of(one), one["mark"]) for one in Alarms(store, schema).select()] if store else None
        if store and not files:
            return cls(as_table("the stored history", History(store).rows, schema), alarms)
        table = model.monitor().read(list(files), **reading)
        if store:
            rows = merged([*History(store).rows(), *map(_stamped, table.chunks())])
            table = as_table(f"the stored history and {table.name}", lambda: [rows], schema)
        return cls(table, alarms)

    def marked(self, mark: str | None, clock: Clock) -> list[tuple[int, int]]:
        return [_period(event, clock) for event, said in self.alarms or () if said == mark and event.suspects]

    def rows(self, periods: Periods) -> pl.DataFrame:
        chunks = map(_stamped, self.table.chunks())
        return merged([chunk.filter(periods.holds(chunk["time"].to_numpy())) for chunk in chunks])


class Candidate(NamedTuple):
    model: Model
    training: pl.DataFrame
    changes: list[str]

    def save(self, path: Path) -> None:
        """With its training data, from which the next refit starts."""
        content = BytesIO()
        self.training.write_parquet(content)
        write_atomically(self.model.knowledge.provenance.paths[0], content.getvalue())
        self.model.save(path)


def build(
    model: Model, past: Past, keep_at: Path, *, train: Sequence[Path] = (), logs: Sequence[Path] = (),
    config: Config | None = None, since: str | None = None, tags: Sequence[str] = (),
) -> Candidate:  # fmt: skip
    """Fit again as before, with the periods marked normal added and, from `since`, a new baseline for `tags`."""
    knowledge, schema = model.knowledge, model.knowledge.layout
    clock = Clock(schema.zone)
    if schema.elapsed:
        raise InputError("This model was fitted on runs in elapsed seconds. Use `fit`, with the normal runs added.")
    paths = list(train) or [Path(path) for path in knowledge.provenance.paths]
    if lost := [str(path) for path in paths if not path.exists()] or ([] if paths else ["a frame"]):
        raise InputError(
            f"The model was trained on {lost[0]}, which is not there. Name the training files with --train."
        )
    config = (
        replace(config, choices=knowledge.choices.but(detectors=config.choices.detectors))
        if config
        else Config(knowledge.choices, folder=None)
    )
    original = table_of(paths, list(logs), config, {}, knowledge.options)
    training, changes = _stamped(original.frame()), list[str]()
    faulty = Periods.of(past.marked("fault", clock))

    if since is not None:
        begins = parse_moment(since, clock, knowledge.options)
        recent = past.rows(~(~Periods.of([(begins, 2**62)]) | faulty))
        if recent.is_empty():
            raise InputError(f"{past.table.name} has no rows since {since}, outside of confirmed faults.")
        if knowledge.choices.running:
            judged = model.detect(as_table("", lambda: [recent], schema)).scores
            row = np.searchsorted(judged["time"].to_physical(), recent["time"]).clip(max=judged.height - 1)
            recent = recent.filter(~judged["stopped"].gather(row))
        chosen = [schema.names[column] for column in schema.select(tags)]
        learned = knowledge.trained.holds(training["time"].to_numpy())
        training, changes = rebaseline(training, learned if learned.any() else ~learned, recent, chosen, schema)

    normal, margin = past.marked("normal", clock), _CONTEXT_ROWS * schema.step
    around = Periods.of((first - margin, last + margin) for first, last in normal)
    wanted = ~(~around | Periods.of(past.marked(None, clock))) | Periods.of(normal)
    added = past.rows(~(~wanted | faulty))
    if added.height:
        alarms = count(len(normal), "alarm")
        changes.append(f"Added {count(added.height, 'row')}: {alarms} marked as normal, and the quiet rows beside.")
        training, end = merged([added, training]), added["time"][-1]
        if config.choices.normal:
            config = config.overridden(
                normal=[
                    period_text(first - margin, min(last + margin, end), clock)
                    for first, last in normal
                    if first <= end
                ]
            )
    elif since is None:
        raise InputError(
            "There is nothing to learn: no stored rows are marked as normal. "
            "Mark an alarm on the dashboard, or give --since and --tags."
        )
    timed = as_table(keep_at.name, lambda: [training], schema)
    units = {tag.name: tag.unit for tag in schema.tags if tag.unit}
    table = replace(timed, options=knowledge.options, units=units, lines=original.lines)
    kept = timed.frame()
    if schema.zone:
        kept = kept.with_columns(pl.col("time").dt.convert_time_zone(schema.zone))
    return Candidate(Model(learn(table, config, (str(keep_at),))), kept, changes)


def compare(model: Model, result: Result, past: Past) -> list[dict[str, Any]]:
    """For each past alarm whether the candidate, whose result this is, raises it too; then those that it adds."""
    clock, stamps = result.clock, result.scores["time"].to_physical().to_numpy()
    alarmed = np.r_[0, result.scores["alarm"].cum_sum().to_numpy()]
    before = past.alarms
    if before is None:
        before = [Verdict(event, None) for event in model.detect(past.table).events]
    before = [verdict for verdict in before if verdict.event.suspects]
    rows = []
    for event, mark in before:
        first, stop = np.searchsorted(stamps, np.add(_period(event, clock), [0, 1]))
        share = (alarmed[stop] - alarmed[first]) / max(stop - first, 1)
        outcome = "raised" if share >= _BRIEF else "briefly" if share else "quiet" if first < stop else "not stored"
        rows.append((event, mark, outcome))
    known = Periods.of(_period(event, clock) for event, _ in before).edges
    for event in result.alarms:
        first, last = np.searchsorted(known, _period(event, clock), "right")
        if first == last and first % 2 == 0:
            rows.append((event, None, "new"))
    rows.sort(key=lambda row: row[0].start)
    return [
        {"id": None if outcome == "new" else event.id, "start": clock.text(event.start), "summary": event.summary}
        | {"mark": mark, "candidate": outcome}
        for event, mark, outcome in rows
    ]


def _period(event: Event, clock: Clock) -> tuple[int, int]:
    return clock.stamp(event.start), clock.stamp(event.end) if event.end else 2**62


def _stamped(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(frame["time"].to_physical())
