"""Healthy days, then attacks that the paper's limit rules do not see."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from offnominal.errors import InputError
from offnominal.plants.grid.attacks import KINDS, SPACING, campaign
from offnominal.plants.grid.rules import fused_config
from offnominal.plants.grid.simulation import CYCLES_A_DAY, Grid
from offnominal.plants.scenario import Scenario
lazy from offnominal.model import Model
lazy from offnominal.result import Result

_DETECTORS = {
    "limits": "The paper's two limit rules",
    "physics": "The laws of the grid",
    "forecast": "The load forecast",
    "network": "The PC-VAE-LSTM",
}
_LARGEST_SIZE = 10


def scenario(
    seed: int,
    grid: Grid | None = None,
    days: float = 2,
    kinds: Sequence[str] = KINDS,
    sizes: Sequence[float] = (1, 0.25),
) -> Scenario:
    """So many days to train on, then each kind of attack at each size."""
    if not all(0 < size <= _LARGEST_SIZE for size in sizes):
        raise InputError(f"An attack's size must be above 0 and at most {_LARGEST_SIZE}. The standard attack is 1.")
    grid, cycles = grid or Grid(), SPACING * len(kinds) * len(sizes)
    attacks = campaign(cycles, kinds, sizes)
    test = grid.run(cycles, seed, attacks, day=days)
    faults = grid.faults(test, attacks)

    def compare(folder: Path, model: Model, result: Result) -> list[str]:
        scores = result.detector_scores()
        during = [scores.filter(pl.col("time").is_between(*span)) for span in faults.select("start", "end").rows()]
        caught = {name: sum((attack[name] > 1).any() for attack in during) for name in _DETECTORS}
        return ["", *(f"{words} caught {caught[name]} of {len(during)}." for name, words in _DETECTORS.items())]

    return Scenario(
        grid.run(round(days * CYCLES_A_DAY), seed), test, faults, fused_config(grid.network, seed), None, compare
    )
