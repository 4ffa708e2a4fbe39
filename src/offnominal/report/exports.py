"""The files that a detection leaves for other programs."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from offnominal.alarms.events import Event
from offnominal.data.clock import Clock
from offnominal.files import write_atomically
from offnominal.pipeline.findings import Findings
from offnominal.words import SECOND

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_LEAD = ("tag", "share", "observed", "expected", "low", "high", "unit")
_COLUMNS = ("start", "end", "seconds", "kind", "standing", "peak", "summary", *_LEAD, "tags", "keys", "notes")


def write_exports(findings: Findings, folder: Path) -> None:
    """Write events.json, events.csv and scores.parquet."""
    document = json.dumps(findings.as_json(), indent=1, ensure_ascii=False)
    write_atomically(folder / "events.json", document.encode(errors="replace") + b"\n")
    columns = ["id", *(["run"] if findings.clock.runs else []), *_COLUMNS]
    rows = (_row(event, findings.clock, findings.schema.step) for event in findings.events)
    write_atomically(folder / "events.csv", spreadsheet(columns, ([row.get(name) for name in columns] for row in rows)))
    scores = io.BytesIO()
    findings.scores.write_parquet(scores)
    write_atomically(folder / "scores.parquet", scores.getvalue())


def spreadsheet(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """CSV that a spreadsheet opens as UTF-8, and in which no text becomes a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_inert(cell) for cell in row] for row in [columns, *rows])
    return text.getvalue().encode("utf-8-sig", errors="replace")


def _inert(cell: Any) -> Any:
    if isinstance(cell, float):
        return f"{cell:.10g}"
    if not isinstance(cell, str):
        return cell
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
    parts = cell.replace("\r", " ").replace("\n", " ").replace("\t", " ").split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)


def _row(event: Event, clock: Clock, step: int) -> dict[str, Any]:
    fields = event.as_json(clock)
    row = fields | (fields["suspects"][0] if event.suspects else {})
    for name, moment in (("start", event.start), ("end", event.end)):
        row[name] = fields[f"{name}_seconds"] if clock.runs else moment and clock.text(moment)
    row["seconds"] = event.end and (clock.stamp(event.end) - clock.stamp(event.start) + step) / SECOND
    row["peak"] = round(event.peak, 3) if event.suspects else None
    row["tags"] = [suspect.tag for suspect in event.suspects] or event.tags
    return row | {name: "|".join(row[name]) for name in ("tags", "keys", "notes")}
