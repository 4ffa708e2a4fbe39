import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal import InputError
from offnominal.conformance import normal_plant
from offnominal.pipeline import gathering
from tests.samples import changed, faulty_plant

TRAIN = normal_plant(3000, 0)


def with_stop(frame, first, last):
    """The pump is off on these rows, and the flow takes 20 more to come back."""
    frame = changed(frame.with_columns(pump=pl.lit("RUN")), "pump", first, last, pl.lit("STOP"))
    return changed(frame, "flow", first, last + 20, 0.0)


def test_an_abnormal_period_is_named_in_a_form_that_excludes_it():
    dirty = changed(TRAIN, "flow", 1000, 1011, pl.col("flow") + 60)
    periods = offnominal.fit(dirty).knowledge.provenance.abnormal
    assert len(periods) == 1
    assert periods[0].startswith("2024-01-01T00:16:4")
    cleaned = offnominal.fit(dirty, exclude=periods)
    assert cleaned.knowledge.provenance.stretches == 2
    assert not cleaned.detect(dirty).scores["trained"][1003:1010].any()


def test_stopped_and_settling_time_is_neither_learned_nor_judged():
    model = offnominal.fit(with_stop(TRAIN, 1000, 1499), running='pump == "RUN"', settle="30s")
    assert model.knowledge.provenance.rows == 3000 - 530
    test = with_stop(faulty_plant(), 50, 149)
    result = model.detect(test)
    assert result.scores["stopped"].arg_true().to_list() == result.scores["score"].is_nan().arg_true().to_list()
    assert result.scores["stopped"].arg_true().to_list() == list(range(50, 180))
    assert [event.start >= test["time"][300] for event in result.events] == [True]
    monitor = model.monitor()
    assert pl.concat(monitor.update(piece).scores for piece in test.iter_slices(37))["stopped"].equals(
        result.scores["stopped"]
    )


def test_long_training_is_sampled_over_its_whole_span(monkeypatch):
    monkeypatch.setattr(gathering, "MOST_ROWS", 4100)
    model = offnominal.fit(normal_plant(20_000, 0))
    origin = model.knowledge.provenance
    assert (origin.rows, origin.stretches) == (4000, 40)
    assert origin.end > "2024-01-01 05:20"
    assert model.detect(faulty_plant()).events[0].suspects[0].tag == "flow"


def test_a_budget_that_training_cannot_prove_is_said_so():
    assert "cannot prove a budget of 1/week" in repr(offnominal.fit(TRAIN, false_alarms="1/week"))


def test_each_makes_a_detector_for_every_match_and_a_tree_combines_them(tmp_path):
    config = tmp_path / "plant.toml"
    config.write_text('[detectors.all]\nkind = "learned"\n[detectors.one]\nkind = "learned"\neach = "*l*"\n')
    model = offnominal.fit(TRAIN, config)
    assert list(model.detectors) == ["all", "one:flow", "one:level"]
    result = model.detect(faulty_plant())
    own = result.detector_scores().drop("time").to_numpy()
    np.testing.assert_allclose(result.scores["score"], own.max(axis=1))
    assert result.events[0].suspects[0].tag == "flow"
    least = model.with_tree("min(all, one)", threshold=0.2).detect(faulty_plant())
    np.testing.assert_allclose(least.scores["score"], own.min(axis=1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[detectors.a]\nkind = "lerned"', 'Did you mean "learned"'),
        ('[detectors.a]\nkind = "learned"\ntgas = ["flow"]', 'Did you mean "tags"'),
        ("[detectors.a]", "needs a kind"),
        ("[detector.a]", 'Did you mean "detectors"'),
        ("ignore = ", "not valid TOML"),
        ('fusion.tree = "max(plant, tank)"', '"tank"'),
        ('settle = "10min"', "needs --running"),
        ('false_alarms = "often"', "1/week"),
        ('step = "0s"', "no time at all"),
        ('running = "flwo > 0"', 'Did you mean "flow"'),
        ('running = "flow < 0"', "while the plant is running"),
        ('ignore = "*"', "no tag is left"),
        ('normal = "2020-01-01..2020-01-02"', "in the chosen periods"),
    ],
)
def test_a_mistake_in_a_config_is_named(tmp_path, text, words):
    (tmp_path / "plant.toml").write_text(text)
    with pytest.raises(InputError, match=words):
        offnominal.fit(TRAIN, tmp_path / "plant.toml")
