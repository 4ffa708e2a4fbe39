"""The pages of an evaluation, and the tables that the command also prints."""

from itertools import groupby
from typing import Any

from offnominal.evaluate.faults import FAULTS
from offnominal.evaluate.histogram import BIN_EDGES, Histogram
from offnominal.evaluate.thresholds import WARNING, ThresholdTable
from offnominal.report import style
from offnominal.report.page import Cell, Figure, Section, Table, page
from offnominal.words import SECOND, count, duration, number
lazy from offnominal.evaluate.evaluation import Evaluation
lazy from offnominal.evaluate.sensitivity import Catch, Sensitivity

_MOST_EVENTS = 200
_SHARES = {"precision": "Precision", "recall": "Recall", "f1": "F1", "false_alarm_rate": "False-alarm rate", "ap": "AP"}
_SHARES |= {"etap": "eTaP", "etar": "eTaR", "vus_pr": "VUS-PR", "batadal": "BATADAL score"}
_COLOURS = {"caught": style.BLUE, "missed": style.ALARM, "false alarm": style.SERIES[1], "passed": style.GREY}


def evaluation_page(evaluation: Evaluation) -> str:
    figures = evaluation.figures
    note = "Each row counts by itself: one alarm in an event earns no credit for the event's other rows."
    if evaluation.first.by_key:
        note = "Each key counts once. Its score is the peak of the event that names it, and 0 if none does."
    sections = [
        Section("Figures", [figures_table(evaluation), note]),
        Section("Confidence", [_histograms(evaluation.histograms)], "how far each verdict was from the threshold"),
    ]
    if evaluation.events:
        tables = [Section(f"Limits on {table.of}", [_thresholds(evaluation, table)]) for table in evaluation.tables]
        sections.append(Section("Events against limits", [WARNING, *tables], evaluation.first.name))
    unit = "keys" if evaluation.first.by_key else "rows"
    facts = [
        (f"{name.capitalize()}, {unit}", f"{figures[key]:,}") for name, key in zip(_COLOURS, ["tp", "fn", "fp", "tn"])
    ]
    return page("Evaluation", evaluation.verdict, sections, facts=facts, notices=evaluation.notices)


def figures_table(evaluation: Evaluation) -> Table:
    """A row for each figure that is defined, and a column for each detector and baseline."""
    named = evaluation.detectors | evaluation.baselines

    def row(title: str, key: str, spell: Any) -> list[Cell | str | None]:
        return [title, *(None if each[key] is None else Cell(spell(each), each[key]) for each in named.values())]

    def delay(each: dict[str, Any]) -> str:
        return _delay(each["delay_seconds"]) if evaluation.first.step else count(each["delay_rows"], "row")

    rows = [
        row("Events caught", "caught", "{0[caught]:,} of {0[events]:,}".format),
        row("Median delay", "delay_rows", delay),
        row("False events", "false_events", "{0[false_events]:,}".format),
        row("False events a day", "false_events_per_day", lambda each: number(each["false_events_per_day"])),
        *(row(title, key, f"{{0[{key}]:.3f}}".format) for key, title in _SHARES.items()),
    ]
    return Table(["", *named], [cells for cells in rows if any(cells[1:])])


