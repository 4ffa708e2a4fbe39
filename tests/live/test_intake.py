import numpy as np
import pytest

from offnominal.data.schema import Schema, Tag
from offnominal.live.intake import Intake
from offnominal.live.readings import Collector, widen
from offnominal.live.sources.protocol import Batch

SCHEMA = Schema(tags=(Tag(name="a"), Tag(name="b"), Tag(name="mode", states=("OFF", "ON"))), step=10, gap=50)


def readings(*triples):
    collector = Collector()
    for triple in triples:
        collector.add(*triple)
    return collector.frame()


@pytest.fixture
def intake():
    return Intake(SCHEMA, 0.2, {}, [])


def after_the_wait(intake, *triples, vouched=False):
    intake.take(Batch(readings(*triples)))
    intake.tick(0.25)
    rows = intake.release(None, final=False, vouched=vouched)
    return [] if rows is None else rows.select("time", "a", "b").rows()


def test_a_reading_waits_for_earlier_ones_and_a_stall_does_not_count(intake):
    slow = Intake(SCHEMA, 1.0, {}, [])
    slow.take(Batch(readings((20, "a", 2))))
    slow.tick(60)
    assert slow.release(None, final=False, vouched=False) is None
    assert after_the_wait(intake, (20, "a", 2), (10, "a", 1), (20, "a", 3)) == [(10, 1, None), (20, 3, None)]
    assert (intake.counts["out_of_order"], intake.counts["repeated"]) == (1, 1)


def test_a_late_reading_is_used_only_if_it_is_its_tags_newest(intake):
    after_the_wait(intake, (10, "b", 1), (30, "a", 1))
    assert after_the_wait(intake, (20, "a", 7), (20, "b", 8), (30, "a", 1)) == [(20, None, 8)]
    assert [intake.counts[name] for name in ("late", "too_late", "repeated")] == [1, 1, 1]


def test_a_leap_in_time_is_believed_only_if_the_old_times_stop(intake):
    after_the_wait(intake, (10, "a", 1))
    for time in (20, 30, 40):  # one device's clock is wrong
        assert after_the_wait(intake, (5000 + time, "b", 0)) == []
        assert after_the_wait(intake, (time, "a", 1)) == [(time, 1, None)]
    assert intake.counts["ahead"] == 3
    assert after_the_wait(intake, (900, "a", 1)) == []
    assert [row[0] for row in after_the_wait(intake, (910, "a", 1))] == [900, 910]


def test_a_wrong_date_on_the_very_first_reading_sets_no_clock(intake):
    assert after_the_wait(intake, (10**17, "a", 0)) == []
    assert after_the_wait(intake, (10, "a", 1)) == [(10, 1, None)] and intake.counts["ahead"] == 1


def test_a_value_that_stood_sets_no_clock_and_is_repeated_while_the_source_vouches(intake):
    intake.take(Batch(standing=readings((10**15, "b", 5), (-900, "a", 0))))
    assert after_the_wait(intake) == []
    assert after_the_wait(intake, (10, "a", 1), vouched=True) == [(10, 1, 5)]
    assert after_the_wait(intake, (20, "a", 2), vouched=True) == [(20, 2, 5)]
    assert after_the_wait(intake, (30, "a", 3)) == [(30, 3, None)]


def test_texts_and_numbers_take_the_type_of_their_tag():
    rows = widen(
        readings((1, "a", "2.5"), (2, "a", "on"), (3, "a", "I/O"), (1, "mode", True), (2, "mode", "X")), SCHEMA
    )
    np.testing.assert_array_equal(rows["a"], [2.5, 1, np.nan])
    assert rows["mode"].to_list() == ["ON", "X", None]
