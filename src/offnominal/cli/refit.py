from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offnominal.cli.options import AsJson, ConfigFile, Group, Logs, ModelFile, keep_inputs, with_groups
from offnominal.cli.output import tell
from offnominal.errors import InputError
from offnominal.words import count
lazy from offnominal.config import Config
lazy from offnominal.live.refit import Past, build, compare
lazy from offnominal.live.store import Store
lazy from offnominal.model import load

_MOST_LINES = 40
_MISSED = ("quiet", "briefly")
_ROW = "{:>5}  {:19}  {:6}  {:10}  {}"


@with_groups
def refit(
    model: ModelFile,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Exports since training, if no monitor has stored them.")
    ] = None,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="MODEL", help="The candidate. The default is NAME.candidate.model."),
    ] = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="The state folder of `watch`, which may be running.")
    ] = None,
    since: Annotated[str | None, Option(metavar="DATE", help="With --tags, when their new normal began.")] = None,
    tags: Annotated[list[str] | None, Option(metavar="GLOB", help="Tags that get a new baseline. Repeatable.")] = None,
    train: Annotated[
        list[Path] | None, Option(metavar="FILE", help="The training files, if they have moved. Repeatable.")
    ] = None,
    logs: Logs = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    reading: Group,
) -> None:
    """Build a candidate model from the operator's feedback, and show what it would have done."""
    if (since is None) != (not tags):
        raise InputError("--since and --tags go together: they say from when, and which tags, get a new baseline.")
    if not (state or files):
        raise InputError("Give what has happened since training: the --state folder of `watch`, or files.")
    output = output or model.with_suffix(".candidate.model")
    # Never the name of an earlier refit's data, from which the model in use may have been trained.
    data = output.resolve().with_name(f"{output.stem}.{datetime.now():%Y%m%d-%H%M%S%f}.parquet")
    current = load(model, config)
    keep_inputs([output], model, files, train, config, [Path(path) for path in current.knowledge.provenance.paths])
    with ExitStack() as exits:
        store = exits.enter_context(closing(Store(state, write=False))) if state else None
        past = Past.of(current, store, files or (), reading)
        given = Config.read(config) if config else None
        candidate = build(
            current, past, data, train=train or (), logs=logs or (), config=given, since=since, tags=tags or ()
        )
        result = candidate.model.detect(past.table)
        alarms = compare(current, result, past)
    candidate.save(output)
    missed = [alarm["id"] for alarm in alarms if alarm["mark"] == "fault" and alarm["candidate"] in _MISSED]
    lines = [*candidate.changes, "", f"The candidate on {past.table.name}: {result.verdict}", *_comparison(alarms)]
    lines += ["", f"Saved {output}, and its training data as {data.name}. {model} is unchanged."]
    lines += [f"To adopt it, move it over {model}: a running monitor swaps by itself."]
    document = {"model": str(output), "changes": candidate.changes, "alarms": alarms, "missed_faults": missed}
    tell(lines, document | result.as_json(), as_json)


def _comparison(alarms: list[dict[str, Any]]) -> Iterator[str]:
    telling = sorted(alarms, key=lambda alarm: (alarm["mark"] is None, alarm["candidate"] == "raised"))[:_MOST_LINES]
    if alarms:
        yield _ROW.format("Alarm", "Start", "Marked", "Candidate", "Summary")
    for alarm in sorted(telling, key=lambda alarm: alarm["start"]):
        yield _ROW.format(alarm["id"] or "", alarm["start"], alarm["mark"] or "", alarm["candidate"], alarm["summary"])
    if len(alarms) > len(telling):
        yield f"       and {len(alarms) - len(telling):,} more, which --json lists"
    faults, normal = ([one["candidate"] for one in alarms if one["mark"] == mark] for mark in ("fault", "normal"))
    if missed := sum(outcome in _MISSED for outcome in faults):
        yield f"It MISSES all or most of {missed} of {count(len(faults), 'confirmed fault')}."
    elif faults:
        yield f"It catches {faults.count('raised')} of {count(len(faults), 'confirmed fault')}."
    if normal:
        still = normal.count("raised") + normal.count("briefly")
        yield f"It still alarms in {still} of {count(len(normal), 'period')} marked as normal."
