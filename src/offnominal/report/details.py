"""What is shown of each event: its suspects, their figures, and the lines behind it."""

from collections.abc import Sequence

import numpy as np

from offnominal.alarms.events import Event, Reading, Suspect
from offnominal.data.clock import Clock
from offnominal.data.schema import Schema
from offnominal.pipeline.findings import Findings, Window
from offnominal.report.figures import Panel, event_figure
from offnominal.report.page import Cell, Figure, Table
from offnominal.words import number

_MOST_PANELS, _MOST_DETECTORS = 4, 3
_LEAST_SHARE = 0.1  # of a suspect that gets a panel
_CONTEXT_ROWS = 40  # at least, before and after
_MOST_POINTS, _POINTS_IN_ALL = 1500, 170_000  # in one figure, and in the panels of all


def surroundings(event: Event, last: int, schema: Schema, clock: Clock) -> tuple[int, int]:
    """The period to show of an event, which is taken to reach `last` if it is open."""
    start, end = clock.stamp(event.start), clock.stamp(event.end) if event.end else last
    margin = max(_CONTEXT_ROWS * schema.step, (end - start) // 2)
    origins = [-(2**62), *(run.origin for run in clock.runs), 2**62]
    run = int(np.searchsorted(origins, start, "right"))
    return max(start - margin, origins[run - 1]), min(end + margin, origins[run] - 1)


def event_figures(findings: Findings, events: Sequence[Event]) -> dict[int, Figure]:
    """A figure for each of these alarms, by its id, all from one replay. The more there are, the thinner each is."""
    if not events or findings.scores.is_empty():
        return {}
    schema, clock = findings.schema, findings.clock
    stamps = findings.scores["time"].to_physical().to_numpy()
    periods = [surroundings(event, stamps[-1], schema, clock) for event in events]
    plans = [_plan(findings, event) for event in events]
    windows = [
        Window(suspect.tag, detector, clock.moment(first), clock.moment(last))
        for plan, (first, last) in zip(plans, periods)
        for suspect, detector in plan
    ]
    trends = iter(findings.trends(windows))
    points = min(_MOST_POINTS, _POINTS_IN_ALL // (len(windows) + len(events)))
    several = len(findings.knowledge.ensemble.members) > 1
    figures = {}
    for event, plan, (first, last) in zip(events, plans, periods):
        panels = []
        for (suspect, detector), trend in zip(plan, trends):
            if trend["observed"].is_finite().any():
                title = suspect.tag[:80] + f" ({suspect.unit})" * bool(suspect.unit) + f", by {detector}" * several
                column = schema.columns.get(suspect.tag)
                states = () if column is None else schema.tags[column].states
                panels.append(Panel(title, trend, states and (*states, "a new state")))
        begin, stop = np.searchsorted(stamps, [first, last + 1]).tolist()
        if begin < stop:
            figures[event.id] = event_figure(event, findings.scores[begin:stop], panels, points, schema, clock)
    return figures


def suspects_table(event: Event, with_detector: bool, most: int = 12) -> Table:
    columns = ["Suspect", "Share of the score", "Read, at its worst", "Expected", "Expected range", "Detector"]
    width = len(columns) - (not with_detector)
    return Table(columns[:width], [_suspect_row(suspect)[:width] for suspect in event.suspects[:most]])


def _plan(findings: Findings, event: Event) -> list[tuple[Suspect, str]]:
    """The panels: the leading suspect as each of its detectors saw it, then the others as their own did."""
    watchers = {member.name: member.detector.subjects for member in findings.knowledge.ensemble.members}
    plan = []
    for rank, suspect in enumerate(event.suspects):
        names = [name for name, subjects in watchers.items() if suspect.tag in subjects]
        names.sort(key=lambda name: name != suspect.detector)
        if not rank or suspect.share >= _LEAST_SHARE:
            plan += [(suspect, name) for name in names[: 1 if rank else _MOST_DETECTORS]]
    return plan[:_MOST_PANELS]


def _suspect_row(suspect: Suspect) -> list[Cell | str | None]:
    low, high, unit = suspect.low, suspect.high, f" {suspect.unit}" * bool(suspect.unit)
    spread = high - low if isinstance(low, float) and isinstance(high, float) else None

    def said(reading: Reading) -> Cell | str | None:
        return Cell(number(reading, spread or 0) + unit, reading) if isinstance(reading, float) else reading

    band = None
    if isinstance(low, float) and isinstance(high, float):
        band = Cell(f"{number(low, high - low)} to {number(high, high - low)}{unit}", low)
    share = Cell(f"{suspect.share:.0%}", round(suspect.share, 3), bar=suspect.share)
    return [suspect.tag, share, said(suspect.observed), said(suspect.expected), band, suspect.detector]
