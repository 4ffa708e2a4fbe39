from datetime import datetime

import numpy as np
import pytest

from offnominal import InputError
from offnominal.data.clock import Clock
from offnominal.data.periods import Periods, period_text
from offnominal.data.table import ReadOptions, Run
from offnominal.words import DAY, SECOND

NAIVE, BERLIN = Clock(), Clock("Europe/Berlin")
RUNS = Clock(None, (Run(name="a.csv", origin=0), Run(name="b.csv", origin=DAY)))


def parse(*texts, clock=NAIVE):
    return Periods.parse(texts, clock, ReadOptions())


def holds(periods, *moments):
    return periods.holds(np.array([NAIVE.stamp(datetime.fromisoformat(moment)) for moment in moments])).tolist()


def test_both_ends_are_included_and_a_date_is_its_whole_day():
    periods = parse("2024-03-01T06:00..2024-03-02", "2024-04-01..")
    moments = ("2024-03-01T05:59", "2024-03-01T06:00", "2024-03-02T23:59:59", "2024-03-03", "2030-01-01")
    assert holds(periods, *moments) == [False, True, True, False, True]
    assert holds(~periods, *moments) == [True, False, False, True, False]


def test_a_day_on_which_the_clocks_change_is_whole():
    first, stop = parse("2024-10-27..2024-10-27", clock=BERLIN).edges
    assert stop - first == 25 * 3600 * SECOND


def test_seconds_apply_to_every_run_unless_one_is_named():
    stamps = np.array([5 * SECOND, DAY + 5 * SECOND, DAY + 11 * SECOND])
    assert parse("0..10", clock=RUNS).holds(stamps).tolist() == [True, True, False]
    assert parse("a.csv@2..", clock=RUNS).holds(stamps).tolist() == [True, False, False]


@pytest.mark.parametrize("clock", [NAIVE, BERLIN, RUNS])
def test_a_printed_period_reads_back(clock):
    first, last = DAY + 1_500_000, DAY + 90 * SECOND
    assert parse(period_text(first, last, clock), clock=clock).edges.tolist() == [first, last + 1]


@pytest.mark.parametrize("text", ["2024-03-01", "..", "2024-03-02..2024-03-01", "soon..later", "2024-03-01T00:00Z.."])
def test_nonsense_is_refused(text):
    with pytest.raises(InputError):
        parse(text)
