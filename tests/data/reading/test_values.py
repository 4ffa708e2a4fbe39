import pytest

from offnominal.data.reading import read_table


def file(cells, separator=";", end="¶"):
    rows = [f"2024-03-14 08:{n // 60:02}:{n % 60:02}{separator}{cell}" for n, cell in enumerate(cells)]
    return f"time{separator}A¶" + "¶".join(rows) + end


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1.234,5", "987", "1.234"], ";", [1234.5, 987, 1234]),
        (["12,5"] * 400 + ["1.234"], ";", [12.5] * 400 + [1234]),
        (["1 234,5", "1\u00a0234,5", "1\u202f000"], ";", [1234.5, 1234.5, 1000]),
        (["1'234.5", "1’234"], ";", [1234.5, 1234]),
        (['"1,234.5"', '"1,234"', '"12,34,567"'], ",", [1234.5, 1234, 1234567]),
        (['"1,5"', '"1,234"'], ",", [1.5, 1.234]),
        (["1,5E-3", "−2,5", "+3", ",5"], ";", [0.0015, -2.5, 3, 0.5]),
        (["(8,5)", "1.234,5-", "2"], ";", [-8.5, -1234.5, 2]),
        (["0"] * 400 + ["0,5"], ";", [0] * 400 + [0.5]),
        (["0"] * 400 + ["0.5"], ",", [0] * 400 + [0.5]),
        ([""] * 400 + ["RUN"], ",", [None] * 400 + ["RUN"]),
        (["1", "inf", "NaN", "3.4028235E+38", "#DIV/0!", "-", "", " "], ",", [1, *["bad"] * 5, None, None]),
        (["Sensor gestört", "Sensor gestört", "1,5"], ";", ["bad", "bad", 1.5]),
        (["Shutdown", "Pt Created", "[-11059] No Good Data"], ",", ["bad"] * 3),
        (["on", "OFF", "WAHR", "faux", "1", "Bad"], ",", [1, 0, 1, 0, 1, "bad"]),
        (["ON", "OFF", "TRIP"], ",", ["ON", "OFF", "TRIP"]),
        (["RUN", "Shutdown", "Bad Input", "3", "STOP"], ",", ["RUN", "Shutdown", "", "3", "STOP"]),
        (["1 Running", "2 Stopped"], ",", ["1 Running", "2 Stopped"]),
        (['6" pipe', '8" pipe', '"two¶lines"'], ",", ['6" pipe', '8" pipe', "two\nlines"]),
    ],
)
def test_cells(cells, separator, expected, table, tags):
    assert tags(table(file(cells, separator))) == {"A": expected}


def test_a_doubtful_decimal_mark_is_told(table, tags):
    read = table(file(["1,234", "2,345"]))
    assert tags(read) == {"A": [1.234, 2.345]}
    assert '"1,234" was read as 1.234' in read.notices[0]


def test_bad_readings_are_counted(table):
    assert table(file(["1", "Bad", "Bad", "I/O Timeout"])).notices == [
        '3 bad readings, such as "Bad" and "I/O Timeout", in A (3).'
    ]


def test_a_tags_type_is_settled_by_all_files(write, tags):
    first, second = write("time,A,B¶2024-03-14,ON,Fault¶", "1.csv"), write("time,A,B¶2024-03-15,TRIP,1.5¶", "2.csv")
    assert tags(read_table([first, second])) == {"A": ["ON", "TRIP"], "B": ["bad", 1.5]}


@pytest.mark.parametrize(
    ("cells", "whole"),
    [
        (["1.25", "1.50", "1.75", "1.2"], False),
        (["1.25", "1.55", "1.75", "1."], False),
        (["1.25", "1.55", "1.75", ""], False),
        (["1.25", "1.55", "1.75", '"1.2'], False),
        (["1.25", "1.55", "1.75", "1.2"], True),
        (["1.25", "1.50", "1.75", "11.20"], True),
        (["10", "11", "12", "9"], True),
    ],
)
def test_a_last_line_with_no_end(cells, whole, table):
    read = table(file(cells, end=""))
    assert read.frame().height == 3 + whole
    assert any("half written" in notice for notice in read.notices) != whole


def test_rows_with_one_time_merge(table, tags):
    read = table("time,A,B¶2024-03-14,1,¶2024-03-14,,RUN¶2024-03-15,2,RUN¶2024-03-15,2,RUN¶")
    assert (tags(read), read.notices) == ({"A": [1, 2], "B": ["RUN", "RUN"]}, [])
    read = table("time,A¶2024-03-14,1¶2024-03-14,2¶")
    assert tags(read) == tags(read) == {"A": [2]}
    assert len(read.notices) == 1
    assert "disagree on 1 reading, first on A at 2024-03-14 00:00:00" in read.notices[0]
