from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import offnominal
from offnominal.detectors.kinds import BUILT_IN
from offnominal.files import FORMAT_VERSION
from tests.stored.make_model import ROWS_SEEN, STORED

CLOSE = {"rel_tol": 1e-3, "abs_tol": 1e-3}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request):
    return Path(__file__).with_name(f"model-{request.param}")


def stored(folder):
    tables = (pl.read_parquet(folder / f"{name}.parquet") for name in ("test", "log", "scores"))
    return offnominal.load(folder / "plant.model"), *tables


def test_every_kind_is_stored():
    assert {member.kind for member in offnominal.load(STORED / "plant.model").ensemble.members} == set(BUILT_IN)


def test_a_stored_model_scores_as_it_did(folder):
    model, test, log, scores = stored(folder)
    result = model.detect(test, log)
    assert_frame_equal(result.detector_scores().with_columns(result.scores["score", "alarm"]), scores, **CLOSE)
    assert result.alarms[0].suspects[0].tag == "flow"


def test_a_stored_monitor_state_goes_on_where_it_stood(folder):
    model, test, log, scores = stored(folder)
    monitor = model.monitor((folder / "monitor.state").read_bytes())
    result = monitor.update(test[ROWS_SEEN:], log.filter(pl.col("time") >= test["time"][ROWS_SEEN]))
    assert_frame_equal(result.scores["score", "alarm"], scores[ROWS_SEEN:]["score", "alarm"], **CLOSE)
    assert result.alarms[0].start < test["time"][ROWS_SEEN]
