from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from offnominal import InputError
from offnominal.data.reading import read_table
from offnominal.evaluate.labels import Labels, Rows, read_labels

TIMES = [datetime(2024, 3, 13, 22) + timedelta(hours=hour) for hour in range(6)]
TRUTH = [False, False, True, True, False, False]


def truth_of(labels, zone=None, notices=None, **columns):
    frame = pl.DataFrame({"time": pl.Series(TIMES).dt.replace_time_zone(zone), "flow": range(6)} | columns)
    rows = Rows.of(read_table(frame))
    found = read_labels(labels, rows)
    return found.on(rows.stamps())[found.covered(rows.stamps(), "data", [] if notices is None else notices)].tolist()


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "labels.csv").write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [
        "start,end,tags\n2024-03-14T00:00:00,2024-03-14T01:00:00,flow\n",
        "From;To\n13/03/2024 23:30;14/03/2024 01:30\n",
        "label\n0\n0\n1\n1\n0\n0\n",
        "id,Attack\n1,Normal\n2,Normal\n3,Attack\n4,Attack\n5,Normal\n6,Normal\n",
        "time,label\n" + "".join(f"{time},{int(flag)}\n" for time, flag in reversed(list(zip(TIMES, TRUTH)))),
        "timestamp,label\n" + "".join(f"{time:%Y-%m-%d} 00:00,{int(flag)}\n" for time, flag in zip(TIMES, TRUTH)),
    ],
    ids=["periods", "day first", "rows", "words", "timed rows backwards", "times cut short"],
)
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_every_form_of_file_gives_the_same_rows(written, text, zone):
    assert truth_of(written(text), zone) == TRUTH


def test_a_column_and_an_array():
    assert truth_of("mark", mark=TRUTH) == truth_of(np.array(TRUTH) * 1.0) == TRUTH


def test_a_bare_date_is_the_whole_day_and_a_period_may_be_open(written):
    assert truth_of(written("start,end\n2024-03-13,2024-03-13\n")) == [True] * 2 + [False] * 4
    assert truth_of(written("start,end\n2024-03-14 02:00:00,\n")) == [False] * 4 + [True] * 2


def test_blanks_beside_marks_are_normal_and_said_to_be():
    notices = []
    assert truth_of("mark", notices=notices, mark=[None, None, 1, 1, None, None]) == TRUTH
    assert notices == ["Rows with no label (4) count as normal."]


def test_rows_that_the_labels_do_not_reach_are_left_out(written):
    notices = []
    assert truth_of(written(f"time,label\n{TIMES[1]},0\n{TIMES[2]},1\n"), notices=notices) == [False, True]
    assert "4 rows" in notices[0]


def test_a_short_event_is_not_lost_between_the_rows_of_a_coarser_grid():
    labels = Labels(flags=np.arange(30) == 14, stamps=np.arange(30))
    assert labels.on(np.array([0, 10, 20])).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label\n1\n1\n-1\n-1\n1\n1\n", "--abnormal"),
        ("label\n0\n0\n1\n1\n0\n0\n0\n", "7 labels for the 6 rows"),
        ("a,b\n0,1\n", "--label-column"),
        ("start,end\n2021-01-01 00:00:00,2021-01-02 00:00:00\n", "No label falls within"),
        ("start,end\n2024-03-14 03:00:00,2024-03-14 01:00:00\n", "ends before it starts"),
        ("start,end\n2024-03-14T00:00:00Z,2024-03-14T01:00:00Z\n", "have a zone"),
    ],
)
def test_labels_that_could_be_misread_are_refused(written, text, words):
    with pytest.raises(InputError, match=words):
        truth_of(written(text))


def test_a_mistyped_column_gets_the_nearest_name():
    with pytest.raises(InputError, match='Did you mean "mark"'):
        truth_of("marks", mark=TRUTH)
