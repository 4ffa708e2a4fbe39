from pathlib import Path
from typing import Annotated

from typer import Option

from offnominal.cli.options import AsJson, Group, OutFolder, keep_inputs, with_groups
from offnominal.cli.output import tell
from offnominal.errors import InputError
lazy from offnominal.data.table import ReadOptions
lazy from offnominal.plants.grid import Grid, attacks, demand, network, scenario

_WRITTEN = ("train.parquet", "test.parquet", "test.events.csv", "plant.toml")


@with_groups
def grid(
    *,
    output: OutFolder = Path("grid"),
    buses: Annotated[Path | None, Option(metavar="FILE", help="A table of bus, area, load_mw, gen_mw.")] = None,
    branches: Annotated[Path | None, Option(metavar="FILE", help="A table of from_bus, to_bus, x_pu.")] = None,
    opened: Annotated[list[str] | None, Option("--open", metavar="A-B", help="Leave out a branch. Repeatable.")] = None,
    load: Annotated[list[Path] | None, Option(metavar="FILE", help="Recorded load to follow. Repeatable.")] = None,
    days: Annotated[float, Option(min=0.1, max=31, metavar="N", help="Healthy days to train on.")] = 2,
    attack: Annotated[list[str] | None, Option(metavar="KIND", help="The default is all kinds. Repeatable.")] = None,
    size: Annotated[list[float] | None, Option(metavar="X", help="The standard attack is 1. Repeatable.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Changes the noise, the load steps and the trips.")] = 0,
    as_json: AsJson = False,
    reading: Group,
) -> None:
    """Simulate a three-area power grid, healthy and under attack."""
    if bool(buses) != bool(branches) or (opened and not buses):
        raise InputError("A network needs both --buses and --branches. Give neither for the lumped model.")
    written = [output / name for name in _WRITTEN]
    keep_inputs(written, buses, branches, load)
    plant = Grid(
        network.read_network(buses, branches, opened or ()) if buses and branches else network.lumped(),
        demand.read_profile(load, ReadOptions(**reading)) if load else demand.daily_profile(),
    )
    scenario(seed, plant, days, attack or attacks.KINDS, size or [1]).write(output)
    tell([f"Wrote {path}" for path in written], {"files": written}, as_json)
