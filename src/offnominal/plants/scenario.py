"""What a simulated plant hands to `offnominal demo`. Each plant's module has `scenario(seed) -> Scenario`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from offnominal.model import Model, Result


@dataclass(frozen=True)
class Scenario:
    train: pl.DataFrame
    test: pl.DataFrame
    faults: pl.DataFrame  # start, end (both included), tags (joined by "|"), what (a few words)
    config: str  # the text of plant.toml
    logs: tuple[str, str] | None = None  # the texts of train.log and test.log
    # Run after detection, to write more into the demo's folder. It returns sentences for the user.
    epilogue: Callable[[Path, "Model", "Result"], list[str]] | None = None
