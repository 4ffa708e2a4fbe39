from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from offnominal.data.reading import read, read_table
from offnominal.data.table import ReadOptions

TIMES = [datetime(2024, 3, 14, 8), datetime(2024, 3, 14, 9)]


def test_a_clean_frame_is_not_copied():
    frame = pl.DataFrame({"time": TIMES, "A": [1.5, np.nan], "State": ["RUN", ""]})
    assert next(read_table(frame).chunks()) is frame


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)])
def test_every_type_of_column(rows, tags):
    frame = pl.DataFrame(
        {
            "count": pl.Series([1, None], dtype=pl.Int8),
            "day": [date(2024, 3, 14), date(2024, 3, 15)],
            "on": [True, False],
            "price": [Decimal("1.5"), Decimal("2")],
            "grade": pl.Series(["1", "2"], dtype=pl.Categorical),
            "text": ["1.5", "Bad"],
            "state": ["RUN", ""],
            "none": [None, None],
            "nan": pl.Series([np.nan, 1], dtype=pl.Float32),
        }
    )
    assert tags(read_table(frame[rows])) == {
        "count": [1, None],
        "on": [1, 0],
        "price": [1.5, 2],
        "grade": ["1", "2"],
        "text": [1.5, "bad"],
        "state": ["RUN", ""],
        "none": [None, None],
        "nan": ["bad", 1],
    }


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("columns", [["time", "A", "B"], ["A", "time", "B"]])
def test_frames_may_be_tiny(rows, columns):
    frame = pl.DataFrame({"time": TIMES, "A": [1, 2], "B": [None, None]}).head(rows)
    assert read(frame[columns]).equals(frame.cast({"A": pl.Float64, "B": pl.Float64}))


@pytest.mark.parametrize("rows", [[0, 1], [1, 0, 0]])
def test_zones(rows):
    naive = pl.DataFrame({"time": pl.Series(TIMES).dt.cast_time_unit("ns"), "A": [1.0, 2.0]})[rows]
    zoned = naive.with_columns(pl.col("time").dt.replace_time_zone("Europe/Berlin"))
    for table in (read_table(zoned), read_table(naive, ReadOptions(timezone="Europe/Berlin"))):
        assert table.zone == "Europe/Berlin"
        assert table.frame()["time"].dtype == pl.Datetime("us", "UTC")
        assert table.frame()["time"].to_list() == [datetime(2024, 3, 14, hour, tzinfo=UTC) for hour in (7, 8)]


def test_a_long_frame_of_one_row(tags):
    assert tags(read_table(pl.DataFrame({"time": TIMES[:1], "tag": ["A"], "value": [1.5]}))) == {"A": [1.5]}


def test_durations_are_a_run():
    assert len(read_table(pl.DataFrame({"time": [timedelta(0), timedelta(seconds=1)], "A": [1, 2]})).runs) == 1


def test_pandas(tags, times):
    pd = pytest.importorskip("pandas")
    columns = {"A": [1.5, np.nan], 7: pd.array([1, None], "Int64"), "S": pd.Categorical(["a", "b"]), "M": [1.5, "Bad"]}
    frame = pd.DataFrame(columns, index=pd.DatetimeIndex(TIMES, tz="Europe/Berlin"))
    for source in (frame, frame.reset_index(), frame.tz_convert("+05:30")):
        table = read_table(source)
        assert tags(table) == {"A": [1.5, "bad"], "7": [1, None], "S": ["a", "b"], "M": [1.5, "bad"]}
        assert times(table)[0] == "2024-03-14 07:00:00Z"
    assert read_table(frame["A"]).zone == "Europe/Berlin"
    doubles = pd.DataFrame({"A": [1.5, np.nan], "B": [3.0, 4.0]}, index=pd.DatetimeIndex(TIMES))
    assert tags(read_table(doubles)) == {"A": [1.5, "bad"], "B": [3, 4]}
