import numpy as np
import polars as pl
import pytest

import offnominal
from offnominal import conformance
from offnominal.conformance import Case, normal_plant

CYCLE = [("FILL", 20), ("HEAT", 40), ("DRAIN", 10)]


def batches(seed, cycles, odd=CYCLE):
    """The third cycle is `odd`."""
    random = np.random.default_rng(seed)
    stays = CYCLE * 2 + odd + CYCLE * (cycles - 3)
    mode = [state for state, rows in stays for _ in range(rows + random.integers(-2, 3))]
    lot = [f"lot {seed}-{row // 150}" for row in range(len(mode))]
    return normal_plant(len(mode), seed).select(
        "time", "flow", mode=pl.Series(mode), lot=pl.Series(lot), ok=1.0, lamp=0.0
    )


CASE = Case(batches(0, 60), batches(1, 6, [("FILL", 20), ("DRAIN", 10)]), 'detectors.x.kind = "markov"')


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_conforms(check):
    check(CASE)


def test_normal_cycles_and_ever_new_lots_are_quiet():
    assert CASE.model.detectors["x"].subjects == ("lamp", "lot", "mode", "ok")
    assert not CASE.model.detect(batches(2, 60)[15:]).alarms


@pytest.mark.parametrize(
    ("odd", "summary"),
    [
        ([("FILL", 20), ("DRAIN", 10)], "mode went from FILL to DRAIN"),
        ([("FILL", 20), ("HEAT", 90), ("DRAIN", 10)], "mode stayed in HEAT too long: it usually lasts 40 seconds"),
        ([("FILL", 20), ("HEAT", 12), ("DRAIN", 10)], "mode left HEAT too soon"),
        ([("FILL", 20), ("TRIP", 12), *CYCLE], "mode is in a state never seen in training: it read TRIP"),
    ],
)
def test_says_what_is_wrong(odd, summary):
    (event,) = CASE.model.detect(batches(2, 6, odd)).alarms
    assert event.summary.startswith(summary)


def test_the_first_tag_out_leads_though_its_follower_lasts_longer():
    row = pl.int_range(pl.len())
    frame = batches(2, 6).with_columns(ok=1.0 - row.is_between(100, 130), lamp=1.0 * row.is_between(102, 190))
    assert [suspect.tag for suspect in CASE.model.detect(frame).alarms[0].suspects] == ["ok", "lamp"]


def test_one_rare_state_in_training_blinds_no_other_tag():
    row = pl.int_range(pl.len())
    model = Case(CASE.train.with_columns(lamp=1.0 * row.is_between(500, 700)), CASE.test, CASE.config).model
    assert model.detect(batches(2, 6).with_columns(ok=1.0 - (row == 99))).alarms[0].suspects[0].tag == "ok"


def test_a_tag_that_training_barely_saw_may_show_new_states():
    train = CASE.train.with_columns(door=pl.when(pl.int_range(pl.len()) < 100).then(0.0).otherwise(np.nan))
    assert not Case(train, CASE.test, CASE.config).model.detect(batches(2, 6).with_columns(door=1.0)).alarms


def test_a_measurement_is_no_state():
    with pytest.raises(offnominal.InputError, match="no state"):
        _ = Case(CASE.train, CASE.test, 'detectors.x = { kind = "markov", tags = ["flow"] }').model
