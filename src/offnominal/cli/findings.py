"""How `detect`, `check` and `demo` end: write the files, say what was found, and set the exit status."""

from collections.abc import Iterator
from pathlib import Path

import typer

from offnominal.cli.options import keep_inputs
from offnominal.cli.output import tell
from offnominal.words import count, duration
lazy from offnominal.result import Result

_MOST_LINES = 25
_WRITTEN = ("report.html", "events.json", "events.csv", "scores.parquet")


def check_folder(folder: Path, *inputs: list[Path] | Path | None) -> None:
    keep_inputs([folder / name for name in _WRITTEN], *inputs)


def conclude(result: Result, folder: Path, as_json: bool, fail_on_alarm: bool) -> None:
    report = result.write(folder)
    tell([*finding_lines(result), f"Report: {report}"], result.as_json(), as_json)
    if fail_on_alarm and result.alarms:
        raise typer.Exit(1)


def finding_lines(result: Result) -> Iterator[str]:
    yield result.verdict
    clock = result.clock
    shown = sorted(result.events, key=lambda event: -event.peak)[:_MOST_LINES]
    for event in sorted(shown, key=lambda event: event.id):
        lasted = clock.stamp(event.end) - clock.stamp(event.start) + result.schema.step if event.end else None
        length = duration(lasted) if lasted else "open"
        yield f"{event.id:4}  {clock.text(event.start)}  {length:>12}  {event.kind:7}  {event.summary}"
    if len(result.events) > len(shown):
        yield f"      and {count(len(result.events) - len(shown), 'weaker event')}, in the report"
    for run in result.run_verdicts():
        yield f"{run['run']}: {count(run['alarms'], 'alarm') if run['alarms'] else run['verdict']}"
    yield from result.notices
