"""Each kind of file, known by its first bytes, to blocks of cells."""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import polars as pl
lazy import fastexcel

from offnominal.data.reading.blocks import Block, Header, by_position
from offnominal.data.reading.delimited import delimited_blocks
from offnominal.data.reading.sources import File, NoReadings, refusing
from offnominal.data.reading.text import Text
from offnominal.errors import InputError, nearest
from offnominal.words import listing

BLOCK_CELLS = 12_000_000
MOST_WORKBOOK_CELLS = 20_000_000
MOST_WORKBOOK_BYTES = 2**30
MOST_JSON_BYTES = 100 * 2**20  # of one array; JSON Lines has no limit
_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]+)([0-9]+)"')
_FILLED = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^/>]*>')


def tables(file: File, sheet: str | None, remembered: str | None = None) -> Iterator[Iterator[Block]]:
    """The blocks of each table that the file may be read as: a workbook has one for each sheet."""
    if file.is_workbook:
        yield from _sheets(file, sheet, remembered)
    elif file.read(0, 4) == b"PAR1":
        yield _guarded(file, _parquet(file))
    else:
        text = Text(file)
        is_json = re.match(rb'(\xef\xbb\xbf)?\s*(//.*\s*)?(\[\s*)?\{\s*"', text.file.read(0, 1024))
        yield _guarded(file, _json(text) if is_json else delimited_blocks(text))


def _guarded(file: File, blocks: Iterator[Block]) -> Iterator[Block]:
    with refusing(file.name, pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error, RecursionError):
        yield from blocks


def frame_blocks(name: str, kind: str, rows: int, part: Callable[[int, int], pl.DataFrame]) -> Iterator[Block]:
    """Typed columns, a slice at a time."""
    header = Header(name, _flat(part(0, 0)).columns, understood=[kind])
    step = max(1, BLOCK_CELLS // max(len(header.names), 8))
    for start in range(0, max(rows, 1), step):
        load = partial(lambda start: by_position(_flat(part(start, step))), start)
        yield Block(header, load, load(), start + 1)


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    return frame


def _parquet(file: File) -> Iterator[Block]:
    def scan() -> pl.LazyFrame:  # through the file, whose scratch folder must outlive the table
        return pl.scan_parquet(file.path, glob=False)

    rows = scan().select(pl.len()).collect().item()
    yield from frame_blocks(file.name, "Parquet", rows, lambda start, size: scan().slice(start, size).collect())


def _json(text: Text) -> Iterator[Block]:
    array = text.file.read(0, 1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    if array and text.size > MOST_JSON_BYTES:
        raise InputError(f"{text.name} is a JSON array of over {MOST_JSON_BYTES >> 20} MB. Export JSON Lines.")
    header, line = None, 1
    for span, data in [((0, text.size), text.read((0, text.size)))] if array else text.spans():
        notices: list[str] = []
        frame = _records(data, text.name, line, array, notices)
        if header is None or header.names != frame.columns:
            header = Header(text.name, frame.columns, understood=["JSON" if array else "JSON Lines"])
        header.notices += notices
        load = partial(lambda span: by_position(_records(text.read(span), text.name, 1, array, [])), span)
        yield Block(header, load, by_position(frame), line, "record")
        line += frame.height


def _records(data: bytes, name: str, line: int, array: bool, notices: list[str]) -> pl.DataFrame:
    try:
        return _flat((pl.read_json if array else pl.read_ndjson)(data, infer_schema_length=None))
    except pl.exceptions.PolarsError:
        pass  # polars takes neither NaN, which Python writes, nor a key whose type changes
    records, lines = [], [data] if array else data.splitlines()
    for number, record in enumerate(lines, line):
        try:
            if record.strip() and not record.startswith(b"//"):
                parsed = json.loads(record.rstrip(b", "))
                records += [dict(_leaves(record)) for record in (parsed if array else [parsed])]
        except ValueError as error:
            if len(records) < 2 and not array and record.strip() == b"{":
                raise NoReadings(f"{name} is one JSON object, not a record for each reading.") from None
            if array or number < line + len(lines) - 1 or data.endswith(b"\n"):
                raise InputError(f"{name}, line {number}: this is not JSON ({error}). Mend or remove it.") from None
            notices.append(f"{name}: the last line is half written, and was left out.")
    return pl.DataFrame(records, dict.fromkeys((key for record in records for key in record), pl.String))


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}" if path else key)
    else:
        yield path, None if value is None else str(value)


def _sheets(file: File, sheet: str | None, remembered: str | None) -> Iterator[Iterator[Block]]:
    def blocks(name: str) -> Iterator[Block]:
        with refusing(file.name, fastexcel.FastExcelError):
            texts, numbers = (
                book.load_sheet(name, header_row=None, skip_rows=0, schema_sample_rows=1, dtypes=kind).to_polars()
                for kind in ("string", "float")
            )
        path = file.scratch.path()
        pl.DataFrame(list(map(_sheet_column, texts, numbers))).write_csv(path, include_header=False, separator="\t")
        for block in delimited_blocks(Text(File(file.name, path, file.scratch), f'sheet "{name}"'), "\t"):
            block.noun, block.header.decimal = "row", "."
            others = [other for other in book.sheet_names[book.sheet_names.index(name) + 1 :] if len(names) > 1]
            if others and not block.header.notices:
                block.header.notices.append(
                    f'{file.name}: sheet "{name}" was read, not {listing(others)}. To choose, give --sheet (sheet=).'
                )
            yield block

    _check_size(file)
    with refusing(file.name, fastexcel.FastExcelError):
        book = fastexcel.read_excel(file.path.read_bytes())
    if sheet is not None and sheet not in book.sheet_names:
        has = f"It has {listing(book.sheet_names, 10)}.{nearest(sheet, book.sheet_names)}"
        raise InputError(f'--sheet (sheet=): {file.name} has no sheet "{sheet}". {has}')
    names = [name for name in book.sheet_names if name == (sheet or remembered)] or book.sheet_names
    return (_guarded(file, blocks(name)) for name in names)


def _sheet_column(text: pl.Series, number: pl.Series) -> pl.Series:
    """As text, a number is cut to nine decimals, and a time of day falls on the last day of 1899."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text.str.replace(r"^1899-12-3[01] ", ""))


def _check_size(file: File) -> None:
    """A workbook is loaded whole, with every cell between its corners."""
    if not zipfile.is_zipfile(file.path):
        return
    with refusing(file.name, RuntimeError), zipfile.ZipFile(file.path) as archive:
        too_large = sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES
        sheets = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
        # The stated corner counts cells that are merely formatted, so it is only the first, quick test.
        too_large = too_large or any(
            _reaches_too_far(archive, name, _CORNER, 1) and _reaches_too_far(archive, name, _FILLED, None)
            for name in sheets
        )
    if too_large:
        raise InputError(
            f"{file.name} is past the limit of {MOST_WORKBOOK_CELLS:,} cells in a sheet, or "
            f"{MOST_WORKBOOK_BYTES >> 30} GB unpacked. Save it as CSV."
        )


def _reaches_too_far(archive: zipfile.ZipFile, sheet: str, cell: re.Pattern[bytes], reads: int | None) -> bool:
    rows = columns = 0
    with archive.open(sheet) as stream:
        for data in islice(iter(partial(stream.read, 2**20), b""), reads):
            for letters, row in cell.findall(data):
                column = sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1]))
                rows, columns = max(rows, int(row)), max(columns, column)
            if rows * columns > MOST_WORKBOOK_CELLS:
                return True
    return False
