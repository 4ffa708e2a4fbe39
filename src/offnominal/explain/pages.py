"""The page of an explanation, and its few lines for a terminal."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offnominal.explain.anchors import PRECISION
from offnominal.explain.function import Feature
from offnominal.report import style
from offnominal.report.page import Cell, Figure, Quote, Section, Table, Tone, page
from offnominal.words import count, number
lazy from offnominal.explain.explanation import Explanation

_ACROSS = 4  # small plots in a row
_POOR_FIDELITY = 0.7
_Panel = tuple[Feature, list[dict[str, Any]]]  # and its traces


def explanation_page(explanation: Explanation) -> str:
    methods, clock = explanation.methods, explanation.result.clock
    sections = [Section("What was read, and what would be healthy", [_courses(explanation)])]
    if "shap" in methods:
        sections.append(_shap(explanation, methods["shap"]))
    if "lime" in methods:
        sections.append(_lime(explanation, methods["lime"]))
    if "anchors" in methods:
        rule = [Quote(methods["anchors"]["rule"])] if methods["anchors"]["rule"] else []
        sections.append(Section("Anchors", [*rule, _anchor_sentence(explanation)], "a rule that fixes the verdict"))
    if shown := [method.upper() for method in ("pdp", "ice") if method in methods]:
        sections.append(Section(" and ".join(shown), [_curves(explanation)], "had one tag read otherwise"))
    if "rules" in methods:
        sections.append(_rules(methods["rules"]))
    window = explanation.scene.replay.block.time
    facts = [
        ("As read", explanation.text(explanation.value)),
        ("With all suspects healthy", explanation.text(explanation.baseline)),
        ("Replayed", f"{count(len(window), 'row')} from {clock.text(clock.moment(window[0]))}"),
    ]
    title = f"{f'Event {explanation.event.id}' if explanation.event else 'A moment'} of {explanation.result.name}"
    tone: Tone = "alarm" if explanation.past_limit(explanation.value) else "plain"
    return page(title, explanation.verdict, sections, tone=tone, facts=facts, notices=explanation.notices)


def explanation_lines(explanation: Explanation) -> Iterator[str]:
    methods = explanation.methods
    yield explanation.verdict
    for method in ("shap", "lime"):
        if method in methods:
            names, weights = methods[method].get("conditions", {}), [*_telling(methods[method]).items()][:3]
            yield f"  {method.upper()}: " + ", ".join(
                f"{names.get(tag, tag)} ({round(weight, 9):+.3g})" for tag, weight in weights
            )
    if "anchors" in methods:
        yield f"  Anchors: {methods['anchors']['rule'] or 'none'}. {_anchor_sentence(explanation)}"
    if "rules" in methods:
        yield f"  inTrees: {_fidelity(methods['rules'])}"
        rules = methods["rules"]["rules"] if (methods["rules"]["fidelity"] or 0) >= _POOR_FIDELITY else []
        yield from (f"    {_case(rule)}: {'alarm' if rule['alarm'] else 'normal'}" for rule in rules)
    yield from (f"Note: {notice}" for notice in explanation.notices)


def _telling(found: dict[str, Any]) -> dict[str, float]:
    """A method's weights, less those of suspects that were healthy already."""
    return {tag: weight for tag, weight in found["weights"].items() if abs(weight) > 1e-12} or found["weights"]


