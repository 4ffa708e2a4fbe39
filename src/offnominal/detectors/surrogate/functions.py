"""Running the user's Python function over a Latin hypercube, to make a table of runs."""

import inspect
import math
import pkgutil
import runpy
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.detectors.surrogate.sampling import latin_hypercube
from offnominal.detectors.surrogate.settings import FEWEST_RUNS, SurrogateSettings
from offnominal.detectors.surrogate.simulator import States, point_text
from offnominal.errors import InputError, nearest
from offnominal.progress import track
from offnominal.words import count

_HEADROOM = 0.1  # of a known input's range in the history, added on each side


class Runs(NamedTuple):
    table: pl.DataFrame
    known: list[str]
    outputs: list[str]
    remarks: list[str]


def design(ranges: Mapping[str, tuple[float, float]], runs: int, seed: int = 0) -> pl.DataFrame:
    """The inputs for so many runs, as a Latin hypercube over the ranges."""
    low, high = np.array(list(ranges.values())).T
    return pl.DataFrame(low + latin_hypercube(runs, len(ranges), seed) * (high - low), list(ranges), orient="row")


def run_function(named: str, settings: SurrogateSettings, tags: Mapping[str, Array], states: States) -> Runs:
    function = _loaded(named)
    known = _arguments(settings, function, tags)
    switches = [name for name in known if name not in settings.known and _is_switch(tags[name])]
    choices = dict.fromkeys(switches, (0, 1)) | {name: states[name] for name in known if name in states}
    ranges = {
        name: (0.0, len(choices[name])) if name in choices else settings.known.get(name) or _range(name, tags[name])
        for name in known
    }
    inputs = design(ranges | settings.uncertain, settings.samples)
    inputs = inputs.with_columns(pl.Series(name, choices[name]).gather(inputs[name].cast(int)) for name in choices)

    rows, failures, outputs = [], [], list(settings.outputs)
    for point in track(inputs.iter_rows(named=True), "Running the simulator", len(inputs)):
        try:
            results = _results(function(**point), settings)
            outputs = outputs or [name for name in results if name not in point]
            rows.append([*point.values(), *(_real(results[name]) for name in outputs)])
        except Exception as error:  # the user's code may raise anything
            failures.append(f"at {point_text(point)}: {type(error).__name__}: {error}")
            no_solution = isinstance(error, ArithmeticError | ValueError | RuntimeError)
            if not no_solution or len(failures) >= FEWEST_RUNS + len(rows):
                raise InputError(f"The function failed {failures[-1]}") from error
    remarks = [f"Left out: {count(len(failures), 'run')} that failed, the first {first}" for first in failures[:1]]
    table = pl.DataFrame(rows, {**inputs.schema, **dict.fromkeys(outputs, pl.Float64)}, orient="row")
    return Runs(table, known, outputs, remarks)


def _loaded(named: str) -> Callable[..., Any]:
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


def _is_switch(values: Array) -> bool:
    return set(np.unique(values[np.isfinite(values)])[:3]) == {0, 1}


def _range(name: str, values: Array) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    if not len(values):
        raise InputError(f"{name} has no readings. Give its range under `known`.")
    low, high = np.quantile(values, [0.001, 0.999]).tolist()  # so that a spike does not thin the runs out
    room = _HEADROOM * (high - low or abs(high) or 1.0)
    return max(low - room, 0.0) if low >= 0 else low - room, high + room


def _results(returned: Any, settings: SurrogateSettings) -> Mapping[str, Any]:
    """By name. Bare numbers take the names under `outputs`, in order."""
    if isinstance(returned, Mapping):
        return returned
    values = np.ravel(returned)
    if returned is None or len(values) != len(settings.outputs):
        raise TypeError('it must return a dict, such as {"FLOW": 12.5}, or one number for each name under `outputs`.')
    return dict(zip(settings.outputs, values))


def _real(value: Any) -> float:
    """Python's root of a negative number is complex, where numpy's is NaN."""
    return math.nan if np.imag(value) else float(np.real(value))
