from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offnominal.cli.evaluate import Abnormal, LabelColumn, Labels
from offnominal.cli.options import AsJson, ConfigFile, Files, Group, Logs, keep_inputs, with_groups
from offnominal.cli.output import tell
from offnominal.errors import InputError
from offnominal.words import count
lazy from offnominal import tuning
lazy from offnominal.fusion import search as searching
lazy from offnominal.fusion.cases import Cases, Costs
lazy from offnominal.fusion.nodes import AT_LIMIT, FUNCTIONS
lazy from offnominal.fusion.search import Found
lazy from offnominal.fusion.tree import Tree, score_of
lazy from offnominal.model import load
lazy from offnominal.tuning import Tuning


@with_groups
def tune(
    model: Annotated[Path | None, Argument(metavar="MODEL", help="A model with several detectors.")] = None,
    files: Files = None,
    *,
    labels: Labels = None,
    label_column: LabelColumn = None,
    abnormal: Abnormal = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="TUNED", help="The model file to write.")] = None,
    table: Annotated[
        Path | None,
        Option(
            metavar="FILE", help='Instead of a model: a column of probabilities for each detector, and "anomalous".'
        ),
    ] = None,
    false_alarm_cost: Annotated[float, Option(metavar="X", help="The cost of a false alarm.")] = 10,
    miss_cost: Annotated[float, Option(metavar="X", help="The cost of a missed incident.")] = 50,
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Alarm above this probability. A model's root is calibrated; a table's is 0.2."),
    ] = None,
    search: Annotated[
        str | None, Option(metavar="HOW", help="enumerate, anneal or greedy. The default suits the size.")
    ] = None,
    nodes: Annotated[
        str | None,
        Option(metavar="LIST", help="Of max,min,mean,vote,negotiate. All for a model; max,mean,negotiate for a table."),
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="For anneal and greedy.")] = 0,
    transcript: Annotated[
        int | None, Option(min=1, metavar="ROW", help="With --table, also give each negotiation's offers on this row.")
    ] = None,
    config: ConfigFile = None,
    logs: Logs = None,
    as_json: AsJson = False,
    reading: Group,
) -> None:
    """Learn from labelled incidents how the detectors' verdicts are best combined."""
    costs, chosen = Costs(false_alarm_cost, miss_cost), [word.strip() for word in nodes.split(",")] if nodes else None
    if table and not (model or labels or output or logs or config):
        cases = tuning.read_cases(table, AT_LIMIT if threshold is None else threshold, costs)
        if transcript and transcript > len(cases.anomalous):
            raise InputError(f"--transcript: {table} has only {count(len(cases.anomalous), 'row')}.")
        found = searching.search(cases, search, chosen or searching.PAPER_NODES, seed)
        tell(*_table_result(cases, found, transcript), as_json)
    elif model and labels and output and not (table or transcript):
        keep_inputs([output], model, files, logs, config, Path(labels))
        given: dict[str, Any] = {"costs": costs, "threshold": threshold, "method": search, "seed": seed, **reading}
        given |= {"nodes": chosen or FUNCTIONS, "label_column": label_column, "abnormal": abnormal or ()}
        tuned = tuning.tune(load(model, config), files, labels, logs=logs, **given)
        tuned.model.save(output)
        tell([*_series_lines(tuned), f"Saved {output}"], tuned.as_json(), as_json)
    else:
        raise InputError(
            "Give either MODEL FILE... --labels FILE_OR_COLUMN -o TUNED, or --table FILE [--transcript ROW]."
        )


def _cost(cost: float, false_alarms: int, misses: int) -> str:
    return f"{cost:,.10g} ({count(false_alarms, 'false alarm')}, {misses:,} missed)"


def _table_result(cases: Cases, found: Found, row: int | None) -> tuple[list[str], dict[str, Any]]:
    (false_alarms, misses), plain = cases.mistakes(found.tree), cases.cost(Tree.plain(cases.names))
    document = found._asdict() | {
        "tree": str(found.tree),
        "false_alarms": false_alarms,
        "misses": misses,
        "max_cost": plain,
    }
    lines = [
        f"Tree: {found.tree}",
        f"Cost: {_cost(found.cost, false_alarms, misses)}, on the whole table. Plain max costs {plain:,.10g}.",
        f"Tried {count(found.trees_tried, 'tree')} ({found.search}).",
    ]
    if row:
        transcripts = found.tree.transcripts(score_of(cases.probabilities[row - 1, 0]))
        document["transcripts"] = [{"children": children, "offers": rounds} for children, rounds in transcripts]
        lines += [] if transcripts else ["This tree has no negotiation. Ask for one with --nodes negotiate."]
        for children, rounds in transcripts:
            lines += ["", f"Offers on row {row}, by {'; '.join(children)}:"]
            lines += [
                f"{turn:5}  " + "  ".join(f"{offer:.6f}" for offer in offers) for turn, offers in enumerate(rounds)
            ]
    return lines, document


def _series_lines(tuned: Tuning) -> Iterator[str]:
    yield from (f"Note: {notice}" for notice in tuned.notices)
    yield f"Tried {count(tuned.trees_tried, 'tree')} on {count(tuned.incidents, 'incident')}. The best: {tuned.learned}"
    yield "Cost on held-out incidents and the normal time around them:"
    yield f"  learned trees  {_cost(*tuned.held_out)}"
    yield f"  plain max      {_cost(*tuned.plain)}"
    yield (
        "The tree wins, and the model now has it."
        if tuned.wins
        else "The tree does not win, so the model has plain max."
    )
