from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offnominal.cli.options import AsJson, ConfigFile, Files, Group, Logs, OutFolder, keep_inputs, with_groups
from offnominal.cli.output import tell
from offnominal.errors import InputError
lazy import offnominal.evaluate as evaluating
lazy from offnominal.evaluate.pages import catches_table, figures_table
lazy from offnominal.model import load
lazy from offnominal.report.page import Table


def _option(flag: str, metavar: str | None, text: str) -> Any:
    return Option(flag, metavar=metavar, help=text, show_default=False)


Labels = Annotated[str | None, _option("--labels", "FILE_OR_COLUMN", "A column, or a file of rows, periods or keys.")]
LabelColumn = Annotated[
    str | None, _option("--label-column", "NAME", "The column of the labels' file that holds them.")
]
Abnormal = Annotated[list[str] | None, _option("--abnormal", "LABEL", "A label that means abnormal, such as -1.")]


@with_groups
def evaluate(
    model: Annotated[Path | None, Argument(metavar="MODEL", help="A model from `fit`.")] = None,
    files: Files = None,
    *,
    labels: Labels = None,
    label_column: LabelColumn = None,
    abnormal: Abnormal = None,
    compare: Annotated[list[Path] | None, _option("--compare", "MODEL", "Another model to set beside it.")] = None,
    of: Annotated[str | None, _option("--of", "residual:TAG", "Give the threshold table in this tag's units.")] = None,
    limits: Annotated[list[float] | None, _option("--limit", "X", "A limit for the threshold table.")] = None,
    scores: Annotated[
        list[Path] | None, _option("--scores", "FILE", "Any detector's scores, instead of a model.")
    ] = None,
    columns: Annotated[list[str] | None, _option("--score-column", "NAME", 'Their column, if not "score".')] = None,
    threshold: Annotated[list[float] | None, _option("--threshold", "X", "Their limit: one, or one for each.")] = None,
    lower_is_worse: Annotated[bool, _option("--lower-is-worse", None, "Scores under the threshold alarm.")] = False,
    vus_window: Annotated[int, Option(metavar="ROWS", help="The widest buffer of VUS-PR.")] = 100,
    min_max: Annotated[bool, _option("--min-max", None, "Scale the histogram as its authors do.")] = False,
    inject: Annotated[bool, _option("--inject", None, "With no labels: simulate faults in a healthy file.")] = False,
    tags: Annotated[list[str] | None, _option("--tag", "GLOB", "With --inject, only these tags.")] = None,
    fault_rows: Annotated[int, Option(metavar="ROWS", help="With --inject, how long each fault lasts.")] = 200,
    output: OutFolder = Path("out"),
    config: ConfigFile = None,
    logs: Logs = None,
    as_json: AsJson = False,
    reading: Group,
) -> None:
    """Measure a model, or any detector's scores, against labels or simulated faults.

    Options that take a file, column, label, limit or tag may be repeated.
    """
    if bool(model) == bool(scores):
        raise InputError("Give either MODEL FILE..., or --scores FILE.")
    if inject == bool(labels):
        raise InputError("Give either --labels FILE_OR_COLUMN or, for a healthy file with no labels, --inject.")
    if of and not of.startswith("residual:"):
        raise InputError(f'"{of}" has no threshold table. Write --of residual:TAG.')
    for misplaced, remedy in [
        (
            model and (columns or threshold or lower_is_worse),
            "--threshold, --score-column and --lower-is-worse need --scores",
        ),
        (scores and (inject or compare or of or logs), "--inject, --compare, --of and --log need a model"),
        (inject and (compare or of or limits), "--compare, --of and --limit need --labels"),
        (tags and not inject, "--tag needs --inject"),
    ]:
        if misplaced:
            raise InputError(f"{remedy}.")
    path = output / ("faults.html" if inject else "evaluation.html")
    keep_inputs([path], model, files, logs, scores, Path(labels) if labels else None)

    shared: dict[str, Any] = {"label_column": label_column, "abnormal": abnormal or (), "limits": limits or ()}
    shared |= {"vus_window": vus_window, "min_max": min_max, **reading}
    found: Any
    if model is None:
        found = evaluating.evaluate_files(
            scores or [], labels, threshold, columns=columns or (), lower_is_worse=lower_is_worse, **shared
        )
    elif inject:
        found = evaluating.smallest_faults(
            load(model, config), files, logs=logs, tags=tags or (), rows=fault_rows, **reading
        )
    else:
        paths = [model, *(compare or [])]
        distinct = len({each.name for each in paths}) == len(paths)
        models = {each.name if distinct else str(each): load(each, config) for each in paths}
        found = evaluating.evaluate(models, files, labels, logs=logs, residual=of and of.partition(":")[2], **shared)
    table = catches_table(found) if inject else figures_table(found)
    notes = [f"Note: {notice}" for notice in found.notices]
    tell([found.verdict, "", *_aligned(table), "", *notes, f"Page: {found.report(path)}"], found.as_json(), as_json)


def _aligned(table: Table) -> Iterator[str]:
    rows = [
        [getattr(cell, "text", "-" if cell is None else str(cell)) for cell in row]
        for row in [table.columns, *table.rows]
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for first, *others in rows:
        yield "   ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])])
