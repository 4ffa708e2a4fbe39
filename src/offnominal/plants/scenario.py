"""What a simulated plant hands to `offnominal demo`. Each plant's module has `scenario(seed) -> Scenario`."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from offnominal.files import write_atomically
from offnominal.words import duration
lazy from offnominal.model import Model
lazy from offnominal.result import Result


@dataclass(frozen=True)
class Scenario:
    train: pl.DataFrame
    test: pl.DataFrame
    faults: pl.DataFrame  # start, end (both included), tags (joined by "|"), what (a few words)
    config: str  # the text of plant.toml
    logs: tuple[str, str] | None = None  # the texts of train.log and test.log
    # Run after detection, to write more into the demo's folder. It returns sentences for the user.
    epilogue: Callable[[Path, Model, Result], list[str]] | None = None

    def write(self, folder: Path) -> None:
        for name, frame in (("train.parquet", self.train), ("test.parquet", self.test)):
            content = io.BytesIO()
            frame.write_parquet(content)
            write_atomically(folder / name, content.getvalue())
        labels = self.faults.select("start", "end", "tags").write_csv(datetime_format="%Y-%m-%dT%H:%M:%S")
        texts = {"test.events.csv": labels, "plant.toml": self.config}
        for name, text in (texts | dict(zip(("train.log", "test.log"), self.logs or ()))).items():
            write_atomically(folder / name, text.encode())

    def outcome(self, result: Result) -> Iterator[str]:
        """A line for each fault: whether it was caught, and how soon."""
        alarms = result.scores.filter("alarm")["time"]
        for start, end, what in self.faults.select("start", "end", "what").iter_rows():
            inside = alarms.filter(alarms.is_between(start, end))
            delay = result.clock.stamp(inside[0]) - result.clock.stamp(start) if len(inside) else None
            verdict = "missed" if delay is None else f"caught after {duration(delay)}" if delay else "caught at once"
            yield f"  {result.clock.text(start)}  {what}: {verdict}"
