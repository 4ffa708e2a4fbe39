import json
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal import InputError
from offnominal.evaluate.measures import Confusion
from offnominal.plants.grid import Attack, Grid, campaign, dynamics, read_network, read_profile, rules, scenario
from offnominal.plants.grid.attacks import KINDS, LENGTH

BUSES = "bus,area,load_mw,gen_mw\n1,1,100,300\n2,1,100,0\n3,2,200,100\n4,3,200,150\n5,3,0,0\n6,3,0,50\n"
BRANCHES = "from_bus,to_bus,x_pu\n1,2,0.05\n1,2,0.1\n2,3,0.08\n1,3,0.1\n3,5,0.06\n5,4,0.04\n4,1,0.09\n6,5,0.02\n"


@pytest.fixture
def tables(tmp_path):
    def write(buses=BUSES, branches=BRANCHES):
        (tmp_path / "buses.csv").write_text(buses)
        (tmp_path / "branches.csv").write_text(branches)
        return tmp_path / "buses.csv", tmp_path / "branches.csv"

    return write


@pytest.fixture
def load_file(tmp_path):
    times = [datetime(2023, 5, 1) + timedelta(hours=hour) for hour in range(5)]
    pl.DataFrame({"time": times, "north": [900, 950, 0, 1050, 1100]}).write_csv(tmp_path / "load.csv")
    return tmp_path / "load.csv"


def after_a_step(load, cycles):
    """Three stiffly tied machines, each of whose loads steps by as much."""
    drawn = np.zeros((cycles, 6))
    drawn[:, :3] = load
    layouts, blind = np.zeros(cycles, np.int64), np.zeros((cycles, 3, 3))
    coupling = np.zeros((1, 3, 6))
    coupling[0, :, :3] = 3 * np.eye(3) - 1
    return dynamics.swing(
        np.arange(3), np.ones(3), layouts, coupling, drawn, blind, blind[:, 0].copy(), *np.zeros((2, 3))
    )


def test_inside_the_dead_band_only_inertia_and_damping_answer_a_load():
    frequency = after_a_step(0.0005, 1)[1][0]
    damping, inertia = dynamics.DAMPING.sum(), dynamics.INERTIA.sum()
    np.testing.assert_allclose(frequency, -0.0015 / damping * (1 - np.exp(-4 * damping / inertia)), rtol=0.02)


def test_past_the_dead_band_the_governors_hold_the_droop():
    stiffness = (1 / dynamics.DROOP).sum()
    expected = -(0.015 + stiffness * dynamics.DEAD_BAND) / dynamics.BIAS.sum()
    np.testing.assert_allclose(after_a_step(0.005, 1)[1][0], expected, rtol=0.1)


def test_a_large_step_meets_the_rate_limit():
    unmet = 3 * (0.1 * 4 - dynamics.RATE_LIMIT * 4**2 / 2) / dynamics.INERTIA.sum()
    assert -unmet < after_a_step(0.1, 1)[1][0].mean() < -0.75 * unmet


def test_control_holds_frequency_and_schedule_inside_the_limits():
    day = Grid().run(21_600)
    assert day["f1"].mean() == pytest.approx(60, abs=1e-3)
    assert (day["P12"] + day["P13"]).mean() == pytest.approx(0.08 - 0.11, abs=1e-4)
    assert 0.015 < np.abs(day["ACE1", "ACE2", "ACE3"].to_numpy()).max() < 0.05
    assert (day["G2"] - day["L2"] - day["P21"] - day["P23"]).std() == pytest.approx(10**0.5 / 1000, rel=0.05)
    assert day["out1_2", "out2_3", "out3_1"].sum().min_horizontal()[0] > 500


def test_line_flows_match_a_dc_power_flow(tables):
    network = read_network(*tables())
    run = Grid(network).run(1350)
    for out, rows in ((None, run[:100]), (network.trippable[0], run.filter(out2_3=1)[20:])):
        mean = rows.mean()
        made, drawn = ([mean[f"{kind}{area}"][0] for area in "123"] for kind in "GL")
        injected = np.array(
            [made[0] - drawn[0] / 2, -drawn[0] / 2, made[1] - drawn[1], 0.75 * made[2] - drawn[2], 0, made[2] / 4]
        )
        flows = network.incidence * np.where(np.arange(8) == out, 0, 1 / network.reactance)[:, None]
        expected = flows @ np.linalg.pinv(network.incidence.T @ flows) @ injected
        np.testing.assert_allclose(mean.select(f"F{line}" for line in network.lines).row(0), expected, atol=0.002)


@pytest.mark.parametrize("kind", KINDS)
def test_attacks_move_real_generation_and_only_from_their_start(kind):
    healthy, attacked = (Grid().run(200, attacks=attacks).drop("time") for attacks in ([], [Attack(kind, 100)]))
    assert healthy[:100].equals(attacked[:100])
    assert (attacked - healthy)["G1", "G2"].max().max_horizontal()[0] > 0.002
    recomputed = attacked["P31"] + attacked["P32"] - 0.21 + dynamics.BIAS[2] * (attacked["f3"] - 60)
    np.testing.assert_allclose(attacked["ACE3"], recomputed, atol=3e-5)