def _histograms(histograms: dict[str, Histogram]) -> Figure:
    """A column for each detector: abnormal rows above, and normal rows below."""
    data: list[dict[str, Any]] = []
    layout: dict[str, Any] = {"barmode": "stack", "bargap": 0.08, "shapes": [], "legend": {"traceorder": "normal"}}
    centres = (BIN_EDGES[1:] + BIN_EDGES[:-1]) / 2
    for index, (name, drawn) in enumerate(histograms.items()):
        axis = str(index + 1) if index else ""
        low, high = map(number, drawn.reach)
        layout[f"xaxis{axis}"] = {
            "domain": [(index + 0.06 * (index > 0)) / len(histograms), (index + 1) / len(histograms)],
            "anchor": "y2",
            "range": [-1.03, 1.03],
            "tickvals": [-1, -0.5, 0, 0.5, 1],
            "ticktext": ["−1", "−0.5", "threshold", "0.5", "1"],
            "title": {"text": f"{name}\nfrom {low} short of the threshold to {high} past it"},
        }
        line = {"color": style.INK, "width": 1, "dash": "dash"}
        layout["shapes"].append(
            {"type": "line", "xref": f"x{axis}", "yref": "paper", "line": line} | {"x0": 0, "x1": 0, "y0": 0, "y1": 1}
        )
        for verdict, group in drawn.groups.items():
            bars: dict[str, Any] = {
                "type": "bar",
                "x": centres,
                "y": group.shares,
                "marker": {"color": _COLOURS[verdict]},
            }
            bars |= {"name": verdict, "legendgroup": verdict, "showlegend": not index, "xaxis": f"x{axis}"}
            bars |= {"hovertemplate": f"%{{y:.2%}} here<extra>{verdict}: {group.rows:,} in all</extra>"}
            data.append(bars | {"yaxis": "y" if verdict in ("caught", "missed") else "y2"})
    share = {"tickformat": ".0%", "rangemode": "tozero"}
    layout["yaxis"] = share | {"domain": [0.54, 1], "title": {"text": "share of abnormal"}}
    layout["yaxis2"] = share | {"domain": [0, 0.46], "title": {"text": "share of normal"}}
    caption = "Each side has its own scale. Outliers are in the outermost bars."
    return Figure({"data": data, "layout": layout}, caption, 460, "confidence")


def _thresholds(evaluation: Evaluation, table: ThresholdTable) -> Table:
    rows: list[list[Cell | str | float | None]] = []
    for event, caught in zip(evaluation.events[:_MOST_EVENTS], table.caught):
        late = event["delay_rows"]
        alarm = (
            Cell("missed", tone="alarm") if late is None else f"after {evaluation.span(late)}" if late else "at once"
        )
        marks = [Cell("caught", 1) if hit else Cell("missed", 0, tone="alarm") for hit in caught]
        rows.append([event["start"], alarm, *marks])
    rows.append(["Events caught", "", *map(sum, zip(*table.caught))])
    rows += [["Normal rows past the limit", "", *table.false_rows], ["False events", "", *table.false_events]]
    limits = [f"{limit:g} {table.unit}".rstrip() for limit in table.limits]
    caption = f"The first {_MOST_EVENTS} events are listed." if len(table.caught) > _MOST_EVENTS else ""
    return Table(["Event begins", "Alarm as set", *limits], rows, caption)


def sensitivity_page(sensitivity: Sensitivity) -> str:
    method = (
        f"Each fault was put into one tag for {duration(sensitivity.fault_length)}, in five healthy places, and counts "
        "as caught if four of them alarm. A drift's size is the offset that it ends at. The plant does not react to a "
        "simulated fault, as a control loop would to a real one."
    )
    sections = [Section("Smallest fault caught, and how late", [catches_table(sensitivity), method])]
    return page("Simulated faults", sensitivity.verdict, sections, notices=sensitivity.notices)


def catches_table(sensitivity: Sensitivity) -> Table:
    faults = [fault for fault in FAULTS if any(catch.fault == fault for catch in sensitivity.catches)]
    rows = []
    for tag, catches in groupby(sensitivity.catches, lambda catch: catch.tag):
        cells = {catch.fault: _catch(catch) for catch in catches}
        rows.append([tag, *map(cells.get, faults)])
    return Table(["Tag", *map(str.capitalize, faults)], rows)


def _catch(catch: Catch) -> Cell:
    if catch.delay_seconds is None:
        return Cell("missed", 1e300, tone="alarm")
    when = f"after {_delay(catch.delay_seconds)}" if catch.delay_seconds else "at once"
    if catch.size is None:
        return Cell(when, catch.delay_seconds)
    size = f"{'≤ ' if catch.at_most else ''}{number(float(f'{catch.size:.2g}'))} {catch.unit}".rstrip()
    return Cell(f"{size} {when}", catch.noise_deviations)


def _delay(seconds: float) -> str:
    return duration(seconds * SECOND) if seconds else "at once"
