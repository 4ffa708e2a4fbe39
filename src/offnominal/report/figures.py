"""The score over time, and an event's suspects against their bands. The report and the dashboard both draw these."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from offnominal.alarms.events import Event
from offnominal.arrays import Array, spans
from offnominal.data.clock import Clock
from offnominal.data.schema import Schema
from offnominal.report.page import Figure
from offnominal.report.style import ALARM, BLUE, GOOD, GREY, INK, MUTED, WARNING, tint
from offnominal.report.thinning import Thinning
from offnominal.words import SECOND

_SCORE_POINTS = 4000
_MOST_NUMBERED = 30  # events whose marker shows their number
_LOWEST_SCORE = 0.03
_PANEL, _SCORE_PANEL, _PANEL_GAP, _MARGINS = 130, 60, 30, 84  # pixels
_STRETCHES = {
    "trained": ("Trained on", tint(GOOD, 0.12)),
    "stopped": ("Stopped", tint(GREY, 0.3)),
    "alarm": ("In alarm", tint(ALARM, 0.16)),
}


class Panel(NamedTuple):
    title: str
    trend: pl.DataFrame  # observed, expected, low and high, on the same rows as the score
    states: tuple[str, ...] = ()


def anchor(event: Event) -> str:
    return f"event-{event.id}"


def score_figure(
    scores: pl.DataFrame, events: Sequence[Event], schema: Schema, clock: Clock, *, calm: bool = False
) -> Figure:
    """Runs are laid side by side, without the made-up time between them. A `calm` figure has its events in grey."""
    stamps = scores["time"].to_physical().to_numpy()
    axis: dict[str, Any] = {"type": "date"}
    x, step = clock.wall(stamps) / 1000, schema.step / 1000
    if clock.runs:
        firsts = np.flatnonzero(scores["run"].is_first_distinct().to_numpy())
        run = np.searchsorted(firsts, np.arange(len(stamps)), "right") - 1
        x, step = np.arange(len(stamps)) + run * max(len(stamps) / len(firsts) / 20, 10.0), 1.0
        named = firsts[:: -(-len(firsts) // 12)]
        axis = {"tickvals": x[named].tolist(), "ticktext": [name[-24:] for name in scores["run"].gather(named)]}
        if len(firsts) == 1:
            x, step, axis = scores["seconds"].to_numpy(), schema.step / SECOND, {"ticksuffix": " s"}

    thinning = Thinning(x, _SCORE_POINTS, step * schema.gap / schema.step)
    score = thinning.line(scores["score"].to_numpy())
    looks = _STRETCHES | ({"alarm": ("Was in alarm", tint(MUTED, 0.1))} if calm else {})
    traces = [_shading(x, scores[name].to_numpy(), step, *look) for name, look in looks.items() if scores[name].any()]
    traces.append(_score_line(score) | ({"hovertemplate": "%{y:.3~r}"} if clock.runs else {}))
    for data, name, colour, symbol in (
        (False, "Event", MUTED if calm else ALARM, "triangle-down"),
        (True, "Data event", MUTED if calm else WARNING, "diamond"),
    ):
        if chosen := [event for event in events if (event.kind == "data") == data]:
            rows = np.searchsorted(stamps, [clock.stamp(event.start) for event in chosen]).clip(max=len(x) - 1)
            numbered = not data and len(chosen) <= _MOST_NUMBERED
            roomy = np.diff(x[rows], prepend=-np.inf) > np.ptp(x) / 70
            numbers = [str(event.id) * room for event, room in zip(chosen, roomy.tolist())]
            traces.append(
                {"x": x[rows], "y": [0.03 if data else 0.92] * len(rows), "yaxis": "y2", "name": name, "meta": "links"}
                | {"mode": "markers+text" if numbered else "markers", "cliponaxis": False, "hoverinfo": "text"}
                | {"marker": {"color": colour, "symbol": symbol, "size": 9}, "customdata": list(map(anchor, chosen))}
                | {"text": numbers, "textposition": "top center", "textfont": {"size": 11}}
                | {"hovertext": [f"Event {event.id}: {event.summary[:120]}" for event in chosen]}
            )
    layout = {
        "xaxis": axis | {"showgrid": bool(clock.runs), "range": [float(x.min() - step), float(x.max() + step)]},
        "yaxis": _score_axis(score, headroom=0.16) | {"title": {"text": "Score"}},
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
        "shapes": [_limit("y")],
        "annotations": [_label("limit", 0, "y") | {"x": 1, "yanchor": "middle", "font": {"color": MUTED}}],
        "margin": {"r": 48},
        "legend": {"traceorder": "normal"},
        "showlegend": True,
    }
    return Figure({"x": thinning.x, "data": traces, "layout": layout}, height=300, name="score")


def event_figure(
    event: Event, scores: pl.DataFrame, panels: Sequence[Panel], points: int, schema: Schema, clock: Clock
) -> Figure:
    """The score and each panel over the same rows, with the event shaded."""
    stamps, start = scores["time"].to_physical().to_numpy(), clock.stamp(event.start)
    if clock.runs:
        origin, unit, axis = start - clock.run(event.start)[1] * SECOND, SECOND, {"ticksuffix": " s"}
    else:  # the clock as it stood at the start, so that a change to winter time folds no line back
        origin, unit, axis = start - clock.wall(np.array([start]))[0], 1000, {"type": "date"}
    thinning = Thinning((stamps - origin) / unit, points, schema.gap / unit)
    last = clock.stamp(event.end) if event.end else stamps[-1]
    x0, x1 = (float((stamp - origin) / unit) for stamp in (start - schema.step / 2, last + schema.step / 2))
    shade = {"type": "rect", "x0": x0, "x1": x1, "yref": "paper", "y0": 0, "y1": 1, "layer": "below"}

    height = len(panels) * (_PANEL + _PANEL_GAP) + _SCORE_PANEL
    score = thinning.line(scores["score"].to_numpy())
    traces, labels = [_score_line(score)], [_label("Score", _SCORE_PANEL / height, "paper")]
    layout = {
        "xaxis": axis | {"showgrid": False},
        "yaxis": _score_axis(score, headroom=0.05, ticks=3) | {"domain": [0, _SCORE_PANEL / height]},
        "shapes": [shade | {"fillcolor": tint(ALARM, 0.07), "line": {"width": 0}}, _limit("y")],
        "annotations": labels,
        "hovermode": "x",
        "legend": {"traceorder": "reversed"},
    }
    for index, panel in enumerate(panels):
        top = height - index * (_PANEL + _PANEL_GAP)
        scale = (
            {"tickvals": list(range(len(panel.states))), "ticktext": panel.states}
            if panel.states
            else _reading_axis(panel.trend)
        )
        layout[f"yaxis{index + 2}"] = {"domain": [(top - _PANEL) / height, top / height], "nticks": 5} | scale
        labels.append(_label(panel.title, top / height, "paper"))
        for trace in _band_traces(panel, thinning):
            legend = {"legendgroup": trace["name"]} | ({"showlegend": False} if index else {})
            traces.append(trace | legend | {"yaxis": f"y{index + 2}", "mode": "lines"})
    return Figure({"x": thinning.x, "data": traces, "layout": layout}, height=height + _MARGINS, name=anchor(event))


def _band_traces(panel: Panel, thinning: Thinning) -> list[dict[str, Any]]:
    observed, expected, low, high = (panel.trend[name].to_numpy() for name in ("observed", "expected", "low", "high"))
    # Single precision halves the file, but would blur a large, steady tag such as a totaliser.
    known = observed[np.isfinite(observed)]
    fine = len(known) > 0 and (np.ptp(known) < 1e-3 * np.abs(known).max() or np.abs(known).max() > 1e30)
    with np.errstate(over="ignore"):
        observed, expected, low, high = (
            values.astype(np.float64 if fine else np.float32)
            for values in (thinning.line(observed), thinning.line(expected), *thinning.band(low, high))
        )
    shape = {"shape": "hv"} if panel.states else {}
    edge = {"name": "Expected range", "line": {"width": 0}, "hoverinfo": "skip"}
    band = [
        edge | {"y": low, "showlegend": False},
        edge | {"y": high, "fill": "tonexty", "fillcolor": tint(BLUE, 0.18)},
    ]
    return [
        *(band if np.isfinite(low).any() and not panel.states else []),
        {"y": expected, "name": "Expected", "line": {"color": tint(BLUE, 0.8), "width": 1} | shape},
        {"y": observed, "name": "Reading", "line": {"color": INK, "width": 1.5} | shape},
    ]


def _reading_axis(trend: pl.DataFrame) -> dict[str, Any]:
    """A band that is very wide for a row or two, as when a filter restarts, must not flatten the rest."""
    lines, edges = (
        np.concatenate([trend[name] for name in names]) for names in (("observed", "expected"), ("low", "high"))
    )
    edges = edges[np.isfinite(edges)]
    shown = np.r_[lines[np.isfinite(lines)], np.quantile(edges, [0.02, 0.98]) if len(edges) else []]
    margin = 0.08 * np.ptp(shown)
    return {"range": [float(shown.min() - margin), float(shown.max() + margin)]} if margin else {}


def _score_line(score: Array) -> dict[str, Any]:
    y = score.clip(_LOWEST_SCORE, 1e30).astype(np.float32)
    return {"y": y, "name": "Score", "mode": "lines", "line": {"color": MUTED, "width": 1}, "showlegend": False}


def _score_axis(score: Array, headroom: float, ticks: int = 7) -> dict[str, Any]:
    known = score[~np.isnan(score)].clip(_LOWEST_SCORE, 1e30)
    low, high = np.log10([known.min(initial=0.5), known.max(initial=2)]).tolist()
    ladders = ([1, 2, 5], [1, 3], [1])
    marks = next((ladder for ladder in ladders if len(ladder) * (high - low) <= ticks), [1])
    stride = int((high - low) // ticks) + 1
    values = [mark * 10.0**power for power in range(-2, int(high) + 2) if power % stride == 0 for mark in marks]
    labels = {"tickvals": values, "ticktext": [f"{value:g}" for value in values], "hoverformat": ".3~r"}
    return {"type": "log", "range": [low - 0.02, high + headroom * (high - low)], "fixedrange": True} | labels


def _shading(x: Array, flags: Array, step: float, name: str, colour: str) -> dict[str, Any]:
    """Flagged rows as full-height strips. Strips that a screen could not tell apart are merged."""
    rows = np.array(spans(flags))
    left, right = x[rows[:, 0]] - step / 2, x[rows[:, 1] - 1] + step / 2
    least = np.ptp(x) / _SCORE_POINTS
    apart = left[1:] - right[:-1] > least
    left, right = left[np.r_[True, apart]], right[np.r_[apart, True]]
    corners = np.column_stack([left, np.maximum(right, left + least)]).repeat(2, axis=1).ravel()
    strips = {"x": corners, "y": np.resize(np.array([0, 1, 1, 0], np.float32), len(corners)), "yaxis": "y2"}
    return strips | {"name": name, "mode": "none", "fill": "tozeroy", "fillcolor": colour, "hoverinfo": "skip"}


def _limit(axis: str) -> dict[str, Any]:
    line = {"color": MUTED, "width": 1, "dash": "dot"}
    return {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "yref": axis, "y0": 1, "y1": 1, "line": line}


def _label(text: str, y: float, axis: str) -> dict[str, Any]:
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": axis, "y": y, "yanchor": "bottom"}
    return place | {"text": text, "showarrow": False, "font": {"color": INK}}
