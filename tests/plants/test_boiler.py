import tomllib

import numpy as np
import pytest

import offnominal
from offnominal.config import Choices, Config
from offnominal.plants import boiler
from offnominal.plants.boiler import Fault, simulate


def test_the_tank_keeps_its_mass_balance_unless_it_leaks():
    run = simulate(6000, 1, [Fault("leak", 3000, 900, "leak", 60, ())])
    inflow, outflow = (63.8 * run[tag].sqrt().to_numpy() for tag in ("FT01", "FT03"))
    lost = np.cumsum(inflow - outflow) / 900 - (run["LIT01"] - run["LIT01"][0]).to_numpy()
    assert lost[2999] == pytest.approx(0, abs=2)
    assert lost[-1] == pytest.approx(60, abs=2)


def test_the_loops_hold_their_ranges():
    run = simulate(40_000, 2)
    for tag, low, high in [("LIT01", 390, 510), ("PIT01", 1.03, 1.37), ("FT03", 212, 280)]:
        assert low < run[tag].min() < run[tag].max() < high


def test_a_faked_tag_hides_an_attack_that_the_others_show():
    healthy = simulate(400, 3)
    attacked = simulate(400, 3, [Fault("", 100, 300, "PCV01D", 5, (), faked=("PIT01",))])
    assert attacked[:100].equals(healthy[:100])
    assert attacked["PIT01"].equals(healthy["PIT01"])
    assert (attacked["PCV01Z"] - healthy["PCV01Z"])[150:].min() > 2


def test_seeds_repeat_and_differ():
    first, again, other = (boiler.scenario(seed) for seed in (0, 0, 1))
    assert first.test.equals(again.test)
    assert not set(first.faults["start"]) & set(other.faults["start"])
    assert (
        first.train["time"].max() < first.faults["start"].min() < first.faults["end"].max() < first.test["time"].max()
    )


def test_only_the_equations_catch_the_demos_slow_fake(tmp_path):
    demo = boiler.scenario(0)
    model = offnominal.fit(demo.train[:30_000], Config(Choices(**tomllib.loads(demo.config))))
    assert any("drifting slowly" in line for line in demo.epilogue(tmp_path, model, model.detect(demo.test)))
