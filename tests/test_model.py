from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import offnominal
from offnominal import InputError
from offnominal.conformance import normal_plant
from offnominal.files import seal, unseal
from tests.samples import faulty_plant, plant_model

TEST = faulty_plant()


def test_a_fault_is_one_explained_event():
    result = plant_model().detect(TEST)
    (event,) = result.events
    assert TEST["time"][300] <= event.start <= TEST["time"][303]
    assert TEST["time"][360] <= event.end <= TEST["time"][390]
    lead = event.suspects[0]
    assert lead.tag == "flow"
    assert lead.observed > lead.high > lead.expected > lead.low
    assert sum(suspect.share for suspect in event.suspects) == pytest.approx(1)
    assert result.scores["time"].equals(TEST["time"])
    assert result.trend("flow")["observed"].to_numpy() == pytest.approx(TEST["flow"].to_numpy())


def test_an_extra_column_is_ignored_and_a_missing_tag_is_reported():
    result = plant_model().detect(TEST.drop("amps").with_columns(other=1.0))
    assert result.notices == ["Missing from the data, and so not watched: amps."]
    assert [event.suspects[0].tag for event in result.events] == ["flow"]


def test_letter_case_of_tags_and_states_changes_nothing():
    mode = pl.when(pl.col("flow") > pl.col("flow").median()).then(pl.lit("High")).otherwise(pl.lit("Low"))
    model, clean = offnominal.fit(normal_plant(3000, 0).with_columns(mode=mode)), TEST.with_columns(mode=mode)
    shouted = clean.with_columns(pl.col("mode").str.to_uppercase()).rename({"mode": "MODE", "flow": "Flow"})
    expected, result, monitor = model.detect(clean), model.detect(shouted), model.monitor()
    assert (result.events, result.notices) == (expected.events, expected.notices)
    pushed = [monitor.push(row.pop("time"), row).alarm for row in shouted.iter_rows(named=True)]
    assert pushed == expected.scores["alarm"].to_list()


def test_a_slower_export_is_judged_on_the_models_grid_with_a_notice():
    result = plant_model().detect(TEST[::5])
    assert result.scores["time"].equals(TEST["time"][:596])
    assert "5 seconds apart" in result.notices[0]


def test_a_period_outside_the_data_is_named():
    covers = "covers 2024-01-01T00:00:00..2024-01-01T00:09:59"
    assert covers in repr(offnominal.fit(normal_plant(600, 0), exclude="2023-01-01..2023-12-31"))
    with pytest.raises(InputError, match=covers):
        offnominal.fit(normal_plant(600, 0), normal="2023-01-01..2023-12-31")


def test_no_tag_in_common_is_refused():
    with pytest.raises(InputError, match="no tag in common"):
        plant_model().detect(TEST.select("time", other="flow"))


def test_trained_rows_are_marked():
    scores = plant_model().detect(pl.concat([normal_plant(3000, 0), TEST])).scores
    assert scores["trained"].to_list() == [True] * 3000 + [False] * 600


def test_pandas_with_a_time_index_gives_the_same():
    model = offnominal.fit(normal_plant(3000, 0).to_pandas().set_index("time"))
    assert_frame_equal(model.detect(TEST.to_pandas().set_index("time")).scores, plant_model().detect(TEST).scores)


def test_results_are_in_the_plants_zone_and_zones_are_never_guessed():
    zoned = pl.col("time").dt.replace_time_zone("Asia/Tokyo")
    model = offnominal.fit(normal_plant(3000, 0).with_columns(zoned))
    result = model.detect(TEST.with_columns(zoned.dt.convert_time_zone("UTC")))
    assert result.events[0].start.utcoffset() == timedelta(hours=9)
    assert result.scores["time"].equals(TEST.select(zoned)["time"])
    for attempt in (
        lambda: model.detect(TEST),
        lambda: plant_model().detect(TEST.with_columns(zoned)),
        lambda: model.monitor().push(TEST["time"][0], {}),
    ):
        with pytest.raises(InputError, match=r"zone|Tokyo"):
            attempt()


def test_pushing_rows_gives_what_detect_gives():
    whole, monitor = plant_model().detect(TEST), plant_model().monitor()
    pushed = [monitor.push(row.pop("time"), row) for row in TEST.iter_rows(named=True)]
    np.testing.assert_allclose([row.score for row in pushed], whole.scores["score"], rtol=1e-4, atol=1e-5)
    assert [row.alarm for row in pushed] == whole.scores["alarm"].to_list()
    assert [(event.start, event.end) for event in monitor.events()] == [(whole.events[0].start, whole.events[0].end)]


def test_a_shelved_tag_leaves_the_score_until_its_time():
    monitor = plant_model().monitor()
    monitor.shelve("flow", TEST["time"][330])
    (event,) = monitor.update(TEST).events
    assert TEST["time"][330] <= event.start <= TEST["time"][335]


def test_a_trend_of_an_update_starts_from_the_state_before_it():
    monitor = plant_model().monitor()
    monitor.update(TEST[:310])
    result = monitor.update(TEST[310:400])
    monitor.update(TEST[400:])
    assert_frame_equal(result.trend("flow"), plant_model().detect(TEST).trend("flow")[310:400], rel_tol=1e-4)


def test_state_is_refused_by_another_model():
    with pytest.raises(InputError, match="another model"):
        offnominal.fit(normal_plant(500, 5)).monitor(plant_model().monitor().dump())


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda whole: whole[: len(whole) // 2], "cut short or altered"),
        (lambda whole: whole[:30], "cut short or altered"),
        (lambda whole: whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:], "cut short or altered"),
        (lambda whole: whole.replace(b"model 1", b"model 2", 1), "newer.*Upgrade"),
        (lambda whole: b"", "not an offnominal model"),
        (lambda whole: b"time,flow\n", "not an offnominal model"),
        (lambda whole: seal("model", {"layout": 1}), "cannot be used"),
    ],
)
def test_a_spoiled_model_file_is_refused(tmp_path, spoil, words):
    path = tmp_path / "plant.model"
    plant_model().save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=words):
        offnominal.load(path)


def test_arrays_of_any_layout_survive_sealing():
    arrays = {"transposed": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(3), "empty": np.empty((0, 4), bool)}
    np.testing.assert_equal(unseal("model", seal("model", arrays), ""), arrays)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "plant.model"
    path.write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        plant_model().save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("plant.model", b"old")]
