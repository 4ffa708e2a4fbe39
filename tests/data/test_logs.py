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
        "25-Mar-2024 07:08:13.000",
        "Mar 25 2024 07:08:13:",
        "2024-03-25;07:08:13;",
        "20240325T070813",
        "2024-03-25\u00a007:08:13",
        "\x1b[32m2024-03-25 07:08:13\x1b[0m",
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


@pytest.mark.parametrize(
    "line", ["<34>Mar 25 07:08:13 up", "INFO|2024-03-25 07:08:13|up", 't="2024-03-25 07:08:13" up']
)
def test_a_stamp_may_lie_inside_a_word(read, line):
    ((time, _, text),) = read(line).rows()
    assert time == MOMENT and text.endswith(" up")


def test_a_log_with_no_year_runs_on_through_new_year(read):
    times = read("Jan  3 07:00:00 a\nJun  9 07:00:00 b\nOct 31 07:00:00 c\nJan  1 07:00:00 d\n")["time"]
    assert times.dt.year().to_list() == [2024, 2024, 2024, 2025]
    lines = read("E0325 07:08:13.0 a.go:9] up", format="<level><time:%m%d %H:%M:%S.%f> <place>] <message>")
    assert lines.rows() == [(MOMENT, None, "E up")]
    assert read("Mar 25 07:08:13 h up", format="<Month> <Date> <Time> <Host> <Content>")["time"][0] == MOMENT


def test_a_line_that_fits_only_as_far_as_its_time_is_an_entry(read):
    lines = read("2024-03-25 07:08:13 job=7 up\n2024-03-25 07:08:14 halt\n", format="<time> job=<job> <message>")
    assert lines["text"].to_list() == ["up", "halt"]


def test_a_log_may_run_backwards(read):
    lines = read("2024-03-25 07:08:14 c\n2024-03-25 07:08:13 b\n2024-03-25 07:08:13 a\n")
    assert lines["text"].to_list() == ["a", "b", "c"]


def test_an_alarm_journal_spreads_its_message_over_columns(read):
    text = "Date;Time;Tag;Condition;Operator;Description;Value\n25.03.2024;07:08:13;LIC1;HI;ann;Tank level;81,5\n"
    assert read(text, "journal.csv").rows() == [(MOMENT, None, "LIC1 HI Tank level 81.5")]
    assert read(text, "journal.csv", fields=("Operator", "Tag"))["text"][0] == "ann LIC1"


@pytest.mark.parametrize("key", ["0041", "4394112519745907149"])
def test_a_key_stays_as_it_is_written(read, key):
    assert read(f"time,lot,message\n{MOMENT},{key},up\n", "a.csv", group_by="lot")["key"][0] == key


def test_content_tells_json_lines_and_a_table_with_no_header(read):
    assert read(f'{{"ts": "{MOMENT}", "level": "warn", "msg": "up"}}\n').rows() == [(MOMENT, None, "warn up")]
    assert read(f"{MOMENT},warn,up\n", "a.csv").rows() == [(MOMENT, None, "warn,up")]


def test_an_empty_log_is_a_silent_one(read):
    assert read("\n").columns == ["time", "key", "text"]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("no stamps here\n", {}, "have no date and time"),
        ("08:13 up\n08:14 due 1711350493\n08:15 down\n", {}, "have no date and time"),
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
