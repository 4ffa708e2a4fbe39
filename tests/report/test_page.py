import subprocess
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from offnominal.report.page import Cell, Figure, Quote, Section, Table, page
from offnominal.report.plotting import encode
from tests.browser import draw_all, opened

ODD = '</script><b>&amp; <a href="x">{{ 1 }}'


def test_a_page_keeps_text_as_text_sorts_unfolds_and_downloads():
    bars = {"type": "bar", "x": [ODD, "b"], "y": np.array([1.0, np.nan]), "name": ODD, "showlegend": True}
    figure = Figure({"data": [bars], "layout": {"title": {"text": ODD}}}, ODD, name="bars")
    table = Table([ODD, "n"], [[ODD, 10], [Cell("far", anchor="far"), 9.5], ["c", None]])
    sections = [Section(ODD, [ODD, Quote(ODD), table, figure, Section("Far", [figure], anchor="far", folded=True)])]
    with opened(page(ODD, ODD, sections, facts=[(ODD, ODD)], notices=[ODD])) as shown:
        shown.wait_for_selector(".gtitle")
        for place in ("h1", "h2", "dd", "li", "pre", "td", "figcaption span", ".gtitle", ".legendtext", ".xtick"):
            assert shown.locator(place).first.text_content() == ODD
        shown.click("th.number button")
        assert shown.locator("td.number").all_text_contents() == ["–", "9.5", "10"]
        assert shown.locator(".gtitle").count() == 1
        shown.click("td a")
        shown.wait_for_selector("#far .gtitle")
        for kind, start in (("PNG", b"\x89PNG"), ("SVG", b"<svg")):
            with shown.expect_download() as download:
                shown.locator(f"button:text('{kind}')").first.click()
            assert download.value.suggested_filename == f"bars.{kind.lower()}"
            assert download.value.path().read_bytes().startswith(start)
        assert draw_all(shown) == 2


def test_the_browser_check_notices_an_error():
    with pytest.raises(AssertionError, match="console errors"), opened("<script>missing()</script>"):
        pass


def test_figures_show_wall_clock_times_and_keep_only_template_markup():
    noon = datetime(2024, 7, 1, 12, tzinfo=ZoneInfo("Europe/Oslo"))
    trace = {"x": pl.Series([noon]), "z": np.array([[1, np.inf]]), "name": "<br>\n", "hovertemplate": "<i><br>"}
    assert encode(trace) == {
        "x": ["2024-07-01 12:00:00"],
        "z": [[1.0, None]],
        "name": "&lt;br&gt;<br>",
        "hovertemplate": "&lt;i&gt;<br>",
    }


def test_making_a_page_loads_no_graph_objects():
    code = "import sys, offnominal.report.page as p; p.page('a', 'b', []); print('plotly.graph_objs' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_page_without_a_figure_leaves_plotly_out():
    assert len(page("a", "b", [Section("c", [Table(["d"], [[1]])])])) < 20_000
