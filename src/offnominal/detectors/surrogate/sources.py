"""The three sources of a model: equations, a table of simulator runs, and a Python function."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.reading import read_cells
from offnominal.data.reading.values import read_values
from offnominal.detectors.surrogate.functions import Runs, run_function
from offnominal.detectors.surrogate.settings import FEWEST_RUNS, MOST_INPUTS, MOST_OUTPUTS, MOST_RUNS, SurrogateSettings
from offnominal.detectors.surrogate.simulator import Simulator, States
from offnominal.equations import Calculation, Scope, derivative, names, written
from offnominal.equations.tree import ZERO
from offnominal.errors import InputError, nearest
from offnominal.words import count, listing, number
lazy from offnominal.detectors.surrogate.learning import learn


def build(settings: SurrogateSettings, tags: Mapping[str, Array], states: States) -> tuple[Simulator, list[str]]:
    """The model that the settings describe, for a history with these tags; and remarks on it."""
    if settings.runs:
        return _from_runs(settings, _read_runs(settings.runs, settings, tags), states, str(settings.runs))
    if settings.function:
        return _from_runs(settings, run_function(settings.function, settings, tags, states), states, "The function")
    if isinstance(settings.outputs, dict) and settings.outputs:
        return _from_equations(settings, settings.outputs, Scope({*tags, *settings.uncertain}, states)), []
    raise InputError("Give the model: equations under `outputs`, a table under `runs`, or a `function`.")


def _from_equations(settings: SurrogateSettings, equations: Mapping[str, str], scope: Scope) -> Simulator:
    trees = [scope.parse(text, f"The equation for {output}") for output, text in equations.items()]
    used = Calculation(trees).names  # which refuses the functions that read earlier rows
    for output, tree in zip(equations, trees):
        if output in names(tree):
            raise InputError(f"The equation for {output} uses {output} itself. Write it in terms of the inputs.")
    if unused := [name for name in (*settings.uncertain, *settings.known) if name not in used]:
        raise InputError(f"No equation uses {listing(unused)}. Correct the name, or remove it.")
    for name in settings.uncertain:
        if all(derivative(tree, name) == ZERO for tree in trees):
            raise InputError(
                f"{name} acts only through a step, so it cannot be estimated. "
                f"Smooth the step, as in (1 + tanh(X - {name}))/2 for X > {name}."
            )
    known = [name for name in used if name not in settings.uncertain]
    return Simulator(
        known=tuple(known),
        uncertain=tuple(settings.uncertain),
        outputs=tuple(equations),
        reach=np.array([settings.known.get(name, (-np.inf, np.inf)) for name in known]).reshape(-1, 2),
        bounds=np.array(list(settings.uncertain.values())),
        error=np.zeros(len(trees)),
        source=tuple(written(tree) for tree in trees),
        states={name: tuple(scope.states[name]) for name in known if name in scope.states},
    )


def _read_runs(path: Path, settings: SurrogateSettings, tags: Mapping[str, Array]) -> Runs:
    table = read_cells(path)
    known, outputs = _roles(settings, table.columns, str(path))
    if stray := next((name for name in known if name not in tags), None):
        raise InputError(
            f'{path}: the column "{stray}" is neither a tag, nor uncertain, nor under `outputs`.'
            f"{nearest(stray, tags)} To skip it, name the known inputs under `known`."
        )
    return Runs(table, known, outputs, [])


def _roles(settings: SurrogateSettings, columns: list[str], place: str) -> tuple[list[str], list[str]]:
    """A table's known inputs and outputs. Naming either settles the other."""
    for name in (*settings.uncertain, *settings.known, *settings.outputs, *settings.sensors, *settings.noise):
        if name not in columns:
            raise InputError(f'{place} has no column "{name}".{nearest(name, columns)}')
    others = [name for name in columns if name not in settings.uncertain]
    if settings.known:
        return list(settings.known), list(settings.outputs or [name for name in others if name not in settings.known])
    outputs = list(settings.outputs or dict.fromkeys([*settings.sensors, *settings.noise]))
    if not outputs and len(others) != 1:
        raise InputError(f'{place}: say which columns are outputs, as in outputs = ["{columns[-1]}"].')
    return [name for name in others if name not in (outputs or others)], outputs or others


