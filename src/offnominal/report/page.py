"""The shell of every page: one HTML file that opens offline, prints well and keeps users' text as text.

    html = page(
        "Evaluation of town.model",
        "7 of 7 attacks were caught.",
        [
            Section("Scores", ["A paragraph.", Figure({"data": [{"x": times, "y": scores}], "layout": {}})]),
            Section("Attacks", [Table(["Attack", "Delay"], [["A1", Cell("2 hours", order=7200)]])]),
        ],
    )

Pass every string as it is: the page escapes it, in figures too. Colours are in `report.style`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from offnominal.report.plotting import encode
from offnominal.report.style import COLOURS, LAYOUT
from offnominal.words import number

Tone = Literal["plain", "good", "warning", "alarm"]


@dataclass(frozen=True)
class Figure:
    """A plotly figure as a plain dict of `data` and `layout`, drawn when it scrolls into view.

    Series may be lists, numpy arrays or polars series. Times are shown as their wall clock read. A newline breaks a
    label; the only markup that survives is `<br>` and `<extra>` in a hover or text template.
    """

    spec: dict[str, Any]
    caption: str = ""
    height: int = 320  # pixels
    name: str = "figure"  # of the PNG or SVG that the reader downloads


@dataclass(frozen=True)
class Cell:
    """A table cell that is more than a string, a number or None."""

    text: str
    order: float | None = None  # what its column sorts by; a cell that has one is set as a number
    anchor: str = ""  # of a section to link to
    tone: Tone = "plain"
    bar: float | None = None  # from 0 to 1, drawn under the text
    link: str = ""  # the relative URL of another page, already percent-encoded


@dataclass(frozen=True)
class Table:
    """Sorts by any column at a click."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | str | float | None]]
    caption: str = ""


@dataclass(frozen=True)
class Quote:
    """Text kept as it is, in a fixed-width font: log lines, a command, a rule."""

    text: str


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it. A string is a paragraph, and sections may nest."""

    title: str
    parts: Sequence[str | Figure | Table | Quote | Section]
    note: str = ""  # in small print beside the title
    anchor: str = ""
    folded: bool | None = None  # True or False makes it a card that the reader can open and close
    tone: Tone = "plain"


def page(
    title: str,
    lead: str,
    sections: Sequence[Section],
    *,
    tone: Tone = "plain",
    facts: Sequence[tuple[str, str]] = (),
    notices: Sequence[str] = (),
    plotly: str | None = None,
) -> str:
    """The whole HTML. `lead` is the verdict, whose first sentence is the headline; `facts` are (label, value).

    `plotly` is the relative URL of a copy of `plotly_js()` that many pages share. Without it the page holds its own.
    """
    header = {"title": title, "lead": lead, "tone": tone, "facts": facts, "notices": notices}
    html = fill("page.html", sections=sections, plotly=plotly, **header)
    if plotly or not any(map(_draws, sections)):
        return html
    # Not through the template, whose copies of these 5 MB would take longer than the rest of a small page.
    content, end, scripts = html.rpartition("</main>")
    return "".join([content, end, "<script>", plotly_js(), "</script>", scripts])


def fill(template: str, **values: Any) -> str:
    """Fill one of the templates in `assets`."""
    return _environment().get_template(template).render(values)


@cache
def plotly_js() -> str:
    return (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")


def _draws(part: object) -> bool:
    return any(map(_draws, part.parts)) if isinstance(part, Section) else isinstance(part, Figure)


def _cell(value: Cell | str | float | None) -> Cell:
    if isinstance(value, Cell):
        return value
    if value is None or value != value:
        return Cell("–")
    if isinstance(value, str):
        return Cell(value)
    return Cell(f"{value:,.0f}" if float(value).is_integer() and abs(value) < 1e12 else number(value), float(value))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("offnominal.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"cell": _cell, "encode": encode, "kind": lambda part: type(part).__name__}
    environment.globals |= {"colours": COLOURS, "layout": LAYOUT}
    return environment
