from pathlib import Path
from typing import Annotated

from typer import Option

from offnominal.cli.options import (
    AsJson,
    ConfigFile,
    Files,
    Group,
    Logs,
    ModelFile,
    OutFolder,
    keep_inputs,
    with_groups,
)
from offnominal.cli.output import tell
lazy from offnominal import explain as explaining
lazy from offnominal.explain.pages import explanation_lines
lazy from offnominal.model import load

_METHODS = "shap, lime, anchors, pdp, ice or rules. Repeatable; by default all."


@with_groups
def explain(
    model: ModelFile,
    files: Files = None,
    *,
    event: Annotated[int | None, Option(metavar="N", help="The event's number; by default the worst.")] = None,
    at: Annotated[str | None, Option(metavar="TIME", help="Explain this moment instead, in alarm or not.")] = None,
    methods: Annotated[list[str] | None, Option("--method", metavar="NAME", help=_METHODS)] = None,
    of: Annotated[str, Option(metavar="WHAT", help="score, or residual:TAG for one in plant units.")] = "score",
    detector: Annotated[str | None, Option(metavar="NAME", help="Explain this detector alone.")] = None,
    output: OutFolder = Path("out"),
    config: ConfigFile = None,
    logs: Logs = None,
    as_json: AsJson = False,
    reading: Group,
) -> None:
    """Say why an alarm was raised, by changing its suspects and replaying."""
    path = output / "explanation.html"
    keep_inputs([path], model, files, logs)
    found = explaining.explain(
        load(model, config), files, logs=logs, event=event, at=at, methods=methods or (), of=of, detector=detector,
        **reading,
    )  # fmt: skip
    tell([*explanation_lines(found), f"Page: {found.report(path)}"], found.as_json(), as_json)
