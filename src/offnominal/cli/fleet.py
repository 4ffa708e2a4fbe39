from typing import Annotated

import typer
from typer import Argument, Option

from offnominal.cli.options import AsJson, ConfigFile, FailOnAlarm, Group, with_groups
from offnominal.cli.output import tell
lazy from offnominal.fleet import run_fleet
lazy from offnominal.fleet.ranking import failures, in_alarm

_MOST_LINES = 10


@with_groups
def fleet(
    source: Annotated[
        str,
        Argument(metavar="DIR", help="A folder or URL with a folder for each asset, or a table with an asset column."),
    ],
    *,
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder or URL to write into.")] = "out",
    config: ConfigFile = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A Dask scheduler. The default is a local cluster.")
    ] = None,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="For the local cluster. The default is one a core.")
    ] = None,
    asset_column: Annotated[
        str | None, Option(metavar="NAME", help='The column that names the asset, if not "asset".')
    ] = None,
    as_json: AsJson = False,
    fail_on_alarm: FailOnAlarm = False,
    learning: Group,
    reading: Group,
) -> None:
    """Fit and score many assets, and rank them by need of attention."""
    found = run_fleet(
        source,
        output,
        config,
        scheduler=scheduler,
        workers=workers,
        asset_column=asset_column,
        **learning,
        **reading,
    )
    assets = found["assets"]
    lines = [found["verdict"]]
    lines += [
        f"  {asset['asset']}: {asset['runs'][0]['summary']}" for asset in assets[: min(in_alarm(assets), _MOST_LINES)]
    ]
    lines += [f"  {name} was not judged. {reason}" for name, reason in failures(assets)[:_MOST_LINES]]
    lines += [f"{found['unchanged']} had not changed since the last run."] * bool(found["unchanged"])
    tell([*lines, f"Index: {output.rstrip('/')}/index.html"], found, as_json)
    if fail_on_alarm and in_alarm(assets):
        raise typer.Exit(1)
