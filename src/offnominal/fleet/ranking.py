"""Assets by need of attention, as data and as the fleet's index page."""

from typing import Any
from urllib.parse import quote

from offnominal.fleet.job import Outcome
from offnominal.report.page import Cell, Section, Table, Tone, page
from offnominal.words import count

_QUIET = {"open": 0, "share_in_alarm": 0.0, "peak": 0.0, "data_events": 0}


def _urgency(run: dict[str, Any]) -> tuple[float, ...]:
    """An alarm that still stands comes first, then the share of time in alarm, the peak, and trouble with the data."""
    run = _QUIET | run
    return run["open"] > 0, run["share_in_alarm"], run["peak"], run["data_events"]


def rank(outcomes: list[Outcome]) -> list[dict[str, Any]]:
    """Each asset with its runs, both worst first."""
    assets = []
    for outcome in sorted(outcomes, key=lambda outcome: outcome["asset"]):
        runs = [{"run": name} | run for name, run in sorted(outcome["runs"].items())]
        runs = [
            {field: run[field] for field in run if field != "key"} for run in sorted(runs, key=_urgency, reverse=True)
        ]
        assets.append({"asset": outcome["asset"], "error": outcome["error"], "runs": runs})
    return sorted(assets, key=lambda asset: _urgency(asset["runs"][0] if asset["runs"] else {}), reverse=True)


def failures(assets: list[dict[str, Any]]) -> list[tuple[str, str]]:
    found = [(asset["asset"], asset["error"]) for asset in assets if asset["error"]]
    found += [
        (asset["asset"], "It has no run to score.") for asset in assets if not asset["error"] and not asset["runs"]
    ]
    return found + [
        (f"{asset['asset']}/{run['run']}", run["error"]) for asset in assets for run in asset["runs"] if run["error"]
    ]


def in_alarm(assets: list[dict[str, Any]], field: str = "alarms") -> int:
    return sum(any(run.get(field) for run in asset["runs"]) for asset in assets)


def verdict(assets: list[dict[str, Any]]) -> str:
    alarming, failed = in_alarm(assets), len(failures(assets))
    words = f"{alarming or 'None'} of {count(len(assets), 'asset')} raised an alarm."
    words += f" Look at {assets[0]['asset']} first: {assets[0]['runs'][0]['summary'].rstrip('.')}." if alarming else ""
    return words + (f" {failed} could not be judged." if failed else "")


def index_page(name: str, assets: list[dict[str, Any]]) -> str:
    rows = [
        [
            place,
            Cell(asset["asset"], link=f"{quote(asset['asset'])}/{quote(run['run'])}/report.html"),
            run["run"],
            Cell("still open", tone="alarm") if run["open"] else Cell("cleared" if run["alarms"] else "quiet"),
            run["alarms"],
            Cell(f"{run['share_in_alarm']:.1%}", order=run["share_in_alarm"], bar=run["share_in_alarm"]),
            run["peak"] or None,
            run["data_events"],
            run["summary"],
        ]
        for place, asset in enumerate(assets, 1)
        for run in asset["runs"]
        if not run["error"]
    ]
    columns = ["Rank", "Asset", "Run", "State", "Alarms", "Time in alarm", "Peak score", "Data events", "Finding"]
    sections = [Section("Assets", [Table(columns, rows)], note="Open alarms first, then by time in alarm")]
    if failed := failures(assets):
        sections.insert(
            0, Section("Not judged", [Table(["Asset", "Why"], failed)], tone="warning", folded=len(failed) > 5)
        )
    facts = {
        "Assets": len(assets),
        "With an alarm": in_alarm(assets),
        "Still open": in_alarm(assets, "open"),
        "Not judged": len(failed),
    }
    tone: Tone = "alarm" if in_alarm(assets) else "warning" if failed else "good"
    return page(
        f"Fleet {name}",
        verdict(assets),
        sections,
        tone=tone,
        facts=[(label, f"{amount:,}") for label, amount in facts.items()],
    )
