import numpy as np
import polars as pl
import pytest

from offnominal import InputError, conformance
from offnominal.conformance import Case, normal_plant

ROW = pl.int_range(pl.len())


def tank(rows, seed):
    """Two pipes in a row fill a tank of 20 m2, while a valve is open."""
    random = np.random.default_rng(seed)
    opened = np.arange(rows) % 400 < 300
    flow, drain = opened * (10 + 3 * np.sin(np.arange(rows) / 30)), np.full(rows, 7.5)
    exact = {"A": flow, "B": flow, "C": 2 * flow, "drain": drain, "level": 100 + np.cumsum(flow - drain) / 20}
    read = {name: values + 0.05 * random.normal(size=rows) for name, values in exact.items()}
    return normal_plant(rows, seed).select("time").with_columns(**read, valve=np.where(opened, "OPEN", "SHUT"))


TRAIN, TEST = tank(2000, 0), tank(800, 1)


def case(settings, test=TEST, train=TRAIN, before=""):
    return Case(train, test, f'{before}\n[detectors.x]\nkind = "invariant"\n{settings}')


def shifted(tag, amount, first=100, last=250):
    return TEST.with_columns(pl.col(tag) + pl.when(ROW.is_between(first, last)).then(amount).otherwise(0))


def alarms(found):
    return np.flatnonzero(found.result.scores["alarm"])


def remarks(found):
    return " ".join(found.model.ensemble.members[0].remarks)


BALANCES = """
parameters = { k = 1, area = 5 }
rules = [
    "A == B", "C == k * B", "C == 2 * A", "abs(A - drain) <= 2 * drain",
    { rule = "change(level, 10s) == integral(A - drain, 10s) / area", when = 'valve == "OPEN"' },
]"""
CONFORMING = case(BALANCES, shifted("B", 1))


@pytest.mark.parametrize("check", conformance.CHECKS)
def test_conforms(check):
    check(CONFORMING)


def test_unknown_coefficients_are_fitted():
    fitted = {words.split()[0]: float(words.split()[-1][:-1]) for words in CONFORMING.model.ensemble.members[0].remarks}
    assert fitted == pytest.approx({"k": 2, "area": 20}, rel=0.02)


@pytest.mark.parametrize("tag", ["A", "B", "C"])
def test_the_event_names_a_rule_and_the_tag_that_explains_all_broken_ones(tag):
    (event,) = CONFORMING.model.detect(shifted(tag, 1)).events
    lead = event.suspects[0]
    assert (lead.tag, lead.observed - lead.expected) == (tag, pytest.approx(1, abs=0.4))
    assert lead.share > 0.9 and lead.observed > lead.high
    assert f"{tag} best explains" in event.summary
    assert ('Broken rule: "A == B"' in event.notes) == (tag != "C")


def test_healthy_running_is_quiet():
    assert not CONFORMING.model.detect(tank(5000, 2)).events


def test_a_ramp_is_caught_while_each_row_is_still_inside_the_noise():
    found = case('rules = ["A == B"]', TEST.with_columns(pl.col("A") + ROW * 0.0003))
    assert alarms(found)[0] * 0.0003 < 1.5 * 0.05 * 2**0.5


def test_errors_that_cancel_out_on_average_are_caught():
    found = case('rules = ["A == B"]', shifted("A", 0.2 * (ROW % 2 * 2 - 1)))
    assert 100 < alarms(found)[0] < 130 and alarms(found)[-1] < 260


def test_a_limit_alarms_on_the_first_row_past_it_and_not_before():
    test = TEST.with_columns(drain=pl.when(ROW == 100).then(9).when(ROW == 300).then(-9.001).otherwise(7.5))
    found = case('rules = ["abs(drain) <= 9", "A == B"]', test)
    assert alarms(found).tolist() == [300, 301]
    assert (found.result.events[0].suspects[0].low, found.result.events[0].suspects[0].high) == pytest.approx((-9, 9))


@pytest.mark.parametrize(
    ("rule", "value", "broken"),
    [
        ('"drain > 0"', 0, True),
        ('"drain >= 0"', 0, False),
        ('"5 < drain < 9"', 9.5, True),
        ('"drain > 5 or A > 50"', 4, True),
        ('"drain != 3"', 3, True),
        ('"abs(change(drain, 15s)) <= 1"', 9, True),
        ('"mean(drain, 10s) <= 8"', 10, False),
        ('{ rule = "drain == 7.5", tolerance = 1 }', 8.4, False),
        ('{ rule = "drain == 7.5", tolerance = 1 }', 6.4, True),
        ("""{ rule = "drain < 8", when = 'valve == "SHUT"' }""", 9, False),
        ("""{ rule = "drain < 8", when = 'valve == "OPEN"' }""", 9, True),
    ],
)
def test_forms_of_rule(rule, value, broken):
    found = case(f"rules = [{rule}]", TEST.with_columns(drain=pl.when(ROW == 100).then(value).otherwise("drain")))
    assert alarms(found)[:1].tolist() == [100] * broken


