import bz2
import gc
import gzip
import io
import lzma
import random
import tempfile
import zipfile
from datetime import date, datetime, time

import polars as pl
import pytest
import xlsxwriter

from offnominal.data.reading import read, read_cells, read_table
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError

DAY_1, DAY_2 = b"time,A\n2024-03-14,1\n2024-03-15,2\n", b"time,B,A\n2024-03-15,5,2\n2024-03-16,6,3\n"
BOTH = {"A": [1, 2, 3], "B": [None, 5, 6]}


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return data.getvalue()


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *((encoding, ["Δp", "T °C"]) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        ("cp1252", ["Kühlwasser °C", "Menge m³/h"]),
        ("cp1252", ["Température", "Débit"]),
        ("cp1250", ["Ciśnienie", "Przepływ"]),
        ("cp1251", ["Температура", "Давление"]),
        ("cp932", ["温度", "圧力センサー"]),
        ("gbk", ["温度", "压力"]),
    ],
)
def test_encodings(encoding, names, write):
    text = ",".join(["time", *names]) + "\r\n2024-03-14,1,2\r\n"
    assert read(write(text.encode(encoding))).columns[1:] == names


@pytest.mark.parametrize("end", [b"\r", b"\r\n", b"\r\r\n"])
def test_line_ends(end, table, tags):
    assert tags(table(DAY_1.replace(b"\n", end) + b"\0" * 500)) == {"A": [1, 2]}


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: zipped(a=gzip.compress(data))]
)
def test_compressed(pack, table, tags):
    assert tags(table(pack(DAY_1))) == {"A": [1, 2]}


def test_folders_and_archives_pass_over_what_is_not_data(write, tmp_path, tags):
    members = {"b/2.csv": DAY_2, "1.csv": DAY_1, "README.txt": b"Notes", "a.png": b"\0", "._1.csv": b"\0", "0.csv": b""}
    for name, content in members.items():
        write(content, f"days [1]/{name}")
    for source in (tmp_path / "days [1]", write(zipped(**members), "days.zip")):
        found = read_table(source)
        assert tags(found) == BOTH
        assert found.notices == ["Passed over 3 files with no readings: a.png, 0.csv and README.txt."]


def test_the_order_of_files_changes_nothing(write):
    paths = [write(DAY_1, "1.csv"), write(DAY_2.replace(b"5,2", b"5,9"), "2.csv")]
    assert read(paths).equals(read(paths[::-1]))
    assert read(paths)["A"].to_list() == [1, 9, 3]


def test_a_file_for_each_tag(write, tags):
    content = "Timestamp,Value¶2024-03-14,1¶2024-03-15,2¶"
    assert tags(read_table([write(content, "TI101.csv"), write(content, "TI102.csv")])) == {
        "TI101": [1, 2],
        "TI102": [1, 2],
    }
    assert list(tags(read_table([write(content, "1.csv"), write(content.replace("-1", "-2"), "2.csv")]))) == ["Value"]


def test_unpacked_files_go_with_the_table(write, tmp_path, monkeypatch, little_memory, tags):
    little_memory()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    found = read_table(write(zipped(a=DAY_1, b=DAY_2)))
    gc.collect()
    assert tags(found) == BOTH
    del found
    gc.collect()
    assert not list(tmp_path.glob("offnominal-*"))


