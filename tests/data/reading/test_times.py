from datetime import UTC, datetime

import polars as pl
import pytest

from offnominal.data.reading import parse_times, read_table
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError


def file(*stamps, name="time"):
    return f"{name};A¶" + "".join(f"{stamp};{row}¶" for row, stamp in enumerate(stamps))


@pytest.mark.parametrize(
    "stamp",
    [
        *("2024-03-14T20:05:00", "2024/3/14 20:05", "2024.03.14 20:05:00.000", "2024-03-14_20-05-00", "20240314200500"),
        *("20240314T200500", "20240314 20:05", "14/03/24 20:05", "14.3.2024 20.05.00", "14-03-2024, 20:05:00,000"),
        *("3/14/2024 8:05:00 PM", "3/14/24 8:05pm", "14/03/2024 08:05:00 p. m.", "3/14/2024 8:05\u202fPM"),
        *("14-Mar-24 20:05:00", "14 March 2024 20:05", "Mar 14, 2024 8:05 PM", "March 14th, 2024 at 8:05 pm"),
        *("Thu, 14 Mar 2024 20:05:00", "Thursday, March 14, 2024 8:05:00 PM", "Thu Mar 14 20:05:00 2024"),
        *("14. März 2024 20:05", "14 mars 2024 20h05", "14 de marzo de 2024 20:05", "14-mrt-2024 20:05"),
        *(
            "14MAR2024:20:05:00",
            "2024-Mar-14 20:05",
            "2024年3月14日 20:05",
            "20:05:00 14/03/2024",
            "DT#2024-03-14-20:05:00",
        ),
        *("45365.8368055556", "45365,836806", "2024-03-14 20:05:00:000"),
    ],
)
def test_one_moment_in_many_spellings(stamp, table, times):
    assert times(table(file(stamp))) == ["2024-03-14 20:05:00"]
    assert parse_times(pl.Series([stamp, None])).to_list() == [datetime(2024, 3, 14, 20, 5), None]


@pytest.mark.parametrize(
    "stamp",
    [
        *("2024-03-14T20:05:00Z", "2024-03-15 01:35:00+05:30", "2024-03-14 15:05:00 -0500", "2024-03-14 21:05:00+01"),
        *("2024-03-14 20:05:00 UTC", "14.03.2024 21:05 CET", "3/14/2024 4:05 PM EDT", "2024-03-14 22:05 GMT+2"),
        *("2024-03-14 21:05:00 Europe/Oslo", "2024-03-14 20:05:00 +0000 UTC"),
        *("1710446700", "1710446700.0", "1710446700000", "1710446700000000", "1710446700000000000"),
    ],
)
@pytest.mark.parametrize("timezone", [None, "Asia/Tokyo"])
def test_an_instant_is_never_shifted(stamp, timezone, table, times):
    assert times(table(file(stamp), timezone=timezone)) == ["2024-03-14 20:05:00Z"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Time,A,Date¶8:05 PM,1,14/03/2024¶", "2024-03-14 20:05:00"),
        ("Date,Time,A¶20240314,20:05:00,1¶", "2024-03-14 20:05:00"),
        ("Date,Time,A¶2024-03-14 00:00:00,20:05:00,1¶", "2024-03-14 20:05:00"),
        ("Date,Time,A¶45365,20:05,1¶", "2024-03-14 20:05:00"),
        ("Date,Time,A¶45365,0.836806,1¶", "2024-03-14 20:05:00"),
        ("Date,Hour,A¶2024-03-14,20,1¶", "2024-03-14 20:00:00"),
        ("Year,Month,Day,Hour,Minute,A¶2024,3,14,20,5,1¶", "2024-03-14 20:05:00"),
        (";Date,Time,Millitm,A¶03/14/2024,20:05:00,50,1¶", "2024-03-14 20:05:00.050000"),
        ("Time (UTC),A¶2024-03-14 20:05,1¶", "2024-03-14 20:05:00Z"),
        ('"Date Time, GMT-05:00",A¶03/14/24 03:05:00 PM,1¶', "2024-03-14 20:05:00Z"),
        ("time,UTC offset,A¶2024-03-14 21:05,+01:00,1¶", "2024-03-14 20:05:00Z"),
        ("time,Time Zone,A¶2024-03-14 16:05,Eastern Daylight Time,1¶", "2024-03-14 20:05:00Z"),
        ("Date,tz,A¶45365.836806,utc,1¶", "2024-03-14 20:05:00Z"),
        ("Serviced,unix_time,A¶2023-01-05,1710446700,1¶", "2024-03-14 20:05:00Z"),
        ("time,Zone,A¶2024-03-14 20:05,EAST,1¶", "2024-03-14 20:05:00"),
        ("time,A¶2024-03-14 24:00,1¶", "2024-03-15 00:00:00"),
        ("time,A¶3/14/2024 12:05 AM,1¶", "2024-03-14 00:05:00"),
        ("time,A¶03.04.2024 08:00,1¶", "2024-04-03 08:00:00"),
        ("time,A¶04/04/2024 08:00,1¶", "2024-04-04 08:00:00"),
    ],
)
def test_time_from_its_columns(text, expected, table, times):
    assert times(table(text)) == [expected]


