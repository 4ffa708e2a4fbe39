"""One model with many kinds of detector, and a fault for each."""

import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal.conformance import normal_plant
from offnominal.explain import explain

CONFIG = """
[detectors.law]
kind = "invariant"
rules = ["flow == gain * amps + offset"]
parameters = { gain = 1, offset = 0 }

[detectors.trends]
kind = "arma"
tags = ["level"]

[detectors.modes]
kind = "markov"
tags = ["mode"]

[detectors.messages]
kind = "log"
"""


def plant(rows, seed):
    frame = normal_plant(rows, seed).drop("pressure")
    modes = np.array(["fill", "heat", "drain"])[np.arange(rows) // 20 % 3]
    return frame.with_columns(mode=modes), frame.gather_every(10).select("time", message=pl.lit("valve cycled"))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    (config := tmp_path_factory.mktemp("fused") / "plant.toml").write_text(CONFIG)
    train, train_logs = plant(3000, 0)
    test, logs = plant(1200, 1)
    test[list(range(200, 230)), "amps"] = test["amps"][200:230] + 5
    test[500, "level"] += 1
    test[list(range(800, 820)), "mode"] = "drain"
    logs[110, "message"] = "pump tripped on overload"
    return offnominal.fit(train, config, logs=train_logs).detect(test, logs)


def at(result, row, **options):
    return explain(result, at=result.scores["time"][row], methods=["lime", "anchors", "pdp"], **options)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (500, "level read"),
        (800, "mode read drain where fill would be healthy"),
        (1100, "the log had 1 line of new log messages where 0 would be healthy"),
    ],
)
def test_the_fused_score_is_put_down_to_each_detectors_fault(result, row, cause):
    found = at(result, row)
    assert found.value == pytest.approx(result.scores["score"][row])
    assert found.baseline < 1 < found.value
    assert f"because {cause}" in found.verdict
    assert found.disagreement is None


def test_one_detector_is_explained_by_its_own_tags(result):
    found = at(result, 220, detector="law")
    assert found.value == pytest.approx(result.detector_scores()["law"][220])
    assert set(found.names) == {"amps", "flow"}
