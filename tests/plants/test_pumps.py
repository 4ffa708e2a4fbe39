import json

import numpy as np
import polars as pl
import pytest

from offnominal.plants.pumps import network, readings, simulate
from tests.browser import draw_all, opened


def inputs(lines):
    speeds, sources = network.numbered("SPEED", lines), network.numbered("SOURCE", lines)
    return {"COLLECTOR": 1.25} | dict.fromkeys(speeds, 2725) | dict.fromkeys(sources, 1)


def test_the_reference_point():
    outputs = simulate(**inputs(4))
    flows, pressures = ([outputs[name] for name in network.numbered(stem, 4)] for stem in ("FLOW", "PRESSURE"))
    assert flows == pytest.approx([63.31, 65.50, 56.74, 61.99], abs=0.005)
    assert pressures == pytest.approx([274.26, 264.42, 303.59, 280.12], abs=0.005)


@pytest.mark.parametrize("lines", [1, 4, 7, 40])
def test_any_number_of_lines_balances_for_arrays_as_for_numbers(lines):
    generator = np.random.default_rng(0)
    points, sources = readings.operating_points(generator, 200, lines), readings.source_pressures(generator, lines)
    outputs = simulate(**points, **sources)
    assert len(outputs) == 2 * lines + 1
    assert outputs["FLOW"] == pytest.approx(sum(outputs[name] for name in network.numbered("FLOW", lines)))
    last = simulate(**{name: values[-1] for name, values in points.items()}, **sources)
    assert last == pytest.approx({name: values[-1] for name, values in outputs.items()})


def test_more_lines_crowd_each_other():
    assert simulate(**inputs(40))["FLOW1"] < simulate(**inputs(4))["FLOW1"] - 3


def test_faults_cost_their_own_line_its_flow():
    healthy, faulty = simulate(**inputs(4)), simulate(**inputs(4), LEAK1=10, WEAR2=0.1)
    assert faulty["FLOW1"] == pytest.approx(healthy["FLOW1"] - 10, abs=0.3)
    assert faulty["FLOW2"] < healthy["FLOW2"] - 3
    assert faulty["FLOW3"] == pytest.approx(healthy["FLOW3"], abs=0.1)


def test_the_demo_catches_each_fault_and_draws_the_article(command, tmp_path):
    ran = command("demo", "pumps", "-o", tmp_path, "--json")
    events, labels = json.loads(ran.out)["events"], pl.read_csv(tmp_path / "test.events.csv")
    assert [event["kind"] for event in events] == ["process", "process", "sensor"]
    for event, (start, end, tags) in zip(events, labels.iter_rows()):
        assert start <= event["start"] <= end
        assert event["suspects"][0]["tag"] in tags.split("|")
    with opened(tmp_path / "bands.html") as page:
        assert draw_all(page) == 9
        assert "An asymmetric case" in page.inner_text("main")
