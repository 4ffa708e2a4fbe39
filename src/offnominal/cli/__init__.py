"""The `offnominal` command. Each subcommand is the function of the same name in the module of that name."""

import atexit
import gc
import importlib
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from offnominal.cli.output import progress_bar, warn
from offnominal.errors import InputError

COMMANDS = (
    "demo",
    "check",
    "fit",
    "detect",
    "inspect",
    "explain",
    "evaluate",
    "tune",
    "design",
    "bands",
    "grid",
    "refit",
    "watch",
    "fleet",
)
REFUSED = 2


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"offnominal {version('offnominal')}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Learn how a plant behaves when healthy, say when it stops doing so, and say why.

    Start with `offnominal demo`, or with `offnominal check FILE --normal FROM..TO` on an export of your own.
    """


def application() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})(_root)
    for name in COMMANDS:
        command = getattr(importlib.import_module(f"offnominal.cli.{name}"), name)
        app.command(short_help=command.__doc__.splitlines()[0])(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(50_000)  # imports and compiling make millions of lasting objects, and spend a tenth on sweeps
    atexit.register(gc.freeze)  # or the last sweep takes over a second, once scikit-learn is loaded
    try:
        with progress_bar():
            application()(arguments, prog_name="offnominal")
    except InputError as error:
        warn(f"offnominal: {error}")
        sys.exit(REFUSED)
