import os
from datetime import UTC, datetime

import polars as pl
import pytest

from offnominal import InputError
from offnominal.data.logs import LogLayout, read_logs
from offnominal.data.table import ReadOptions

MOMENT = datetime(2024, 3, 25, 7, 8, 13)


@pytest.fixture
def read(tmp_path):
    def read(text, name="plant.log", options=None, **layout):
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (0, datetime(2025, 1, 10).timestamp()))
        return read_logs(tmp_path / name, LogLayout(**layout), options)

    return read


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-25 07:08:13",
        "[2024-03-25T07:08:13,000]",
        "25/03/2024 07:08:13",
        "240325 070813",
        "2024-03-25-07.08.13.000000",
        "[Mon Mar 25 07:08:13 2024]",
        "Mar 25 07:08:13",
    ],
)
def test_common_stamps_need_no_format(read, stamp):
    assert read(f"{stamp} INFO pump started\n").rows() == [(MOMENT, None, "INFO pump started")]


def test_a_stamp_may_follow_other_fields_and_be_an_epoch(read):
    assert read("17 node-4 1711350493 link up\n").rows() == [(MOMENT.replace(tzinfo=UTC), None, "17 node-4 link up")]


def test_wrapped_lines_join_their_entry_even_if_they_hold_a_time(read):
    lines = read(
        "2024-03-25 07:08:14.5 Error 4 packets missing,\r\n   Time = 2024-03-25T07:08:10\r\n\r\n"
        "2024-03-25 07:08:13.0 Information link up\r\nagain"
    )
    assert lines["text"].to_list() == [
        "Information link up again",
        "Error 4 packets missing, Time = 2024-03-25T07:08:10",
    ]


def test_a_format_names_the_fields(read):
    form = "<job>|<time:%m/%d/%Y %H:%M:%S> [<level>] <message>"
    lines = read("J7|03/04/2024 07:08:13 [WARN] slow\n  start\n", format=form, group_by="job")
    assert lines.rows() == [(MOMENT.replace(day=4), "J7", "WARN slow start")]
    assert read("240325 070813 9 up\n", format="<Date> <Time> <Pid> <Content>").rows() == [(MOMENT, None, "up")]


@pytest.mark.parametrize(("pattern", "key"), [(r"blk_\d+", "blk_7"), (r"blk_(\d+)", "7")])
def test_a_key_may_be_a_pattern(read, pattern, key):
    assert read("2024-03-25 07:08:13 got blk_7\n2024-03-25 07:08:14 idle", group_by=pattern)["key"].to_list() == [
        key,
        None,
    ]


def test_a_table_with_a_message_column(read):
    text = "Batch,EventTime,Severity,Message\n41,2024-03-25 08:08:13,High,lid open\n"
    lines = read(text, "alarms.csv", ReadOptions(timezone="Europe/Berlin"), group_by="Batch")
    assert lines.rows() == [(MOMENT.replace(tzinfo=UTC), "41", "High lid open")]
    assert read_logs(pl.DataFrame({"at": [MOMENT], "msg": ["up"]})).rows() == [(MOMENT, None, "up")]


def test_an_empty_log_is_a_silent_one(read):
    assert read("\n").columns == ["time", "key", "text"]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("no stamps here\n", {}, "no line starts with a time"),
        ("a b\n", {"format": "<time> <message>"}, "no line fits"),
        ("a b\n", {"format": "<x> <x>"}, "name of its own"),
        ("2024-03-25 07:08:13 up\n", {"group_by": "(("}, "regular expression"),
        ("time,Batch,msg\n2024-03-25 07:08:13,1,up\n", {"name": "a.csv", "group_by": "bach"}, 'mean "Batch"'),
        ("time,x\n2024-03-25 07:08:13,1\n", {"name": "a.csv"}, "plainly the message"),
    ],
)
def test_refusals(read, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(text, **settings)
