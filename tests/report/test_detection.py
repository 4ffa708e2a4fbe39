import csv
import json
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal.alarms.events import Event, Suspect
from offnominal.report.details import event_figures
from offnominal.report.detection import notebook, render
from offnominal.report.exports import spreadsheet
from offnominal.report.page import plotly_js
from offnominal.report.thinning import Thinning
from tests.browser import draw_all, opened
from tests.report.plant import START, faulty, plant

ODD = "</script><b>"


@pytest.fixture(scope="module")
def model():
    return offnominal.fit(plant(3000).rename({"level": ODD}))


@pytest.fixture(scope="module")
def result(model):
    data = faulty(plant(6000), "level", (3500, 3600), (4500, 4550))
    data = faulty(data, "flow", (5200, 5300))
    return model.detect(faulty(data, "heat", (5700, 5720), by=np.nan).rename({"level": ODD}))


def test_the_report_opens_offline_with_the_verdict_first_and_a_tag_stays_text(result, tmp_path):
    with opened(result.report(tmp_path / "report.html")) as page:
        assert page.text_content("h1") == result.verdict
        assert draw_all(page) == 1 + len(result.alarms)
        assert page.locator("main b").all_text_contents() == ["offnominal"]
        first = next(event for event in result.alarms if event.suspects[0].tag == ODD)
        assert ODD in page.locator(f"#event-{first.id} .annotation-text").all_text_contents()
        assert {"Trained on", "In alarm", "Data event"} <= set(page.locator(".legendtext").all_text_contents())
        assert page.locator("section:has(> h2:text('Events')) tbody tr").count() == len(result.events)
        repeats = page.locator("section:has(> h2:text('Repeats')) td").all_text_contents()
        assert repeats[0].startswith(ODD) and repeats[1] == "2"
        assert page.pdf().startswith(b"%PDF")


def test_a_notebook_shows_the_report_in_a_frame(result):
    with opened(f"<h1>Notebook</h1>{notebook(result)}") as page:
        frame = page.frame_locator("iframe")
        frame.locator(".legendtext").first.wait_for()
        assert frame.locator("h1").text_content() == result.verdict


def test_an_event_is_drawn_with_time_before_and_after(result):
    event = result.alarms[0]
    spec = event_figures(result, [event])[event.id].spec
    times = spec["x"].astype("datetime64[ms]")
    assert times[0].item() < event.start - timedelta(seconds=30) and times[-1].item() > event.end + timedelta(
        seconds=30
    )
    reading = next(trace for trace in spec["data"] if trace["name"] == "Reading")
    trend = result.trend(event.suspects[0].tag).filter(pl.col("time").is_between(times[0].item(), times[-1].item()))
    np.testing.assert_allclose(reading["y"], trend["observed"], rtol=1e-6)


def test_stopped_time_and_quoted_lines_are_shown():
    data = plant(3000).with_columns(on=(pl.int_range(3000) % 1000 < 900).cast(pl.Float64))
    found = offnominal.fit(data, running="on == 1").detect(faulty(data, "level", (1500, 1600)))
    found.events[0] = replace(found.events[0], notes=("<i>disk failed",), keys=("job 7",))
    page = render(found)
    assert '"name":"Stopped"' in page and "<pre>&lt;i&gt;disk failed</pre>" in page and "About job 7." in page


def test_each_run_gets_a_verdict_in_a_page_that_shares_plotly(tmp_path):
    for seed, name in enumerate(("train", "good", "bad")):
        data = faulty(plant(2000, seed), "level", *[(900, 1000)] * (name == "bad"))
        data.with_columns(time=pl.int_range(2000)).write_csv(tmp_path / f"{name}.csv")
    found = offnominal.fit(tmp_path / "train.csv").detect([tmp_path / "good.csv", tmp_path / "bad.csv"])
    (shared := tmp_path / "shared.js").write_text(plotly_js(), "utf-8")
    with opened(report := found.write(tmp_path, plotly=shared.name), beside=[shared]) as page:
        assert draw_all(page) == 2 and report.stat().st_size < 200_000
        rows = page.locator("section:has(> h2:text('Runs')) tbody tr").all_inner_texts()
    assert sorted(row.split("\t")[:2] for row in rows) == [["bad", "alarm"], ["good", "normal"]]
    row = next(csv.DictReader((tmp_path / "events.csv").open(encoding="utf-8-sig")))
    assert row["run"] == "bad" and 900 <= float(row["start"]) < 910


@pytest.mark.parametrize("rows", [0, 1, 500])
def test_a_result_with_nothing_in_it_still_has_a_page(model, rows):
    found = model.monitor().update(plant(4000).rename({"level": ODD}).tail(500).head(max(rows, 1)))
    found = replace(found, scores=found.scores.head(rows))
    assert "<h1>No" in render(found) and "What happened" not in render(found)


def test_a_million_rows_and_500_events_stay_under_15_mb(model):
    found = model.detect(plant(1_000_000).rename({"level": ODD}))
    suspects = [Suspect(tag, 0.25, 1.0, 2.0, 1.5, 2.5, "", "plant") for tag in model.tags]
    starts = (START + timedelta(seconds=2000 * index + 500) for index in range(500))
    events = [
        Event(index + 1, start, start + timedelta(seconds=900), "process", "x" * 120, suspects, 3.0)
        for index, start in enumerate(starts)
    ]
    page = render(replace(found, events=events))
    assert page.count("<figure ") == 501 and len(page.encode()) < 15e6


def test_thinning_keeps_peaks_in_order_and_leaves_gaps_open():
    x = np.r_[np.arange(50_000.0), 90_000 + np.arange(50_001.0)]
    values = np.zeros(len(x))
    values[[777, 778, 60_000]] = 9, -4, np.nan
    thinning = Thinning(x, 200, gap=5)
    line = thinning.line(values)
    assert len(line) == len(thinning.x) <= 204 and line[:2].tolist() == [9, -4]
    assert np.isnan(line).sum() == 2 and np.ptp(thinning.x[np.isnan(line)]) >= 40_000
    low, high = thinning.band(values - 1, values + 1)
    assert (low.min(), high.max()) == (-5, 10) and (low == high).tolist() == np.isnan(line).tolist()


def test_exports_agree_and_are_in_the_plants_time(tmp_path):
    zoned = pl.col("time").dt.replace_time_zone("Asia/Tokyo")
    data = faulty(plant(4000), "level", (3500, 3600)).rename({"level": "=1+1"}).with_columns(zoned)
    found = offnominal.fit(data.head(3000)).detect(data.tail(1000))
    found.write(tmp_path)
    (event,) = json.loads((tmp_path / "events.json").read_text())["events"]
    (row,) = csv.DictReader((tmp_path / "events.csv").open(encoding="utf-8-sig"))
    assert datetime.fromisoformat(row["start"]).isoformat() + "+09:00" == event["start"]
    assert int(row["seconds"]) == found.scores["alarm"].sum()
    assert row["tag"] == "'=1+1" and row["summary"].startswith("'=1+1")
    assert pl.read_parquet(tmp_path / "scores.parquet").equals(found.scores)


def test_no_text_becomes_a_formula_and_numbers_stay_numbers():
    cells = ["-A", " @b", "a;=c", "a; d", "e\n=f", -1.5, None]
    assert spreadsheet(["+h"], [cells]).decode("utf-8-sig") == "'+h\r\n'-A,' @b,a;'=c,a; d,e =f,-1.5,\r\n"
