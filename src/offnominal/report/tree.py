"""The aggregation tree as it stood at an event's peak, with the path to the guilty detectors marked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offnominal.alarms.events import Event
from offnominal.arrays import Array
from offnominal.fusion.nodes import FUNCTIONS, probability
from offnominal.fusion.tree import Node, Tree
from offnominal.pipeline.findings import Findings, Window
from offnominal.report.page import Figure, Section, Table
from offnominal.report.style import ALARM, GREY, INK, MUTED

MOST_DRAWN = 60  # events, the worst first
_MOST_QUIET = 6  # children of one node that are drawn though they are off the path
_MOST_GUILTY = 20
_LINE = 24  # pixels


def tree_sections(findings: Findings, events: Sequence[Event]) -> dict[int, Section]:
    """A section for each of these alarms by its id, from one replay. There are none for a model with one detector."""
    ensemble, drawn = findings.knowledge.ensemble, events[:MOST_DRAWN]
    if len(ensemble.members) < 2 or not drawn:
        return {}
    limit, sections = probability(ensemble.root_limit), {}
    for event, frame in zip(
        drawn, findings.trends([Window(None, None, one.peak_time, one.peak_time) for one in drawn])
    ):
        if frame.height:
            scores = np.array(frame.row(0)[1:])
            talks = [talk for talk in ensemble.tree.transcripts(scores) if max(talk[1][0]) >= limit / 4]
            offers = [_offers(*talk) for talk in talks[:_MOST_QUIET]]
            parts: list[Figure | Section] = [tree_figure(ensemble.tree, scores, limit), *offers]
            sections[event.id] = Section("How the detectors decided", parts, "at the event's peak")
    return sections


def tree_figure(tree: Tree, scores: Array, limit: float) -> Figure:
    """The root on the left and a line for each detector, from one row of their scores."""
    chances, weights = tree.chances(scores), tree.combine(scores[None])[1][0]
    points: list[tuple[int, float, str, bool, bool]] = []  # depth, line, label, whether a leaf, whether on the path
    edges: dict[bool, list[tuple[float | None, float | None]]] = {False: [], True: []}
    lines = 0

    def guilty(part: Node | int) -> bool:
        if isinstance(part, Node):
            return any(map(guilty, part.children))
        return bool(weights[part] > 0 and chances[part] >= limit / 4)

    def place(part: Node | int | str, depth: int) -> tuple[float, bool]:
        nonlocal lines
        marked = not isinstance(part, str) and bool(guilty(part))
        value = "" if isinstance(part, str) else "abstains" if np.isnan(chances[part]) else f"{chances[part]:.2f}"
        if not isinstance(part, Node):
            lines += 1
            points.append(
                (depth, lines, part if isinstance(part, str) else f"{value}  {tree.names[part][:60]}", True, marked)
            )
            return lines, marked
        ranked = sorted(part.children, key=lambda child: (not guilty(child), -np.nan_to_num(chances[child])))
        shown = ranked[: min(sum(map(guilty, ranked)), _MOST_GUILTY) + _MOST_QUIET]
        rest = [f"{len(ranked) - len(shown)} more"] * (len(shown) < len(ranked))
        children = [place(child, depth + 1) for child in [*(one for one in part.children if one in shown), *rest]]
        line = (children[0][0] + children[-1][0]) / 2
        for end, on_path in children:
            edges[on_path] += [(depth, line), (depth + 0.4, line), (depth + 0.4, end), (depth + 1, end), (None, None)]
        points.append((depth, line, f"{FUNCTIONS[part.function]} {value}", False, marked))
        return line, marked

    place(tree.root, 0)
    data: list[dict[str, Any]] = [
        {"x": [x for x, _ in own], "y": [y for _, y in own], "mode": "lines", "hoverinfo": "skip"}
        | {"line": {"color": ALARM if on_path else GREY, "width": 2.5 if on_path else 1}}
        for on_path, own in edges.items()
    ]
    labels = [
        {"x": depth, "y": line, "text": text, "showarrow": False, "xanchor": "left" if leaf else "center"}
        | {"font": {"color": ALARM if marked else MUTED if leaf else INK}, "bgcolor": "white", "borderpad": 3}
        | ({} if leaf else {"bordercolor": ALARM if marked else GREY})
        for depth, line, text, leaf, marked in points
    ]
    hidden, deepest = {"visible": False, "fixedrange": True}, max(point[0] for point in points)
    layout = {
        "xaxis": hidden | {"range": [-0.12 * (deepest + 1), max(1.6 * deepest, 3)]},
        "yaxis": hidden | {"range": [lines + 0.7, 0.3]},
        "annotations": labels,
        "showlegend": False,
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
    }
    caption = f"Anomaly probabilities. A detector's own limit is 0.2, and the plant alarms above {limit:.2g}."
    return Figure({"data": data, "layout": layout}, caption, _LINE * lines + 30, "tree")


def _offers(children: list[str], rounds: list[list[float]]) -> Section:
    shown = sorted({0, len(rounds) - 1, *(2**power for power in range((len(rounds) - 1).bit_length()))})
    table = Table(["Round", *(child[:40] for child in children[:12])], [[turn, *rounds[turn][:12]] for turn in shown])
    return Section("The offers of a negotiation", [table], f"agreed on {rounds[-1][0]:.2f}", folded=True)
