"""The three sources of a model: equations, a table of simulator runs, and a Python function."""

import inspect
import pkgutil
import runpy
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.reading import read_cells
from offnominal.detectors.surrogate.emulator import Emulator
from offnominal.detectors.surrogate.sampling import latin_hypercube
from offnominal.detectors.surrogate.settings import FEWEST_RUNS, MOST_INPUTS, MOST_OUTPUTS, MOST_RUNS, SurrogateSettings
from offnominal.detectors.surrogate.simulator import Simulator, point_text
from offnominal.equations import Calculation, Scope, derivative, names, written
from offnominal.equations.tree import ZERO
from offnominal.errors import InputError, nearest
from offnominal.progress import track
from offnominal.words import count, listing, number

Ranges = Mapping[str, tuple[float, float]]
_HELD_OUT = 0.15
_HEADROOM = 0.1  # of a known input's range in the history, added on each side when a function is sampled


def build(
    settings: SurrogateSettings, tags: Mapping[str, Array], states: Mapping[str, Sequence[str]]
) -> tuple[Simulator, list[str]]:
    """The model that the settings describe, for a history with these tags; and remarks on it."""
    if settings.runs:
        place, runs = str(settings.runs), read_cells(settings.runs)
        known, outputs = _roles(settings, runs.columns, place)
        if stray := next((name for name in known if name not in tags), None):
            raise InputError(
                f'{place}: the column "{stray}" is neither a tag, nor uncertain, nor under `outputs`.'
                f"{nearest(stray, tags)} To skip it, name the known inputs under `known`."
            )
    elif settings.function:
        function = _function(settings.function)
        place, known = "The function", _arguments(settings, function, tags)
        ranges = {name: settings.known.get(name) or _range_in_history(name, tags[name]) for name in known}
        inputs = design(ranges | settings.uncertain, settings.samples)
        results = _run(function, inputs, settings.outputs)
        runs, outputs = inputs.hstack(results), results.columns
    elif isinstance(settings.outputs, dict) and settings.outputs:
        return _from_equations(settings, settings.outputs, Scope({*tags, *settings.uncertain}, states)), []
    else:
        raise InputError("Give the model: equations under `outputs`, a table under `runs`, or a `function`.")
    return _from_runs(settings, runs, known, outputs, place)


def design(ranges: Ranges, runs: int, seed: int = 0) -> pl.DataFrame:
    """The inputs for so many runs, as a Latin hypercube over the ranges."""
    low, high = np.array(list(ranges.values())).T
    return pl.DataFrame(low + latin_hypercube(runs, len(ranges), seed) * (high - low), list(ranges), orient="row")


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
    )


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


def _from_runs(
    settings: SurrogateSettings, runs: pl.DataFrame, known: list[str], outputs: list[str], place: str
) -> tuple[Simulator, list[str]]:
    uncertain = list(settings.uncertain)
    if not outputs:
        raise InputError(f"{place} has no outputs. Run the simulator on each row, and add a column for each output.")
    if len(runs) > MOST_RUNS or len(known) > MOST_INPUTS or len(outputs) > MOST_OUTPUTS:
        raise InputError(
            f"{place} is too large. The limits are {count(MOST_RUNS, 'run')}, "
            f"{MOST_INPUTS} known inputs and {MOST_OUTPUTS} outputs."
        )
    table = runs.select(runs[name].cast(pl.Float64, strict=False) for name in (*known, *uncertain, *outputs)).to_numpy()
    usable = np.abs(table) < 1e100
    table, needed = table[usable.all(axis=1)], max(FEWEST_RUNS, 3 * (len(known) + len(uncertain)))
    if len(table) < needed:
        worst = (*known, *uncertain, *outputs)[usable.sum(axis=0).argmin()]
        gaps = "" if usable.all() else f' "{worst}" is most often not a number.'
        raise InputError(f"{place} gives {count(len(table), 'complete run')}, and a surrogate needs {needed}.{gaps}")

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
    # A run that was repeated must not be both learned and tested.
    groups = np.unique(inputs, axis=0, return_inverse=True)[1]
    tested = np.random.default_rng(0).permutation(groups.max() + 1)[groups] < _HELD_OUT * (groups.max() + 1)
    emulator = Emulator.fit(operating[~tested], positions[~tested], results[~tested])
    error = np.sqrt(
        np.square(emulator.evaluate(operating[tested], positions[tested])[0] - results[tested]).mean(axis=0)
    )

    errors = listing([f"{number(size)} in {name}" for name, size in zip(outputs, error)], 9)
    remarks = [
        f"A surrogate in {listing([*known, *uncertain], 9)} was trained on {count(int((~tested).sum()), 'run')}. "
        f"On {tested.sum():,} more, its error was {errors}. That is added to the noise."
    ]
    if failed := len(runs) - len(table):
        remarks.append(f"Left out: {count(failed, 'run')} with a value that is not a number.")
    simulator = Simulator(
        known=tuple(known),
        uncertain=tuple(uncertain),
        outputs=tuple(outputs),
        reach=np.column_stack([low - margin, high + margin])[: len(known)],
        bounds=bounds,
        error=error,
        source=emulator,
    )
    return simulator, remarks


def _function(named: str) -> Callable[..., Any]:
    place, _, name = named.rpartition(":")
    try:
        found = runpy.run_path(place).get(name) if place.endswith(".py") else pkgutil.resolve_name(named)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The function {named} cannot be loaded: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f'{place} has no function "{name}".')
    return found


def _arguments(settings: SurrogateSettings, function: Callable[..., Any], tags: Mapping[str, Array]) -> list[str]:
    """The known inputs: those under `known`, and any other argument that is a tag or has no default."""
    try:
        arguments = inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        arguments = MappingProxyType({})
    named = [
        name
        for name, argument in arguments.items()
        if argument.kind not in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
        and (name in tags or argument.default is argument.empty)
    ]
    known = [name for name in dict.fromkeys([*settings.known, *named]) if name not in settings.uncertain]
    for name in known:
        if name not in tags:
            raise InputError(f'The function takes "{name}", which is neither a tag nor uncertain.{nearest(name, tags)}')
    return known


def _range_in_history(name: str, values: Array) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    if not len(values):
        raise InputError(f"{name} has no readings. Give its range under `known`.")
    low, high = np.quantile(values, [0.001, 0.999]).tolist()  # so that a spike does not thin the runs out
    room = _HEADROOM * (high - low or abs(high) or 1.0)
    return max(low - room, 0.0) if low >= 0 else low - room, high + room


def _run(
    function: Callable[..., Any], inputs: pl.DataFrame, outputs: Sequence[str] | Mapping[str, str]
) -> pl.DataFrame:
    results = []
    for point in track(inputs.iter_rows(named=True), "Running the simulator", len(inputs)):
        try:
            result = function(**point)
            if not isinstance(result, Mapping):
                raise TypeError('it must return a dict of outputs, such as {"FLOW": 12.5}')
            outputs = outputs or [name for name in result if name not in point]
            results.append([float(result[name]) for name in outputs])
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"The function failed at {point_text(point)}: {type(error).__name__}: {error}. "
                "It may return NaN to skip a run."
            ) from error
    return pl.DataFrame(np.array(results), list(outputs), orient="row")
