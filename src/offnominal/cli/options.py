"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from offnominal.errors import InputError

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model from `fit`.")]
Files = Annotated[list[Path] | None, Argument(metavar="FILE", help="Exports: files, folders or archives.")]
Logs = Annotated[list[Path] | None, Option("--log", metavar="FILE", help="A text log on the same clock. Repeatable.")]
ConfigFile = Annotated[Path | None, Option("--config", metavar="TOML", help="A config with detectors and options.")]
OutFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write into.")]
OutModel = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
FailOnAlarm = Annotated[bool, Option("--fail-on-alarm", help="Exit with status 1 if there is an alarm.")]
Group = dict[str, Any]  # the options of a group that the user gave, by name

# For each option: its type, its placeholder and its help.
GROUPS: dict[str, dict[str, tuple[Any, str, str]]] = {
    "learning": {
        "ignore": (list[str], "GLOB", "Leave out the tags that match. Repeatable."),
        "normal": (list[str], "FROM..TO", "Learn only from this period of healthy running. Repeatable."),
        "exclude": (list[str], "FROM..TO", "Leave this period out of training. Repeatable."),
        "context": (list[str], "TAG", "A tag that explains others and is never a suspect. Repeatable."),
        "false_alarms": (str, "RATE", "Set the limit for this budget, such as 1/week."),
        "running": (str, "CONDITION", 'Learn and judge only while this holds, such as "S_PU4 == 1".'),
        "settle": (str, "DURATION", "With --running, also wait this long after each start, such as 10min."),
        "step": (str, "DURATION", "The time between rows, such as 10s. By default it is found in the data."),
    },
    "reading": {
        "timezone": (str, "ZONE", "The zone of times that name none, such as Europe/Berlin."),
        "time_format": (str, "FORMAT", 'How times are spelled, such as "%d/%m/%Y %H:%M".'),
        "time_column": (str, "NAME", "The column that holds the times."),
        "tag_column": (str, "NAME", "In a long file, the column that names the tag."),
        "value_column": (str, "NAME", "In a long file, the column that holds the reading."),
        "sheet": (str, "NAME", "The sheet of a workbook."),
    },
}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a parameter `learning: Group` or `reading: Group` into that group's options."""
    parameters = inspect.signature(command).parameters
    groups = [name for name in parameters if name in GROUPS]

    @functools.wraps(command)
    def grouped(**given: Any) -> None:
        for group in groups:
            given[group] = {name: value for name in GROUPS[group] if (value := given.pop(name)) is not None}
        command(**given)

    flat = [parameter for name, parameter in parameters.items() if name not in GROUPS]
    for group in groups:
        for name, (kind, metavar, text) in GROUPS[group].items():
            flag = Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
            option = Annotated[kind | None, flag]  # type: ignore[valid-type]
            flat.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option))
    grouped.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return grouped


def keep_inputs(outputs: list[Path], *inputs: list[Path] | Path | None) -> None:
    """Refuse to write over a file that is being read."""
    paths = [path for given in inputs if given for path in (given if isinstance(given, list) else [given])]
    for output in outputs:
        if output.exists() and any(path.exists() and path.samefile(output) for path in paths):
            raise InputError(f"{output} is an input, and would be overwritten. Name another place with -o.")
