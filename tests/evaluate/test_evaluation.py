import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import offnominal
from offnominal.conformance import normal_plant
from offnominal.evaluate import evaluate, evaluate_files, evaluate_scores, smallest_faults
from offnominal.evaluate.faults import inject
from tests.browser import draw_all, opened

ROW = np.arange(1200)
CAUGHT, UNSEEN = (ROW >= 300) & (ROW < 400), (ROW >= 800) & (ROW < 850)  # the second is labelled, but nothing happens


@pytest.fixture(scope="module")
def model():
    return offnominal.fit(normal_plant(3000, 0))


@pytest.fixture(scope="module")
def faulty():
    return normal_plant(1200, 1).with_columns(pl.col("flow") + pl.Series(20 * CAUGHT), mark=CAUGHT | UNSEEN)


def test_a_model_is_judged_by_its_own_alarms_beside_the_baselines(model, faulty):
    found, scores = evaluate(model, faulty, "mark"), model.detect(faulty).scores
    assert found.verdict.startswith("The model caught 1 of 2 events, with 0 false events")
    assert found.figures["f1"] == pytest.approx(metrics.f1_score(faulty["mark"], scores["alarm"]))
    assert found.figures["ap"] == pytest.approx(metrics.average_precision_score(faulty["mark"], scores["score"]))
    assert found.baselines["always in alarm"]["precision"] == 150 / 1200
    assert found.baselines["always in alarm"]["false_events_per_day"] == pytest.approx(10 / 1050 * 86_400)
    assert found.baselines["largest z-score"]["ap"] < found.figures["ap"]


def test_the_threshold_table_is_in_plant_units(model, faulty):
    table = evaluate(model, faulty, "mark", residual="flow", limits=[0.01, 10, 100]).tables[-1]
    assert (table.of, table.caught) == ("the residual of flow", [[True, True, False], [True, False, False]])
    assert table.false_rows[0] > 900
    assert table.false_rows[2] == 0


@pytest.mark.parametrize("by_name", [True, False])
def test_a_label_column_that_was_trained_on_does_not_leak(faulty, by_name):
    leaky = offnominal.fit(normal_plant(3000, 0).with_columns(mark=False))
    assert leaky.detect(faulty).scores["alarm"].to_numpy()[UNSEEN].any()
    found = evaluate(leaky, faulty, "mark" if by_name else CAUGHT | UNSEEN)
    assert found.figures["caught"] == 1
    assert "--ignore mark" in found.notices[0]


def test_plus_and_minus_one_need_the_abnormal_one_named():
    scores, labels = [0.1, 0.3, 0.0, 0.2, -0.1, -0.3, -0.5, -0.2], [1, 1, 1, -1, -1, -1, -1, 1]
    with pytest.raises(offnominal.InputError, match="--abnormal"):
        evaluate_scores(scores, labels, 0, lower_is_worse=True)
    figures = evaluate_scores(scores, labels, 0, lower_is_worse=True, abnormal=-1).figures
    assert [figures[key] for key in ("tp", "fp", "fn", "tn")] == [3, 1, 1, 3]
    assert figures["ap"] == pytest.approx(metrics.average_precision_score(labels, np.negative(scores), pos_label=-1))


def test_missing_scores_are_told_and_surplus_labels_refused():
    found = evaluate_scores([np.nan, np.inf, 0], [1, 1, 0], 0.5)
    assert (found.figures["fn"], found.figures["unjudged"]) == (1, 1)
    assert "no score for 1 row" in found.notices[0]
    with pytest.raises(offnominal.InputError, match="4 labels for the 3 rows"):
        evaluate_scores([0, 1, 0], [0, 1, 0, 0])


def test_labels_of_one_class_give_plain_json():
    document = json.loads(json.dumps(evaluate_scores([0, 2], [0, 0], 1).as_json(), allow_nan=False))
    assert (document["fp"], document["ap"], document["recall"]) == (1, None, None)


def test_the_smallest_fault_is_caught_by_detect_and_a_quarter_of_it_is_not(model):
    healthy = normal_plant(1200, 2)
    catches = {catch.fault: catch for catch in smallest_faults(model, healthy, tags=["flow"]).catches}
    assert list(catches) == ["bias", "drift", "noise", "freeze", "replay"]

    def alarms(size):
        changed = healthy.with_columns(flow=inject(healthy["flow"].to_numpy(), "bias", 500, 700, size))
        return len(model.detect(changed).alarms)

    assert (alarms(catches["bias"].size / 4), alarms(catches["bias"].size * 1.5)) == (0, 1)
    assert catches["drift"].delay_seconds > catches["bias"].delay_seconds


def test_a_tag_that_no_detector_watches_is_reported_as_missed(tmp_path):
    (config := tmp_path / "plant.toml").write_text('[detectors.part]\nkind = "learned"\ntags = ["amps", "level"]\n')
    found = smallest_faults(offnominal.fit(normal_plant(1000, 0), config), normal_plant(300, 1), tags=["flow"])
    assert [catch.caught for catch in found.catches] == [False] * 5
    assert "would miss a bias in 1 tag" in found.verdict