def test_workbook(table, tags, times):
    data = [["Report"], [], ["Date", "Time", "A", "B"], ["", "", "bar", "-"]]
    data += [[date(2024, 3, 14), time(0, 0), 1.25e-11, True], [date(2024, 3, 14), time(8, 5), "Bad", False]]
    content = workbook(Notes=[["Read me"]], Data=data, Old=[["time", "C"], [datetime(2024, 1, 2, 3, 4), 1.234]])
    found = table(content)
    assert tags(found) == {"A": [1.25e-11, "bad"], "B": [1, 0]}
    assert times(found) == ["2024-03-14 00:00:00", "2024-03-14 08:05:00"]
    assert found.units == {"A": "bar"}
    assert "not Old. To choose, give --sheet" in found.notices[0]
    assert tags(table(content, sheet="Old")) == {"C": [1.234]}
    with pytest.raises(InputError, match=r'no sheet "data 1". It has Notes, Data and Old. Did you mean "Data"'):
        table(content, sheet="data 1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: random.Random(0).randbytes(5000), "binary file"),
        (lambda: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "binary file"),
        (lambda: b"\0" * 5000, "binary file|is empty"),
        (lambda: gzip.compress(DAY_1)[:-12], "cannot be read"),
        (lambda: b"\n" * 5000, "is empty"),
        (lambda: b"PAR1 and no more", "cannot be read"),
        (lambda: zipped(a=DAY_1)[:40], "cannot be read"),
        (lambda: zipped(**{"xl/workbook.xml": b"<"}), "cannot be read"),
        (lambda: zipped(**{"notes.txt": b"Nothing here"}), "nothing readable"),
        (lambda: zipped(a=zipped(a=zipped(a=zipped(a=DAY_1)))), "nested"),
        (lambda: gzip.compress(b"0" * 2**27, 1), "200 times its size"),
        (lambda: b"time,A\n" + b"1" * 9 * 2**20, "line of over 4 MB"),
        (lambda: b"time" + b",A" * 70_000 + b"\n2024-03-14,1\n", "70,001 columns"),
        (lambda: b"time,tag,value\n" + b"".join(b"2024-03-14,T%d,1\n" % n for n in range(21_000)), "limit is 20,000"),
        (lambda: workbook(A=[["time"], *[[]] * 2000, [""] * 16_000 + [1]]), "cells in a sheet"),
        (
            lambda: b'{"time": "2024-03-14", "A": 1}\n{"time"\n{"time": "2024-03-15", "A": 1}\n',
            "line 2: this is not JSON",
        ),
    ],
)
def test_refusal_is_one_line(content, cause, table):
    with pytest.raises(InputError, match=cause) as refusal:
        table(content())
    assert "\n" not in str(refusal.value)


def test_a_sheet_that_is_formatted_to_its_far_corner(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["time", "2024-03-14"])
        sheet.write_column(0, 1, ["A", 1.5])
        sheet.write_blank(1_000_000, 16_000, None, book.add_format({"bold": True}))
    assert read(tmp_path / "a.xlsx").rows() == [(datetime(2024, 3, 14), 1.5)]


def test_an_empty_day_among_named_files(write, tags):
    assert tags(read_table([write(b"time,A\n", "0.csv"), write(DAY_1, "1.csv"), write(DAY_2, "2.csv")])) == BOTH


def test_missing_and_empty_sources(tmp_path):
    for source, cause in [
        (tmp_path / "a.csv", "no such file"),
        (tmp_path, "nothing readable"),
        ([], "one path"),
        (3, "not int"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_table(source, ReadOptions())


def test_five_thousand_tags(write):
    rows = [
        ",".join(["time", *(f"T{n}" for n in range(5000))]),
        *(f"2024-03-1{day}" + ",1.5" * 5000 for day in range(3)),
    ]
    assert read(write("¶".join(rows) + "¶")).shape == (3, 5001)


def test_cells_of_a_table_with_no_time(write, tmp_path):
    expected = pl.DataFrame({"label": ["leak", "ok"], "p": [0.5, 1.0]})
    expected.write_parquet(tmp_path / "p.parquet")
    sources = [
        write("Title¶¶label;p¶leak;0,5¶¶ok;1¶"),
        write(workbook(A=[expected.columns, *expected.rows()]), "p.xlsx"),
    ]
    for source in [*sources, tmp_path / "p.parquet"]:
        assert read_cells(source).equals(expected)
    assert read_cells(write("start,end¶")).columns == ["start", "end"]
    assert read_cells(write("start¶2024-03-14 08:00¶2024-03-14 09:00¶"))["start"][0] == "2024-03-14 08:00"
    assert read_cells(write("p¶0.5¶0.25"))["p"].to_list() == [0.5, 0.25]
