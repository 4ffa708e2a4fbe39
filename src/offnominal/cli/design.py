from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from offnominal.cli.options import AsJson
from offnominal.cli.output import tell
from offnominal.errors import InputError, nearest
from offnominal.words import count, listing
lazy from offnominal.config import Config
lazy from offnominal.detectors.surrogate import SurrogateSettings, functions
lazy from offnominal.detectors.surrogate.settings import FEWEST_RUNS, MOST_RUNS
lazy from offnominal.files import write_atomically

Chosen = Annotated[str | None, Option("--detector", metavar="NAME", help="Which, if there are several surrogates.")]


def design(
    config: Annotated[Path, Argument(metavar="TOML", help="A config with a `surrogate` detector.")],
    output: Annotated[Path, Option("--output", "-o", metavar="CSV", help="The table to write.")] = Path("design.csv"),
    runs: Annotated[
        int | None, Option(metavar="N", help="How many. The default is the config's `samples`, or 1000.")
    ] = None,
    detector: Chosen = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Another seed gives other runs.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Write a table of inputs for an outside simulator to run."""
    given = Config.read(config)
    name = one_surrogate(
        [name for name in given.choices.detectors if given.kind(name) == "surrogate"], detector, config
    )
    settings = given.settings(name)
    assert isinstance(settings, SurrogateSettings)
    if runs is not None and not FEWEST_RUNS <= runs <= MOST_RUNS:
        raise InputError(f"Ask for {FEWEST_RUNS} to {count(MOST_RUNS, 'run')}, not {runs:,}.")
    if output.exists():  # it may by now hold days of a simulator's results
        raise InputError(f"{output} already exists. Delete it, or name another file with -o.")
    if output.suffix.lower() != ".csv":
        raise InputError(f"The design is a CSV file, so name it {output.stem}.csv.")
    table = functions.design(settings.known | settings.uncertain, runs or settings.samples, seed)
    if formulas := [name for name in table.columns if name.lstrip().startswith(tuple("=+-@"))]:
        raise InputError(f'A spreadsheet would run the heading "{formulas[0]}" as a formula. Rename that input.')
    write_atomically(output, table.write_csv().encode())
    lines = [f"Wrote {output}: {count(len(table), 'run')} over {listing(table.columns, 9)}."]
    if not settings.known:
        lines.append(
            "It varies no known input. If the simulator has any, give their ranges: known = { SPEED = [30, 100] }."
        )
    lines.append("Run the simulator on each row, add a column for each output, and name that table under `runs`.")
    tell(lines, {"path": str(output), "runs": len(table), "inputs": table.columns}, as_json)


def one_surrogate(names: list[str], wanted: str | None, place: Path) -> str:
    if not names:
        raise InputError(f'{place} has no detector with kind = "surrogate".')
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise InputError(
        f"{place} has the surrogates {listing(names, 20)}. Name one with --detector.{nearest(wanted or '', names)}"
    )