def test_the_page_sets_models_side_by_side_and_names_stay_text(model, faulty, tmp_path):
    path = evaluate({"</script><b>": model, "other": model}, faulty, "mark").report(tmp_path / "page.html")
    with opened(path) as page:
        assert draw_all(page) == 1
        assert page.inner_text("h1").startswith("</script><b> caught 1 of 2")
        assert page.locator(".xtitle, .x2title").count() == 2
        assert "tuned to these labels" in page.inner_text("main")


def test_the_command_with_models(command, model, faulty, tmp_path):
    model.save(saved := tmp_path / "a.model")
    model.save(other := tmp_path / "b.model")
    faulty.write_csv(data := tmp_path / "data.csv")
    ran = command("evaluate", saved, data, "--labels", "mark", "--compare", other, "--json", "-o", tmp_path)
    document = json.loads(ran.out)
    assert (document["tp"] + document["fn"], len(document["detectors"])) == (150, 2)
    assert {"tp", "fp", "fn", "tn", "f1", "ap", "etap", "etar"} <= document.keys()
    injected = command("evaluate", saved, data, "--inject", "--tag", "amps", "-o", tmp_path)
    assert "amps" in injected.out
    assert (tmp_path / "faults.html").exists()
    assert command("evaluate", saved, data).status == 2


def test_the_command_with_scores_and_periods_of_rows_or_times(command, tmp_path):
    (scores := tmp_path / "scores.csv").write_text(
        "time,score,p\n" + "".join(f"2024-01-01 00:0{row}:00,{row},{row % 2}\n" for row in reversed(range(6)))
    )
    (periods := tmp_path / "periods.csv").write_text("start,end\n2024-01-01 00:03:00,2024-01-01 00:05:00\n")
    words = ["evaluate", "--scores", scores, "--labels", periods, "--json", "-o", tmp_path]
    document = json.loads(command(*words, "--threshold", 4).out)
    assert (document["tp"], document["fn"], document["delay_seconds"]) == (2, 1, 60)

    scores.write_text("p\n0.1\n0.9\n0.6\n0.2\n")
    periods.write_text("start,end\n1,1\n")
    assert 'no column "score"' in command(*words).err
    document = json.loads(command(*words, "--score-column", "p").out)
    assert (document["tp"], document["fp"]) == (1, 1)
    assert "taken as 0.5" in document["notices"][0]


def test_faulty_runs_that_follow_each_other_are_separate_events(tmp_path):
    seconds = np.r_[0:10, 5000:5010]
    times = np.datetime64("2024-01-01", "us") + seconds * np.timedelta64(1, "s")
    pl.DataFrame({"time": times, "score": seconds < 10, "label": 1}).write_parquet(path := tmp_path / "scores.parquet")
    found = evaluate_files([path], "label", 0.5)
    assert [found.figures[key] for key in ("events", "caught", "etar", "tn", "batadal")] == [2, 1, 0.5, 0, None]
    assert [event["start"][11:] for event in found.events] == ["00:00:00", "01:23:20"]
    assert len(found.tables[0].caught) == 2
    one_period = pl.DataFrame({"start": times[:1], "end": times[-1:]})
    assert evaluate_files([path], one_period, 0.5).figures["events"] == 1


def test_a_small_fault_is_found_where_a_huge_one_cannot_be_judged(tmp_path):
    rules = '[{ rule = "a == b", when = "abs(a) < 12" }]'
    (config := tmp_path / "plant.toml").write_text(f'[detectors.twins]\nkind = "invariant"\nrules = {rules}\n')
    noise = np.random.default_rng(0).normal(size=(2, 2000))
    frame = normal_plant(2000, 0).select("time", a=noise[0], b=noise[0] + noise[1] / 100)
    found = smallest_faults(offnominal.fit(frame[:1000], config), frame[1000:], tags=["a"])
    assert 0.001 < found.catches[0].size < 0.03
    assert "In a, a very large fault raises no alarm" in found.notices[-1]


@pytest.mark.parametrize("blank", ["", "nan"])
@pytest.mark.parametrize("warm_up", [1, 30])
def test_first_rows_with_no_score_are_kept(tmp_path, blank, warm_up):
    (path := tmp_path / "scores.csv").write_text("Score,Label\n" + f"{blank},1\n" * warm_up + "0.2,0\n0.9,1\n" * 10)
    figures = evaluate_files([path], "label", 0.5).figures
    assert [figures[key] for key in ("tp", "fn", "tn", "unjudged")] == [10, warm_up, 10, warm_up]


def test_files_of_bare_numbers(tmp_path):
    np.savetxt(scores := tmp_path / "scores.txt", [0.1, 0.9, 0.7])
    np.savetxt(labels := tmp_path / "labels.txt", [0, 1, 0])
    figures = evaluate_files([scores], labels, 0.5).figures
    assert [figures[key] for key in ("tp", "fp", "fn", "tn")] == [1, 1, 0, 1]
