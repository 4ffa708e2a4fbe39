"""What an evaluation against labels returns."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from offnominal.evaluate.entries import Entry
from offnominal.evaluate.histogram import BIN_EDGES, histogram
from offnominal.evaluate.ranges import VUS_WINDOW
from offnominal.evaluate.thresholds import WARNING, ThresholdTable
from offnominal.files import write_atomically
from offnominal.words import count, duration
lazy from offnominal.evaluate.pages import evaluation_page


class Evaluation:
    """`figures` are the first detector's. `detectors`, `baselines` and `histograms` go by name."""

    def __init__(
        self, entries: Sequence[Entry], baselines: Sequence[Entry], tables: Sequence[ThresholdTable],
        starts: Sequence[str], notices: Sequence[str], vus_window: int = VUS_WINDOW, min_max: bool = False,
    ) -> None:  # fmt: skip
        self.first, self.tables, self.vus_window = entries[0], tables, vus_window
        self.detectors = {entry.name: entry.figures(vus_window) for entry in entries}
        self.baselines = {entry.name: entry.figures(vus_window) for entry in [self.first.always_in_alarm(), *baselines]}
        self.figures = self.detectors[self.first.name]
        self.histograms = {entry.name: histogram(entry.truth, entry.alarm, entry.margin, min_max) for entry in entries}
        self.events: list[dict[str, Any]] = [
            {"start": start, "delay_rows": None if np.isnan(delay) else int(delay)}
            for start, delay in zip(starts, self.first.delays(self.first.alarm))
        ]
        self.notices = list(dict.fromkeys(notices)) + [
            f"{name} has no score for {count(figures['unjudged'], 'row')}. They rank lowest, and are in no bar."
            for name, figures in self.detectors.items()
            if figures["unjudged"]
        ]

    @property
    def verdict(self) -> str:
        name, figures = self.first.name, self.figures
        if self.first.by_key:
            caught = f"{figures['tp']:,} of {count(figures['tp'] + figures['fn'], 'abnormal key')}"
            return f"{name} caught {caught}, and alarmed on {count(figures['fp'], 'normal key')}."
        normal = self.span(figures["fp"] + figures["tn"])
        false = f"{count(figures['false_events'], 'false event')} in {normal} of normal running"
        if not figures["events"]:
            return f"The labels mark nothing as abnormal here, and {name} raised {false}."
        return f"{name} caught {figures['caught']:,} of {count(figures['events'], 'event')}, with {false}."

    def span(self, rows: float) -> str:
        """A number of rows, as time if the step is known."""
        return duration(rows * self.first.step) if self.first.step and rows else count(rows, "row")

    def as_json(self) -> dict[str, Any]:
        histograms = {
            name: {"edges": BIN_EDGES.round(9).tolist(), "reach": list(drawn.reach)}
            | {
                verdict: {"rows": group.rows, "shares": group.shares.tolist()}
                for verdict, group in drawn.groups.items()
            }
            for name, drawn in self.histograms.items()
        }
        return {
            "verdict": self.verdict,
            **self.figures,
            "vus_window": self.vus_window,
            "detectors": self.detectors,
            "baselines": self.baselines,
            "labelled_events": self.events,
            "histograms": histograms,
            "thresholds": [asdict(table) | {"warning": WARNING} for table in self.tables],
            "notices": self.notices,
        }

    def report(self, path: str | Path) -> Path:
        """Write the page, one HTML file that opens offline."""
        write_atomically(path, evaluation_page(self).encode())
        return Path(path)

    def __repr__(self) -> str:
        return f"<Evaluation: {self.verdict}>"
