"""One table, written in random mixes of every form, reads back equal, whether or not it fits in memory."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from offnominal.data.reading import read_table
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError

ZONE = "Europe/Berlin"
LOCAL = ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M", "%d-%b-%Y %H:%M:%S.%f"]
ABSOLUTE = ["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M %Z", "epoch"]


def plant(rng):
    start = rng.choice(
        [datetime(2024, 10, 26, 20), datetime(2024, 3, 30, 20), datetime(2024, 5, 3, 4), datetime(2024, 5, 3, 20)]
    )
    rows = range(40)
    return pl.DataFrame(
        {
            "time": [start.replace(tzinfo=UTC) + timedelta(minutes=15 * row) for row in rows],
            "Flow, m³/h": [round(rng.uniform(-50, 3000), 2) for _ in rows],
            "Dose": [0.0 if row < 30 else 0.5 for row in rows],
            "Level": [rng.choice([None, float("nan"), 1.25, 2.5, 2.75]) if row else 1.25 for row in rows],
            "Heater": [float(rng.random() < 0.5) for _ in rows],
            "Mode": [rng.choice(["RUN", "STOP", "Hand betrieb"]) for _ in rows],
        }
    )


def export(frame, rng):
    """The bytes of each file, and whether they need a time zone."""
    form, layout = rng.choice(LOCAL + ABSOLUTE), rng.choice(["wide", "quality", "paired", "long", "by tag"])
    comma, thousands, switch = (
        rng.random() < 0.4,
        rng.random() < 0.3,
        rng.choice([("0", "1"), ("OFF", "ON"), ("False", "True")]),
    )
    separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    names = frame.columns[1:]

    def stamp(moment):
        return str(int(moment.timestamp())) if form == "epoch" else moment.astimezone(ZoneInfo(ZONE)).strftime(form)

    def cell(name, value):
        if value is None or isinstance(value, str):
            return value or ""
        if value != value:
            return rng.choice(["Bad", "I/O Timeout", "NaN", "#N/A"])
        text = switch[int(value)] if name == "Heater" else f"{value:,}" if thousands else str(value)
        return text.translate(str.maketrans(".,", ",.")) if comma else text

    def judged(name, value):
        return ["0", "Bad"] if value != value else [cell(name, value), "Good"]

    def table(part):
        rows = [(stamp(time), dict(zip(names, values))) for time, *values in part.rows()]
        if layout == "wide":
            return ["Timestamp", *names], [[time, *map(cell, names, row.values())] for time, row in rows]
        if layout == "quality":
            header = ["Timestamp", *(f"{name}{suffix}" for name in names for suffix in ("", " Quality"))]
            return header, [[time, *(c for pair in row.items() for c in judged(*pair))] for time, row in rows]
        if layout == "paired":
            header = [column for name in names for column in ("Time", name)]
            return header, [[c for pair in row.items() for c in (time, cell(*pair))] for time, row in rows]
        long = [
            [name, time, *judged(name, value)] for time, row in rows for name, value in row.items() if value is not None
        ]
        return ["Tag", "Timestamp", "Value", "Quality"], sorted(
            long, key=lambda row: row[0]
        ) if layout == "by tag" else long

    files = []
    for part in rng.choice([[frame], [frame.tail(14), frame.head(30)]]):
        header, rows = table(part.reverse() if rng.random() < 0.2 else part)
        if layout in ("wide", "long") and not comma and rng.random() < 0.2:
            files.append(
                "".join(json.dumps({k: v or None for k, v in zip(header, row)}) + "\n" for row in rows).encode()
            )
            continue
        if rng.random() < 0.3:
            rows.insert(rng.randrange(1, len(rows)), header)
        titles = rng.choice([[], [["Trend report"], ["Printed:", "2024-11-20 07:30:00"], []]])
        text = io.StringIO()
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting).writerows([*titles, header, *rows])
        data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
        files.append(gzip.compress(data) if rng.random() < 0.2 else data)
    return files, form


@pytest.mark.parametrize("seed", range(80))
def test_a_table_reads_back_equal_or_is_refused_with_its_cause(seed, write, little_memory):
    rng = random.Random(seed)
    frame = plant(rng)
    files, form = export(frame, rng)
    paths = [write(data, f"{number}.csv") for number, data in enumerate(files)]
    if seed % 2:
        little_memory(1500)
    options = ReadOptions(timezone=ZONE if form in LOCAL else None)
    if "/" in form and frame["time"][0] == datetime(2024, 5, 3, 4, tzinfo=UTC):  # all on 03/05 or 05/03
        with pytest.raises(InputError, match="--time-format"):
            read_table(paths, options)
        options = ReadOptions(timezone=ZONE, time_format=form)
    table = read_table(paths, options)
    assert_frame_equal(table.frame(), frame, check_column_order=False, check_exact=True)
    assert not any("disagree" in notice for notice in table.notices)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_large_file_is_read_in_bounded_chunks_each_time(suffix, tmp_path, little_memory):
    frame, path = plant(random.Random(1)), tmp_path / f"plant.{suffix}"
    getattr(frame, f"write_{suffix}")(path)
    little_memory()
    table = read_table(path)
    for _ in range(2):
        chunks = list(table.chunks())
        assert max(chunk.height for chunk in chunks) < 20
        assert_frame_equal(pl.concat(chunks), frame)