def test_spellings_mix_in_one_column(table, times):
    read = table(file("3/14/2024 11:59:59 PM", "3/15/2024", "3/15/2024 12:00:00.5 AM", "2024-03-15 00:01"))
    assert [time[8:] for time in times(read)] == ["14 23:59:59", "15 00:00:00", "15 00:00:00.500000", "15 00:01:00"]


@pytest.mark.parametrize(
    ("stamps", "first"),
    [
        (("03/04/2024 23:50", "04/04/2024 00:00"), "2024-04-03"),
        (("03/04/2024 23:50", "03/05/2024 00:00"), "2024-03-04"),
        (("24/03/14 23:50", "24/03/15 00:00"), "2024-03-14"),
        (("03/04/2024 08:00", "03/13/2024 08:00"), "2024-03-04"),
    ],
)
def test_the_whole_file_settles_the_order(stamps, first, table, times):
    assert times(table(file(*stamps)))[0][:10] == first


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (file("03/04/2024 08:00"), {}, r'--time-format \(time_format=\) as "%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M"'),
        (file("01/02/2024", "01/03/2024", "01/04/2024"), {}, "day or the month"),
        (file("13/04/2024 08:00", "14/04/2024 08:00", "04/15/2024 08:00"), {}, "line 4.*with the day first"),
        (file("04/13/2024 08:00"), {"time_format": "%d/%m/%Y %H:%M"}, "line 2"),
        (file("2024-03-14 08:00", "2024-03-41 08:10", "2024-03-14 08:20"), {}, 'line 3: "2024-03-41 08:10"'),
        (file("2024-03-31 02:30"), {"timezone": "Europe/Berlin"}, "line 2.*does not exist"),
        (file("2024-03-14 08:00Z", "2024-03-14 08:10"), {}, "line 3.*no zone.*--timezone"),
        (file("2024-03-14 08:00 IST"), {}, '"IST".*--timezone'),
        (file("2024-03-14 08:00"), {"timezone": "Berlin"}, "not a zone"),
        (file("2024-03-14 08:00"), {"time_format": "%Q"}, "not a format"),
        (file("23:59:00", "00:00:00"), {}, "line 3.*midnight"),
    ],
)
def test_refusal(text, options, cause, table):
    with pytest.raises(InputError, match=cause):
        table(text, **options)


def test_a_given_format_reads_anything(table, times):
    split = table("Date,Time,A¶2024-03-14,5,1¶2024-03-14,830,2¶", time_format="%Y-%m-%d %H%M")
    assert times(split) == ["2024-03-14 00:05:00", "2024-03-14 08:30:00"]
    assert times(table(file("074/2024 20h"), time_format="%j/%Y %Hh")) == ["2024-03-14 20:00:00"]
    assert times(table(file("03/04/24 08"), time_format="%m/%d/%y %H")) == ["2024-03-04 08:00:00"]
    assert times(table(file("03/04/2024 08:00:01.5"), time_format="%d/%m/%Y %H:%M:%S.%f")) == [
        "2024-04-03 08:00:01.500000"
    ]


def test_a_rare_damaged_stamp_costs_only_its_row(table):
    stamps = [f"2024-03-14 08:{n // 60:02}:{n % 60:02}" for n in range(200)]
    stamps[70] = "2024-03-1#4 08"
    read = table(file(*stamps))
    assert read.frame().height == 199
    assert "line 72" in read.notices[0]


AUTUMN = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]


@pytest.mark.parametrize("clocks", [AUTUMN, ["01:00", "02:00", "02:00", "03:00"]])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_repeated_hour_follows_the_files_order(clocks, direction, table, tags):
    rows = [f"2024-10-27 {clock},{n}¶" for n, clock in enumerate(clocks)][::direction]
    read = table("time,A¶" + "".join(rows), timezone="Europe/Berlin")
    assert tags(read) == {"A": list(range(len(clocks)))}
    assert read.frame()["time"].diff().drop_nulls().n_unique() == 1
    assert read.zone == "Europe/Berlin"