def _numbers(runs: Runs, uncertain: list[str], states: States, place: str) -> Array:
    """(complete runs, known + uncertain + outputs), with each state as its code."""
    cells, known, outputs, _ = runs
    if not outputs:
        raise InputError(f"{place} has no outputs. Run the simulator on each row, and add a column for each output.")
    if len(cells) > MOST_RUNS or len(known) > MOST_INPUTS or len(outputs) > MOST_OUTPUTS:
        raise InputError(
            f"{place} is too large. The limits are {count(MOST_RUNS, 'run')}, "
            f"{MOST_INPUTS} known inputs and {MOST_OUTPUTS} outputs."
        )
    for name, held in states.items():
        if absent := [state for state in held if state not in cells[name].cast(pl.String)]:
            raise InputError(f"{place} has no run with {name} = {absent[0]}, which the history has. Add some.")
        cells = cells.with_columns(cells[name].cast(pl.String).replace_strict(held, range(len(held)), default=None))
    table = np.column_stack([read_values(cells[name])[0] for name in (*known, *uncertain, *outputs)])
    usable = np.abs(table) < 1e100
    table, needed = table[usable.all(axis=1)], max(FEWEST_RUNS, 3 * (len(known) + len(uncertain)))
    if len(table) < needed:
        worst = (*known, *uncertain, *outputs)[usable.sum(axis=0).argmin()]
        gaps = "" if usable.all() else f' "{worst}" is most often not a number.'
        raise InputError(f"{place} gives {count(len(table), 'complete run')}, and a surrogate needs {needed}.{gaps}")
    return table


def _from_runs(settings: SurrogateSettings, runs: Runs, states: States, place: str) -> tuple[Simulator, list[str]]:
    uncertain, (cells, known, outputs, remarks) = list(settings.uncertain), runs
    states = {name: tuple(states[name]) for name in known if name in states}
    table = _numbers(runs, uncertain, states, place)
    inputs, results = np.hsplit(table, [len(known) + len(uncertain)])
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    bounds = np.array(list(settings.uncertain.values()))
    for name, wanted, least, most in zip(uncertain, bounds, low[len(known) :], high[len(known) :]):
        if max(least - wanted[0], wanted[1] - most) > (most - least) * (0.01 + 5 / len(table)):
            raise InputError(
                f"{place} covers {name} only from {number(least, most - least)} to {number(most, most - least)}. "
                "Narrow its bounds under `uncertain`, or add runs."
            )
    margin = (high - low) * max(1 / len(table), 0.005)  # a design's outermost points stop short of its edges
    operating, positions = inputs[:, : len(known)], (inputs[:, len(known) :] - bounds[:, 0]) / np.ptp(bounds, axis=1)
    emulator, error, tested = learn(operating, positions, results)

    errors = listing([f"{number(size)} in {name}" for name, size in zip(outputs, error)], 9)
    remarks = [
        f"A surrogate in {listing([*known, *uncertain], 9)} was made from {count(len(table), 'run')}. "
        f"On {tested:,} held out, its error was {errors}. That is added to the noise.",
        *remarks,
    ]
    if failed := len(cells) - len(table):
        remarks.append(f"Left out: {count(failed, 'run')} with a value that is not a number.")
    simulator = Simulator(
        known=tuple(known),
        uncertain=tuple(uncertain),
        outputs=tuple(outputs),
        reach=np.column_stack([low - margin, high + margin])[: len(known)],
        bounds=bounds,
        error=error,
        source=emulator,
        states=states,
    )
    return simulator, remarks