def test_a_limit_that_training_breaks_is_widened_and_still_alarms():
    found = case('rules = ["drain <= 7.55"]', shifted("drain", 1))
    assert "widened" in remarks(found)
    assert alarms(found).tolist() == list(range(100, 252))


def test_a_glitch_in_training_does_not_widen_a_limit():
    train = TRAIN.with_columns(pl.col("drain") + pl.when(ROW == 700).then(9999).otherwise(0))
    found = case('rules = ["drain <= 8"]', shifted("drain", 1), train)
    assert "on 1 row" in remarks(found) and alarms(found)[0] == 100


def test_an_interlock_that_training_never_tested_is_kept():
    found = case("""rules = [{ rule = 'valve == "SHUT"', when = "level > 900" }]""", shifted("level", 1000))
    assert alarms(found)[0] == 100 and found.result.events[0].suspects[0].expected == "SHUT"
    assert "never applied" in remarks(found)


def test_a_division_by_zero_is_skipped_and_blinds_nothing():
    zeroed = pl.col("B") * (pl.col("valve") == "OPEN")
    train, test = TRAIN.with_columns(zeroed), shifted("A", 1).with_columns(zeroed)
    found = case('rules = ["A / B == 1"]', test, train)
    assert "divides by 0" in remarks(found) and 100 <= alarms(found)[0] < 105 and alarms(found)[-1] < 260


def test_a_condition_that_training_breaks_for_moments_alarms_when_it_lasts():
    train = TRAIN.with_columns(pl.col("drain") + pl.when(ROW % 200 == 0).then(1).otherwise(0))
    found = case('rules = ["drain < 8 or A > 50"]', shifted("drain", 1), train)
    assert 100 < alarms(found)[0] < 110 and not found.model.detect(train).events


def test_a_glitch_in_one_rule_does_not_blind_another():
    train = TRAIN.with_columns(pl.col("C") + pl.when(ROW == 700).then(9999).otherwise(0))
    assert len(alarms(case(BALANCES, shifted("B", 0.5), train))) > 140


def test_a_rule_that_applies_in_only_one_fold_is_fitted():
    train = TRAIN.with_columns(valve=pl.when(ROW < 200).then(pl.lit("OPEN")).otherwise(pl.lit("SHUT")))
    found = case("""rules = [{ rule = "A == B", when = 'valve == "OPEN"' }]""", shifted("B", 1), train)
    assert alarms(found)[0] == 100


def test_tags_that_no_rule_tells_apart_are_not_called_the_best():
    (event,) = case('rules = ["A == B"]', shifted("B", 1)).result.events
    assert "one of the tags" in event.summary
    assert [suspect.share for suspect in event.suspects] == pytest.approx([0.5, 0.5])


def test_a_meter_that_falls_silent_breaks_no_rule():
    silent = TEST.with_columns(B=pl.when(~ROW.is_between(298, 340)).then("B"))  # just before the valve shuts
    assert [event.kind for event in CONFORMING.model.detect(silent).events] == ["data"]


def test_a_totaliser_is_held_to_its_flow():
    def totalled(frame, gain):
        return frame.with_columns(total=1e6 + (pl.col("drain") * gain).cum_sum().round())

    train, test = totalled(TRAIN, 1), totalled(TEST, pl.when(ROW < 400).then(1).otherwise(0.9))
    found = case('parameters = { k = 2 }\nrules = ["change(total, 20s) == k * integral(drain, 20s)"]', test, train)
    assert float(remarks(found).split()[-1][:-1]) == pytest.approx(1, abs=0.01) and 400 < alarms(found)[0] < 420
    with pytest.raises(InputError, match="total of a counter"):
        alarms(case('rules = ["total < 2e6"]', test, train))


def test_a_context_tag_is_never_a_suspect():
    (event,) = case('rules = ["A == B"]', shifted("B", 1), before='context = ["B"]').result.events
    assert [suspect.tag for suspect in event.suspects] == ["A"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("rules = []", "from 1 to"),
        ('rules = ["A + B"]', "states nothing"),
        ('rules = ["A == B", "A == levle"]', 'Rule 2.*Did you mean "level"'),
        ('rules = ["1 == 1"]', "no tag to watch"),
        ('rules = [{ rule = "A == B", when = "A > 99" }]', "0 rows of training"),
        ('rules = [{ rule = "A == B", wehn = "A > 1" }]', "no such setting"),
        ('rules = ["A == B"]\nparameters = { k = 1 }', "No rule uses"),
        ('rules = ["A == B"]\nparameters = { B = 1 }', "is a tag"),
        ('rules = [{ rule = "A == k", when = "A > k" }]\nparameters = { k = 1 }', "cannot be fitted"),
        ('rules = ["j * A == k * C"]\nparameters = { j = 1, k = 1 }', "all coefficients 0"),
    ],
)
def test_refusals(settings, words):
    with pytest.raises(InputError, match=words):
        alarms(case(settings))
