import json

import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal.conformance import normal_plant
from offnominal.evaluate.faults import inject
from offnominal.explain import explain
from tests.browser import draw_all, opened

NASTY = "</script><b>"


def plant(rows, seed, *faults):
    frame = normal_plant(rows, seed)
    for tag, *fault in faults:
        frame = frame.with_columns(pl.Series(tag, inject(frame[tag].to_numpy(), *fault)))
    return frame.rename({"pressure": NASTY})


@pytest.fixture(scope="module")
def model():
    return offnominal.fit(plant(3000, 0))


@pytest.fixture(scope="module")
def biased(model):
    return model.detect(plant(900, 1, ("pressure", "bias", 400, 500, 1.0)))


@pytest.fixture(scope="module")
def explained(biased):
    return explain(biased)


@pytest.mark.parametrize(
    "fault", [("flow", "drift", 200, 900, 15), ("amps", "freeze", 400, 600), ("level", "noise", 400, 500, 0.1)]
)
def test_shap_and_lime_blame_the_faulty_tag(model, fault):
    found = explain(model, plant(900, 2, fault), event=1, methods=["shap", "lime"])
    assert [next(iter(found.methods[method]["weights"])) for method in ("shap", "lime")] == [fault[0]] * 2
    assert f"because {fault[0]} read" in found.verdict


def test_shap_adds_up_to_the_score_that_raised_the_alarm_less_a_healthy_baseline(biased, explained):
    assert explained.value == pytest.approx(biased.alarms[0].peak, rel=1e-5)
    assert explained.baseline < 1
    assert sum(explained.methods["shap"]["weights"].values()) == pytest.approx(explained.value - explained.baseline)


def test_every_method_names_the_tag_and_results_repeat_exactly(biased, explained):
    methods, suspect = explained.methods, explained.as_json()["suspects"][NASTY]
    assert suspect["observed"] - suspect["healthy"] == pytest.approx(1, abs=0.3)
    assert methods["anchors"]["rule"].startswith(f"{NASTY} > ")
    assert methods["anchors"]["precision"] > 0.9
    curve = methods["pdp"][NASTY]
    assert np.interp(suspect["healthy"], curve["grid"], curve["mean"]) < 1 < curve["mean"][-1]
    assert explained.disagreement is None
    assert explain(biased).as_json() == explained.as_json()


def test_a_dissenting_method_is_named(biased):
    found = explain(biased, methods=["shap"])
    found.votes["lime"] = ["amps"]
    assert found.notices[0] == f"The methods disagree: LIME points to amps, not to {NASTY}."


def test_a_residual_is_signed_and_in_plant_units(model):
    result = model.detect(plant(600, 1, ("flow", "bias", 400, 500, -20)))
    found = explain(result, of="residual:flow", at=result.scores["time"][400], methods=["shap"])
    row = result.trend("flow").row(400, named=True)
    assert found.value == pytest.approx(row["observed"] - row["expected"], rel=1e-4)
    assert found.methods["shap"]["weights"]["flow"] == pytest.approx(-20, rel=0.2)


def test_a_second_fault_is_not_blamed_on_the_first():
    data = plant(900, 3, ("flow", "bias", 200, 900, 30)).with_columns(spare=np.random.default_rng(0).normal(size=900))
    wider = offnominal.fit(plant(3000, 0).with_columns(spare=np.random.default_rng(1).normal(size=3000)))
    result = wider.detect(data.with_columns(spare=inject(data["spare"].to_numpy(), "bias", 600, 700, 15)))
    second = next(event for event in result.alarms if event.suspects[0].tag == "spare")
    assert explain(result, event=second.id, methods=["lime"]).leaders == ["spare"]


def test_a_text_state_is_explained_in_its_own_words():
    def with_mode(frame):
        return frame.with_columns(mode=pl.when(pl.col("flow") > 0).then(pl.lit("auto")))

    test = with_mode(plant(300, 1))
    test[list(range(150, 170)), "mode"] = "hand"
    found = explain(offnominal.fit(with_mode(plant(1000, 0))), test)
    assert "mode read a new state where auto would be healthy" in found.verdict


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"event": 9}, "not among"),
        ({"at": "2031-01-01"}, "The data runs from"),
        ({"methods": ["shapp"]}, 'Did you mean "shap"'),
        ({"of": "residual:flo"}, 'Did you mean "flow"'),
        ({"of": "flow"}, "residual:TAG"),
        ({"detector": "nobody"}, "no detector"),
    ],
)
def test_refusals(biased, options, words):
    with pytest.raises(offnominal.InputError, match=words):
        explain(biased, **options)


def test_the_page_leads_with_the_sentence_and_draws_every_method(explained, tmp_path):
    with opened(explained.report(tmp_path / "page.html")) as page:
        assert draw_all(page) == 5
        assert page.inner_text("h1") == explained.verdict


def test_the_command_at_a_healthy_moment(command, model, tmp_path):
    model.save(saved := tmp_path / "plant.model")
    plant(300, 1).write_csv(data := tmp_path / "data.csv")
    assert "--at" in command("explain", saved, data).err
    ran = command("explain", saved, data, "--at", "2024-01-02T00:02:00", "-o", tmp_path, "--json")
    document = json.loads(ran.out)
    assert "within its limit" in document["verdict"]
    assert document["shap"]["weights"].keys() == document["lime"]["weights"].keys() == set(model.tags)


def test_rules_are_for_the_alarms_like_this_one(model):
    result = model.detect(plant(2000, 4, ("flow", "bias", 300, 600, 20), ("amps", "freeze", 1200, 1700)))
    frozen = next(event for event in result.alarms if event.suspects[0].tag == "amps")
    found = explain(result, event=frozen.id, methods=["rules"])
    assert "amps read a frozen" in found.verdict
    assert found.methods["rules"]["fidelity"] > 0.9
    assert {each["tag"] for rule in found.methods["rules"]["rules"] for each in rule["conditions"]} == {"amps"}
