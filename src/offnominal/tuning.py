"""Learning from labelled incidents how the detectors' verdicts are best combined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offnominal.alarms.machine import CLEAR_ROWS
from offnominal.arrays import Array, spans
from offnominal.data.reading import read_cells
from offnominal.errors import InputError, nearest
from offnominal.evaluate.labels import Rows, as_flags, read_labels
from offnominal.evaluate.measures import false_events
from offnominal.fusion.calibration import ROWS_PER_FALSE_EVENT
from offnominal.fusion.cases import Cases, Costs
from offnominal.fusion.nodes import AT_LIMIT, FUNCTIONS, MAX, probability
from offnominal.fusion.search import check_search, search
from offnominal.fusion.tree import Node, Tree, entries
from offnominal.model import Model
from offnominal.pipeline.sources import Source
from offnominal.progress import track
from offnominal.words import listing

_MOST_FOLDS = 3
_LOUD = 100.0  # a score far past any limit
_ROWS_PER_CASE = 16  # of an incident, or of 100 normal rows, that the search sees
_THRESHOLDS = (AT_LIMIT, 0.1, 0.05)  # searched at, since a root's calibrated limit is not known before its tree is


class Mistakes(NamedTuple):
    cost: float
    false_alarms: int
    misses: int


@dataclass(frozen=True)
class Tuning:
    model: Model  # under the learned tree if that won on held-out incidents, else under plain max
    learned: str  # the tree from all incidents
    held_out: Mistakes  # of trees that were learned without the incidents that they are judged on
    plain: Mistakes  # of max, on the same rows
    incidents: int
    trees_tried: int
    notices: list[str]

    @property
    def wins(self) -> bool:
        return self.held_out.cost < self.plain.cost

    def as_json(self) -> dict[str, Any]:
        return {
            "tree": str(self.model.ensemble.tree),
            "cost": min(self.held_out.cost, self.plain.cost),
            "trees_tried": self.trees_tried,
            "kept_max": not self.wins,
            "learned_tree": self.learned,
            "held_out": {"tree": self.held_out._asdict(), "max": self.plain._asdict()},
            "incidents": self.incidents,
            "notices": self.notices,
        }


def read_cases(path: str | Path, threshold: float = AT_LIMIT, costs: Costs = Costs()) -> Cases:  # noqa: B008
    """A table with a column of probabilities for each detector, and `anomalous`. An empty cell abstains."""
    _check(threshold, costs)
    cells = read_cells(path)
    if len(named := [name for name in cells.columns if name.lower() == "anomalous"]) == 1:
        cells = cells.rename({named[0]: "anomalous"})
    if "anomalous" not in cells.columns:
        raise InputError(f'{path} has no column "anomalous".{nearest("anomalous", cells.columns)}')
    if cells.width < 3 or cells.is_empty():
        raise InputError(f'{path} needs some rows, and two or more columns of probabilities beside "anomalous".')
    labels = as_flags(cells["anomalous"], str(path))
    if labels.has_nulls():
        raise InputError(f'{path}, row {labels.is_null().arg_true()[0] + 1}: "anomalous" is empty. Write 0 or 1.')
    columns = [column.cast(pl.Float64, strict=False) for column in cells.drop("anomalous")]
    for column in columns:
        wrong = cells[column.name].is_not_null() & ~(column.is_between(0, 1) | column.is_nan()).fill_null(False)
        if wrong.any():
            row = wrong.arg_true()[0]
            raise InputError(
                f'{path}, row {row + 1}: "{column.name}" is {cells[column.name][row]}, not a probability from 0 to 1.'
            )
    names = tuple(column.name for column in columns)
    return Cases(names, pl.DataFrame(columns).to_numpy(order="c")[:, None], labels.to_numpy(), threshold, costs)


def tune(
    model: Model, data: Source, labels: Any, *, logs: Source = None, costs: Costs = Costs(),  # noqa: B008
    threshold: float | None = None, method: str | None = None, nodes: Sequence[str] = FUNCTIONS, seed: int = 0,
    label_column: str | None = None, abnormal: Any = (), **reading: str | None,
) -> Tuning:  # fmt: skip
    """Search for the tree that costs least on labelled data. `labels` is a column, a file, a frame or an array."""
    _check(AT_LIMIT if threshold is None else threshold, costs)
    names, layout, notices = model.ensemble.names, model.knowledge.layout, list[str]()
    if len(names) < 2:
        raise InputError("This model has one detector, so there is nothing to combine. List several in a config.")
    check_search(len(names), method, nodes)
    table = model.monitor().read(data, logs, **reading)
    found = read_labels(labels, Rows.of(table), label_column, abnormal)
    result = model.detect(found.hidden_from(table, model.knowledge, notices))
    frame = result.detector_scores()
    stamps = frame.to_series().to_physical().to_numpy()
    kept = found.covered(stamps, table.name, notices, layout.slack, layout.step)
    truth, scores = found.on(stamps, layout.slack)[kept], frame[:, 1:].to_numpy(order="c")[kept]
    incidents = spans(truth)
    if len(incidents) < 2:
        raise InputError(f"The labels mark {len(incidents)} of the 2 or more incidents that it takes to hold some out.")

    tried = 0

    def learn(rows: Array) -> Model:
        """The cheapest on these rows, after calibration, of the simple trees and each threshold's best."""
        nonlocal tried

        def cost(candidate: Model) -> float:
            nonlocal tried
            tried += 1
            return _mistakes(_alarms(candidate, scores) & rows, truth & rows, costs).cost

        cases = Cases(names, *_cases(scores, truth, rows), costs=costs)
        least, best = _by_entry(model, nodes, threshold, cost)
        for level in _THRESHOLDS if threshold is None else [threshold]:
            if least > 0:
                searched = search(replace(cases, threshold=level), method, nodes, seed)
                tried += searched.trees_tried
                if (own := cost(candidate := model.with_tree(str(searched.tree), threshold))) < least:
                    least, best = own, candidate
        return best

    # Each incident goes with the normal time around it, and they are dealt out in turn.
    edges = [(stop + first) // 2 for (_, stop), (first, _) in zip(incidents, incidents[1:])]
    folds = np.searchsorted(edges, np.arange(len(truth)), "right") % _MOST_FOLDS
    alarm = np.zeros(len(truth), bool)
    for fold in track(range(min(_MOST_FOLDS, len(incidents))), "Holding out incidents"):
        alarm[folds == fold] = _alarms(learn(folds != fold), scores)[folds == fold]
    learned, plain = learn(np.ones(len(truth), bool)), model.with_tree(None)
    held_out, usual = _mistakes(alarm, truth, costs), _mistakes(_alarms(plain, scores), truth, costs)
    if not model.ensemble.tree.is_max:
        own = _mistakes(_alarms(model, scores), truth, costs).cost
        notices.append(f"The model's present tree, which is replaced, costs {own:,.10g} on these rows.")
    chosen = learned if held_out.cost < usual.cost else plain
    alone = chosen.ensemble.combine(np.eye(len(names)) * _LOUD)[0]
    if muted := [name for name, score in zip(names, alone) if score <= 1]:
        notices.append(f"Under this tree, a fault that only one of these sees raises no alarm: {listing(muted, 20)}.")
    return Tuning(chosen, str(learned.ensemble.tree), held_out, usual, len(incidents), tried, notices + result.notices)


def _by_entry(
    model: Model, nodes: Sequence[str], threshold: float | None, cost: Callable[[Model], float]
) -> tuple[float, Model]:
    """A max over the config's entries, the members of each under the node that suits them. Few incidents show this."""
    names, best = model.ensemble.names, model.with_tree(None)
    least, groups = cost(best), [*entries(names).values()]
    parts: list[Node | int] = [Node(MAX, own) if len(own) > 1 else own[0] for own in groups]
    for place, own in enumerate(groups):
        for function, node in enumerate(FUNCTIONS):
            if len(own) > 1 and node in nodes and "max" in nodes:
                changed = [*parts[:place], Node(function, own), *parts[place + 1 :]]
                candidate = model.with_tree(str(Tree(Node(MAX, tuple(changed)), names)), threshold)
                if (own_cost := cost(candidate)) < least:
                    least, parts, best = own_cost, changed, candidate
    return least, best


def _check(threshold: float, costs: Costs) -> None:
    if not 0 < threshold < 1:
        raise InputError(f"The threshold is a probability between 0 and 1, such as 0.2, not {threshold:g}.")
    if not all(0 < cost < 1e15 for cost in costs):
        raise InputError("The costs of a false alarm and of a miss must be above 0, and under 1e15.")


def _alarms(model: Model, scores: Array) -> Array:
    """The rows in alarm, which clears only after a few rows under the limit."""
    over = model.ensemble.combine(scores)[0] > 1
    return np.convolve(over, np.ones(CLEAR_ROWS))[: len(over)] > 0


def _mistakes(alarm: Array, truth: Array, costs: Costs) -> Mistakes:
    false, missed = false_events(truth, alarm), sum(not alarm[first:stop].any() for first, stop in spans(truth))
    return Mistakes(costs.of(false, missed), false, missed)


def _cases(scores: Array, truth: Array, rows: Array) -> tuple[Array, Array]:
    """A case for each incident, and for each started 100 normal rows that do not directly follow one."""
    incidents = spans(truth & rows)
    aftermath = np.zeros(len(truth), bool)
    for _, stop in spans(truth):
        aftermath[stop : stop + ROWS_PER_FALSE_EVENT // 2] = True
    pieces = incidents + [
        (row, min(row + ROWS_PER_FALSE_EVENT, stop))
        for first, stop in spans(rows & ~truth & ~aftermath)
        for row in range(first, stop, ROWS_PER_FALSE_EVENT)
    ]
    cases = np.array([_telling_rows(probability(scores[first:stop])) for first, stop in pieces])
    return cases.reshape(-1, _ROWS_PER_CASE, scores.shape[1]), np.arange(len(pieces)) < len(incidents)


def _telling_rows(chances: Array) -> Array:
    """The rows on which some tree is likeliest to alarm: the highest by sum, by runner-up and by each detector."""
    known = np.nan_to_num(chances)
    merits = np.column_stack([known.sum(axis=1), np.sort(known)[:, -2], known[:, np.argsort(-known.max(axis=0))]])
    ranked = np.argsort(-merits, axis=0, kind="stable")[:_ROWS_PER_CASE].ravel().tolist()
    return chances[np.resize(list(dict.fromkeys(ranked)), _ROWS_PER_CASE)]