def test_the_frequency_cover_keeps_area_3_from_acting():
    healthy, covered, bare = (Grid().run(160, attacks=plan) for plan in ([], *([Attack(k, 100)] for k in KINDS[4:6])))
    assert (covered["f3"] - covered["f1"])[-1] > 0.06
    assert abs((covered["P31"] + covered["P32"] - healthy["P31"] - healthy["P32"])[-1]) > 0.01
    assert abs((bare["f3"] - bare["f1"])[-1]) < 0.005


def test_the_laws_catch_every_lie_but_an_imitation_and_the_limits_none(tmp_path):
    grid = Grid()
    tables = {
        "limits": {"rules": rules.LIMITS},
        "laws": rules.physics(grid.network),
        "forecast": {"rules": rules.FORECASTS},
    }
    (tmp_path / "plant.toml").write_text(
        rules.config(**{name: {"kind": "invariant"} | t for name, t in tables.items()})
    )
    model = offnominal.fit(grid.run(10_800), tmp_path / "plant.toml")
    attacks = campaign(2100)
    scores = model.detect(grid.run(2100, 1, attacks)).detector_scores()
    for kind, first, *_ in attacks:
        caught = [name for name in tables if scores[name][first : first + LENGTH].max() > 1]
        assert caught == ["forecast" if kind == "imitation" else "laws"]
    alarm = model.detect(grid.run(3000, 2, campaign(3000, ["coordinated"]))).scores["alarm"].to_numpy()
    assert Confusion.of((np.arange(3000) - 150) % 300 < LENGTH, alarm).f1 > 0.97
    assert not model.detect(grid.run(21_600, 3)).events


def test_it_follows_a_load_file_and_bridges_its_holes(load_file):
    grid = Grid(profile=read_profile([load_file]))
    run = grid.run(3600)
    assert run["time"][0] == datetime(2023, 5, 1)
    np.testing.assert_allclose(run["forecast1"][::900], [0.45, 0.475, 0.5, 0.525], atol=0.0126)
    with pytest.raises(InputError, match="covers 4 hours"):
        grid.run(4000)


@pytest.mark.parametrize(
    ("buses", "branches", "words"),
    [
        (BUSES.replace("area", "zone"), BRANCHES, 'no column of numbers called "area"'),
        (BUSES.replace("2,1,100", "1,1,100"), BRANCHES, "number of its own"),
        (BUSES.replace("3,2,200,100", "3,2,200,0"), BRANCHES, "some generation"),
        (BUSES.replace("3,2,200", "3,2,"), BRANCHES, "row 3 of the table: load_mw"),
        (BUSES.replace("3,2,200", "3,2,2OO").replace("load_mw", "Load MW"), BRANCHES, "row 3 of the table: load_mw"),
        (BUSES, BRANCHES + "6,9,0.1\n", "bus 9"),
        (BUSES, BRANCHES.replace("0.02", "0"), "above 0"),
        (BUSES, BRANCHES.replace("6,5,0.02\n", ""), "connect every bus"),
        (BUSES, BRANCHES.replace("5,4,0.04\n", ""), "splits the grid"),
    ],
)
def test_bad_tables_are_refused(tables, buses, branches, words):
    with pytest.raises(InputError, match=words):
        read_network(*tables(buses, branches))


def test_the_command_writes_a_run_on_the_users_network(command, tables, load_file, tmp_path):
    buses, branches = tables()
    given = ["grid", "--buses", buses, "--branches", branches, "--load", load_file, "--days", 0.1, "-o", tmp_path]
    assert len(json.loads(command(*given, "--open", "3-1", "--attack", "ramp", "--json").out)["files"]) == 4
    tags = pl.read_parquet(tmp_path / "test.parquet").columns
    assert "F1_2_2" in tags and "F1_3" not in tags
    assert pl.read_csv(tmp_path / "test.events.csv")["tags"].to_list() == ["P12|P21|F2_3"]
    assert '"F5_4 == F3_5 + F6_5"' in (tmp_path / "plant.toml").read_text()
    for wrong, words in (("--open=7-8", "no branch"), ("--attack=rampe", '"ramp"?'), ("--size=nan", "size")):
        refused = command(*given, wrong)
        assert refused.status == 2 and words in refused.err


def test_the_demo_shows_silent_limits_and_alarmed_detectors(command, tmp_path, monkeypatch):
    monkeypatch.setattr("offnominal.plants.grid.scenario", partial(scenario, days=0.5, sizes=[1]))
    ran = command("demo", "grid", "-o", tmp_path)
    assert "limit rules caught 0 of 7" in ran.out and "laws of the grid caught 6 of 7" in ran.out
    assert "coordinated attack, size 1: caught" in ran.out and "imitated load change, size 1: caught" in ran.out