def test_each_tag_has_its_own_repeated_hour(table, tags):
    rows = [f"2024-10-27 {clock},{tag},{n}¶" for tag in "AB" for n, clock in enumerate(AUTUMN)]
    assert tags(table("time,tag,value¶" + "".join(rows), timezone="Europe/Berlin")) == {
        tag: [*range(6)] for tag in "AB"
    }


def test_the_repeated_hour_without_a_zone_is_told(table):
    read = table(file(*(f"2024-10-27 {clock}" for clock in AUTUMN)))
    assert read.frame().height == 4
    assert "disagree on 2 readings" in read.notices[0]
    assert "--timezone" in read.notices[0]


@pytest.mark.parametrize(
    ("name", "stamps", "seconds"),
    [
        ("time_s", (0, 1.5), 1.5),
        ("Time (ms)", (0, 250), 0.25),
        ("Elapsed [min]", (-1, 1), 120),
        ("t", (45000, 45001), 1),
        ("Time", ("0:00:00", "26:00:01"), 93601),
        ("Time", ("59:59.0", "60:00.5"), 1.5),
    ],
)
def test_elapsed_time(name, stamps, seconds, table):
    read = table(file(*stamps, name=name), timezone="Europe/Berlin")
    first, last = read.frame()["time"]
    assert ((last - first).total_seconds(), read.zone, len(read.runs)) == (seconds, None, 1)


def test_runs_never_merge(write, tmp_path, tags):
    for name in ("run_10/data.csv", "run_2/data.csv"):
        write(file(0, 100_000), name)
    read = read_table(tmp_path)
    assert [run.name for run in read.runs] == ["run_2/data", "run_10/data"]
    assert tags(read) == {"A": [0, 1, 0, 1]}
    assert read.frame()["time"].dt.epoch("us").to_list()[::2] == [run.origin for run in read.runs]


def test_kinds_of_time_do_not_mix(write):
    naive, zoned = write(file("2024-03-14 08:00"), "a.csv"), write(file("2024-03-14 08:00Z"), "b.csv")
    with pytest.raises(InputError, match=r"a\.csv has times with no zone, but .*b\.csv .*--timezone"):
        read_table([naive, zoned])
    assert read_table([naive, zoned], ReadOptions(timezone="Europe/Berlin")).frame().height == 2
    with pytest.raises(InputError, match="elapsed"):
        read_table([naive, write(file(0, 1), "c.csv")])


def test_daily_files_settle_one_another(write, times):
    early = write(file("03/04/2024 08:00"), "a.csv")
    assert times(read_table([early, write(file("03/13/2024 08:00"), "b.csv")]))[0] == "2024-03-04 08:00:00"
    days = [write(file(f"0{day}/04/2024 00:00", f"0{day}/04/2024 23:00"), f"{day}.csv") for day in (3, 1, 2)]
    assert times(read_table(days))[0] == "2024-04-01 00:00:00"


def test_remembered_options_count_only_where_they_apply(table, write, times):
    kept = table(file("13/04/2024 08:00", name="Sampled"), time_column="Sampled").options
    for stamp, expected in [
        ("03/04/24 08:00:00", "04-03"),
        ("2024-03-04 08:00", "03-04"),
        ("04/13/2024 08:00", "04-13"),
    ]:
        assert times(read_table(write(file(stamp)), remembered=kept)) == [f"2024-{expected} 08:00:00"]
    assert table(file("2024-03-14 08:00 CET")).options.timezone is None
    kept = ReadOptions(timezone="Europe/Berlin", tag_column="Pump", sheet="Data")
    assert times(read_table(write(file("2024-03-14 08:00")), remembered=kept)) == ["2024-03-14 07:00:00Z"]


def test_parse_times_takes_a_models_options():
    options = ReadOptions(timezone="Europe/Berlin", time_format="%d/%m/%Y %H:%M")
    for text in ("03/04/2024 08:00", "2024-04-03T08:00", "2024-04-03T06:00Z", "1712124000"):
        assert parse_times(pl.Series([text]), options)[0] == datetime(2024, 4, 3, 6, tzinfo=UTC)
    assert parse_times(pl.Series([], dtype=pl.String)).dtype == pl.Datetime("us")
    with pytest.raises(InputError, match='"soon" cannot be read as a time'):
        parse_times(pl.Series(["2024-04-03", "soon"]))
