"""Figures of a `surrogate` detector: parameter profiles, the sample set, outputs' curves and joint contours."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offnominal.detectors.surrogate import Surrogate
from offnominal.detectors.surrogate.answers import Contour, Profile
from offnominal.detectors.surrogate.sampling import Samples
from offnominal.report.page import Figure, Section, Table
from offnominal.report.style import BLUE, GREY, INK, SERIES
from offnominal.words import number

_GUIDES = (0.5, 0.8)  # levels drawn besides the one asked for
_STATISTIC = "−2 log likelihood ratio"
_MOST_PANELS, _MOST_POINTS = 12, 2500


def parameter_section(detector: Surrogate, parameters: Sequence[Profile], title: str = "Parameters") -> Section:
    rows = [[found.name, *found.written(), found.doubt or "Identified."] for found in parameters]
    table = Table(
        ["Parameter", "Estimate", "Low", "High", "Verdict"], rows, f"{_percent(parameters[0].level)} intervals"
    )
    groups = (parameters[first : first + _MOST_PANELS] for first in range(0, len(parameters), _MOST_PANELS))
    return Section(title, [table, *(_parameter_figure(detector, group) for group in groups)])


def sample_figure(samples: Samples, names: Sequence[str]) -> Figure:
    """Each of the first few parameters against the next."""
    values, rises = samples.values[:_MOST_POINTS], samples.rises[:_MOST_POINTS]
    columns = [*zip(names, values.T), *([(_STATISTIC, rises)] if len(names) == 1 else [])][:4]
    pairs = [(across, up) for place, across in enumerate(columns) for up in columns[place + 1 :]]
    data, layout = [], _grid(len(pairs), 3)
    for panel, ((across, x), (up, y)) in enumerate(pairs, 1):
        marker = {"size": 3, "color": rises.round(1), "colorscale": [[0, INK], [0.3, BLUE], [1, "#c9dbe9"]]}
        data.append({"x": x, "y": y, "mode": "markers", "marker": marker, "hoverinfo": "x+y", **_axes(panel)})
        layout |= _titles(panel, across, up)
    shown = f"{len(values):,} of {len(samples.values):,} samples"
    caption = f"{shown} from the joint {_percent(samples.level)} region. Darker ones fit better."
    return Figure({"data": data, "layout": layout}, caption, 280 * layout["grid"]["rows"], "samples")


def curve_figure(detector: Surrogate, curves: Mapping[str, Profile], caption: str = "") -> Figure:
    """Profiles of one output, by label. Each one's band is where it lies under the dashed line."""
    data = []
    for (label, curve), colour in zip(curves.items(), SERIES):
        _, low, high = curve.written()
        data += _curve(curve, colour, name=f"{label}: {low} to {high}")
    first = next(iter(curves.values()))
    layout = _titles(1, first.name, _STATISTIC) | _guides(detector, first.level, [1]) | {"showlegend": True}
    return Figure({"data": data, "layout": layout}, caption, 380, f"profile-{first.name}")


def contour_figure(detector: Surrogate, contours: Mapping[str, Contour], caption: str = "") -> Figure:
    data: list[dict[str, Any]] = []
    for (label, contour), colour in zip(contours.items(), SERIES):
        for level, dash in zip(_levels(contour.level), ("solid", "dash", "dot")):
            root = detector.likelihood.threshold(level, contour.dimensions) ** 0.5
            trace: dict[str, Any] = {"type": "contour", "x": contour.across, "y": contour.up}
            trace["z"] = np.sqrt(contour.statistic).round(3)
            trace |= {"contours": {"start": root, "end": root, "size": 1, "coloring": "none"}, "autocontour": False}
            trace |= {"line": {"color": colour, "dash": dash, "width": 2 if dash == "solid" else 1}, "hoverinfo": "x+y"}
            data.append(trace | {"name": f"{label}, {_percent(level)}", "showlegend": True})
    data.append(
        {
            "x": [contour.best[0]],
            "y": [contour.best[1]],
            "mode": "markers",
            "marker": {"color": INK},
            "name": "best fit",
        }
    )
    return Figure({"data": data, "layout": _titles(1, *contour.names)}, caption, 480, "contour")


def _parameter_figure(detector: Surrogate, parameters: Sequence[Profile]) -> Figure:
    data, layout = [], _grid(len(parameters), 4) | _guides(detector, parameters[0].level, range(1, len(parameters) + 1))
    for panel, found in enumerate(parameters, 1):
        data += _curve(found, BLUE, name=found.name, **_axes(panel))
        layout |= _titles(panel, found.name, _STATISTIC if panel % 4 == 1 else "")
        layout[f"yaxis{_suffix(panel)}"]["range"] = [-0.05 * found.threshold, 2 * found.threshold + 1]
    caption = "Profile likelihoods. An interval is where the curve lies under the dashed line."
    return Figure({"data": data, "layout": layout}, caption, 280 * layout["grid"]["rows"], "parameters")


def _curve(curve: Profile, colour: str, **trace: Any) -> list[dict[str, Any]]:
    """The curve, and a mark at each end of its interval."""
    ends = [curve.low, curve.high]
    heights = np.minimum(np.interp(ends, curve.values, curve.statistic), curve.threshold)
    marks = {"x": ends, "y": heights, "mode": "markers", "showlegend": False}
    line = {"x": curve.values, "y": curve.statistic, "mode": "lines", "line": {"color": colour}}
    return [line | trace, marks | {"marker": {"color": colour}} | trace]


def _guides(detector: Surrogate, level: float, panels: Sequence[int]) -> dict[str, Any]:
    shapes = [
        {"type": "line", "xref": f"x{_suffix(panel)} domain", "yref": f"y{_suffix(panel)}", "x0": 0, "x1": 1}
        | dict.fromkeys(("y0", "y1"), detector.likelihood.threshold(guide))
        | {"line": {"color": GREY, "width": 1, "dash": "dash" if guide == level else "dot"}}
        | {"label": {"text": _percent(guide), "textposition": "end", "font": {"size": 10}}}
        for panel in panels
        for guide in _levels(level)
    ]
    return {"shapes": shapes}


def _levels(level: float) -> list[float]:
    return [level, *(guide for guide in _GUIDES[::-1] if guide < level)]


def _percent(level: float) -> str:
    return f"{number(100 * level, 100 * (1 - level))}%"


def _grid(panels: int, columns: int) -> dict[str, Any]:
    grid = {"rows": -(-panels // columns), "columns": min(panels, columns), "pattern": "independent", "ygap": 0.3}
    return {"grid": grid, "showlegend": False}


def _suffix(panel: int) -> str:
    return "" if panel == 1 else str(panel)


def _axes(panel: int) -> dict[str, str]:
    return {f"{axis}axis": axis + _suffix(panel) for axis in "xy"}


def _titles(panel: int, across: str, up: str) -> dict[str, Any]:
    return {f"{axis}axis{_suffix(panel)}": {"title": {"text": text}} for axis, text in zip("xy", (across, up))}