def _panels(panels: list[_Panel], readings_on: str, across: int, caption: str, name: str) -> Figure:
    """Small plots, each with one suspect's readings on its "x" or "y" axis. A trace's name is in the legend once."""
    across = min(across, len(panels))
    down = -(-len(panels) // across)
    layout: dict[str, Any] = {"annotations": [], "margin": {"t": 56}, "legend": {"y": 1 + 0.16 / down}}
    layout["grid"] = {"rows": down, "columns": across, "pattern": "independent", "xgap": 0.18, "ygap": 0.36}
    data, named = [], set()
    for index, (feature, traces) in enumerate(panels):
        axis = str(index + 1) if index else ""
        title = f"{feature.name} ({feature.unit})" if feature.unit else feature.name
        if feature.states:
            codes = np.unique(np.concatenate([trace[readings_on] for trace in traces]))
            codes = codes[~np.isnan(codes)].tolist()
            layout[f"{readings_on}axis{axis}"] = {"tickvals": codes, "ticktext": list(map(feature.text, codes))}
        place = {"xref": f"x{axis} domain", "yref": f"y{axis} domain", "x": 0, "y": 1, "yanchor": "bottom"}
        layout["annotations"].append(place | {"text": title, "showarrow": False, "font": {"color": style.INK}})
        for trace in traces:
            legend = {"legendgroup": trace["name"], "showlegend": trace["name"] not in named}
            data.append({"mode": "lines", "xaxis": f"x{axis}", "yaxis": f"y{axis}"} | legend | trace)
            named.add(trace["name"])
    return Figure({"data": data, "layout": layout}, caption, 90 + 180 * down, name)


def _courses(explanation: Explanation) -> Figure:
    scene, clock = explanation.scene, explanation.result.clock
    moments = [clock.moment(stamp) for stamp in scene.replay.block.time]
    times = [clock.run(moment)[1] for moment in moments] if clock.runs else moments
    panels = []
    for dial in (scene.dials[explanation.names.index(name)] for name in explanation.leaders[:4]):
        lines = zip(dial.courses, ["healthy", "read"], [style.GREY, style.BLUE])
        traces = [{"x": times, "y": course, "name": name, "line": {"color": colour}} for course, name, colour in lines]
        panels.append((dial.feature, traces))
    caption = (
        "The healthy course is an estimate: of several made from training, the one that the model finds most normal."
    )
    return _panels(panels, "y", 1, caption, "suspects")


def _bars(explanation: Explanation, weights: dict[str, float], labels: list[str], caption: str, name: str) -> Figure:
    values = list(weights.values())
    bars: dict[str, Any] = {
        "type": "bar",
        "orientation": "h",
        "x": values,
        "y": labels,
        "hovertemplate": "%{x:+.3g}<extra></extra>",
    }
    bars["marker"] = {"color": [style.ALARM if value > 0 else style.BLUE for value in values]}
    layout = {
        "xaxis": _effect_axis(explanation),
        "yaxis": {"autorange": "reversed", "type": "category", "ticksuffix": " "},
    }
    return Figure({"data": [bars], "layout": layout | {"margin": {"t": 8}}}, caption, 80 + 22 * len(values), name)


def _effect_axis(explanation: Explanation) -> dict[str, Any]:
    unit = f" ({explanation.target.unit})" if explanation.target.unit else ""
    return {
        "title": {"text": f"effect on {explanation.target.name}{unit}"},
        "zeroline": True,
        "zerolinecolor": style.GREY,
    }


def _shap(explanation: Explanation, found: dict[str, Any]) -> Section:
    tags, run = list(found["weights"]), found["run"]
    caption = (
        f"These add up to the step from {explanation.text(found['baseline'])} to {explanation.text(found['value'])}. "
        f"Worked out by {found['how']}."
    )
    parts = [_bars(explanation, _telling(found), [*_telling(found)], caption, "shap")]
    if run:
        weights, readings = (
            np.array([[each[key][tag] for each in run] for tag in tags]) for key in ("weights", "readings")
        )
        height = (readings - readings.min(axis=1)[:, None]) / np.maximum(np.ptp(readings, axis=1), 1e-300)[:, None]
        scale = {
            "tickvals": [0, 1],
            "ticktext": ["read low", "read high"],
            "thickness": 10,
            "outlinewidth": 0,
        }
        dots = {
            "mode": "markers",
            "x": weights.ravel(),
            "y": np.concatenate([row + _swarm(line, np.ptp(weights)) for row, line in enumerate(weights)]),
        }
        dots["marker"] = {
            "color": height.ravel(),
            "colorscale": [[0, style.BLUE], [1, style.ALARM]],
            "colorbar": scale,
            "size": 6,
        }
        dots["text"] = [f"{each['time']}: {tag} read {number(each['readings'][tag])}" for tag in tags for each in run]
        dots["hovertemplate"] = "%{text}<extra>%{x:+.3g}</extra>"
        rows = {
            "tickvals": list(range(len(tags))),
            "ticktext": [f"{tag} " for tag in tags],
            "range": [len(tags) - 0.4, -0.6],
        }
        layout = {"xaxis": _effect_axis(explanation), "yaxis": rows, "margin": {"t": 8}}
        caption = f"The same suspects at {count(len(run), 'moment')} over the whole run, in alarm and out of it."
        parts.append(Figure({"data": [dots], "layout": layout}, caption, 90 + 32 * len(tags), "beeswarm"))
    return Section("SHAP", parts, "each suspect's fair share")


def _swarm(values: Any, span: float) -> Any:
    """Offsets that fan out dots which would hide each other."""
    bins = np.round(values / (span / 100 or 1))
    before = np.tril(bins[:, None] == bins, -1).sum(axis=1)
    return (before + 1) // 2 * (-1) ** before * min(0.12, 0.7 / (before.max() + 1))


def _lime(explanation: Explanation, found: dict[str, Any]) -> Section:
    quality = "well" if found["fit"] >= 0.6 else "roughly" if found["fit"] >= 0.3 else "poorly, so trust it little"
    lowest, highest = map(explanation.text, found["range"])
    caption = f"Over the samples, {explanation.target.name} ran from {lowest} to {highest}. "
    caption += f"The fit holds {quality} (R² {found['fit']:.2f})."
    labels = [found["conditions"][tag] for tag in _telling(found)]
    return Section(
        "LIME", [_bars(explanation, _telling(found), labels, caption, "lime")], "a linear fit near this moment"
    )


def _anchor_sentence(explanation: Explanation) -> str:
    found = explanation.methods["anchors"]
    side = "past" if explanation.past_limit(explanation.value) else "within"
    held = f"{explanation.target.name} was {side} its limit in {int(found['precision'] * 100)}% of fresh samples"
    if not found["rule"]:
        return f"With no condition at all, {held} near this moment."
    short = f" That is short of the {PRECISION:.0%} sought." if found["precision"] < PRECISION else ""
    return f"Under this rule, {held} (precision). It covers {found['coverage'] * 100:.2g}% of nearby samples.{short}"


def _curves(explanation: Explanation) -> Figure:
    pdp, ice = (explanation.methods.get(method) for method in ("pdp", "ice"))
    panels = []
    for dial in sorted(explanation.scene.dials, key=lambda dial: dial.feature.name not in explanation.leaders):
        tag = dial.feature.name
        grid = (pdp or ice or {})[tag]["grid"]
        thin = {"x": grid, "name": "ICE", "line": {"color": style.GREY, "width": 1}}
        traces = [thin | {"y": curve} for curve in ice[tag]["curves"]] if ice else []
        if pdp:
            traces.append(
                {"x": grid, "y": pdp[tag]["mean"], "name": "PDP", "line": {"color": style.BLUE, "width": 2.5}}
            )
        dashed = {"x": [grid[0], grid[-1]], "name": "limit", "line": {"color": style.ALARM, "width": 1, "dash": "dash"}}
        traces += [dashed | {"y": [limit, limit]} for limit in explanation.limits if np.isfinite(limit)]
        dot = {"x": [dial.observed], "y": [explanation.value], "mode": "markers", "marker": {"color": style.INK}}
        panels.append((dial.feature, [*traces, dot | {"name": "as read"}]))
    caption = (
        f"Each plot is {explanation.target.name} against one tag's reading. An ICE curve holds the other suspects as "
        "read, healthy or in between, and PDP is the mean of those curves. A reading that cannot be judged gives 0."
    )
    return _panels(panels, "x", _ACROSS, caption, "curves")


def _case(rule: dict[str, Any]) -> str:
    return f"if {rule['rule']}" if rule["rule"] else "otherwise"


def _fidelity(found: dict[str, Any]) -> str:
    if not found["rules"]:
        return "The run has too few rows in alarm, or out of it, to learn rules from."
    poor = " Simple rules say little about these alarms." if found["fidelity"] < _POOR_FIDELITY else ""
    return (
        f"Fidelity on held-out time is {found['fidelity']:.0%}; chance is 50%, and the whole forest reaches "
        f"{found['forest_fidelity']:.0%}.{poor}"
    )


def _rules(found: dict[str, Any]) -> Section:
    rows = [
        [_case(rule), Cell("alarm", tone="alarm") if rule["alarm"] else "normal", rule["rows"], rule["right"]]
        for rule in found["rules"]
    ]
    table = [Table(["The first rule that holds", "Says", "Held-out rows", "Right"], rows)] if rows else []
    return Section("inTrees", [*table, _fidelity(found)], "rules for the alarms of this run that are like this one")
