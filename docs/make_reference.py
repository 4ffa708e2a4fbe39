"""Write reference.md from the code:  python docs/make_reference.py"""

import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import typer

from offnominal.cli import application
from offnominal.cli.options import GROUPS
from offnominal.config import Choices, Fusion
from offnominal.detectors.kinds import BUILT_IN, detector_type

PAGE = Path(__file__).with_name("reference.md")
# Each public name, and for a class its public methods.
PUBLIC = {
    "offnominal.read": "",
    "offnominal.fit": "",
    "offnominal.load": "",
    "offnominal.Model": "detect monitor save with_tree",
    "offnominal.Result": "trend detector_scores run_verdicts report write",
    "offnominal.Event": "",
    "offnominal.Suspect": "",
    "offnominal.Monitor": "update finish push advance events shelve unshelve dump",
    "offnominal.InputError": "",
    "offnominal.explain.explain": "",
    "offnominal.evaluate.evaluate": "",
    "offnominal.evaluate.evaluate_scores": "",
    "offnominal.evaluate.smallest_faults": "",
    "offnominal.tuning.tune": "",
    "offnominal.fleet.run_fleet": "",
    "offnominal.sklearn.Offnominal": "fit score_samples decision_function predict",
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def summary(thing):
    return " ".join(inspect.cleandoc(thing.__doc__ or "").split())


def option_row(option, command):
    words, meaning = option.get_help_record(typer.Context(command))
    return [f"`{words.split(' <')[0] if words[0].isupper() else words}`", " ".join(meaning.split())]


def commands():
    shared = {}
    for name, command in typer.main.get_command(application()).commands.items():
        options = {option.name: option for option in command.params}
        groups = [group for group, members in GROUPS.items() if members.keys() <= options.keys()]
        for group in groups:
            shared[group] = [option_row(options.pop(member), command) for member in GROUPS[group]]
        also = f" It also takes the {' and '.join(f'[{group}](#{group}-options)' for group in groups)} options."
        yield f"### {name}\n\n{' '.join(command.help.split())}{also if groups else ''}"
        yield table(["Argument", "Meaning"], [option_row(option, command) for option in options.values()])
    for group, rows in shared.items():
        yield f"### {group.title()} options"
        yield table(["Option", "Meaning"], rows)


def keys(record):
    rows = []
    for name, field in record.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        shown = f"`{json.dumps(default)}`" if isinstance(default, int | float | str | tuple) and default != () else ""
        rows.append([f"`{name}`", "required" if field.is_required() else shown, field.description or ""])
    return table(["Key", "Default", "Meaning"], rows)


def config():
    yield keys(Choices)
    yield "### [fusion]"
    yield keys(Fusion)
    for kind in BUILT_IN:
        yield f'### kind = "{kind}"'
        yield keys(detector_type(kind).settings_type)


def call(function):
    signature = inspect.signature(function)
    bare = [part.replace(annotation=part.empty) for part in signature.parameters.values() if part.name != "self"]
    return f"`{function.__name__}{signature.replace(parameters=bare, return_annotation=signature.empty)}`"


def python():
    for name, methods in PUBLIC.items():
        module, _, short = name.rpartition(".")
        thing = getattr(importlib.import_module(module), short)
        yield f"### {name}"
        yield summary(thing) if inspect.isclass(thing) else f"{call(thing)}\n\n{summary(thing)}"
        if short in ("Event", "Suspect"):
            yield f"Fields: {', '.join(f'`{field.name}`' for field in dataclasses.fields(thing))}."
        if functions := [getattr(thing, method) for method in methods.split()]:
            yield table(["Method", "Does"], [[call(function), summary(function)] for function in functions])


def reference():
    parts = ["# Reference", "`python docs/make_reference.py` writes this page from the code."]
    parts += ["## Commands", *commands(), "## The config", *config(), "## Python", *python()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
