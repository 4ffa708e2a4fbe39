"""Delimited text to blocks of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import polars as pl

from offnominal.data.reading.blocks import Block, Header
from offnominal.data.reading.header import Row, find_head, is_reading, is_time_name
from offnominal.data.reading.stamps import is_stamp
from offnominal.data.reading.text import Text
from offnominal.data.reading.values import decimal_mark
from offnominal.errors import InputError

_HEAD_LINES, _HEAD_BYTES = 200, 2**20
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SPACES = (r" {2,}", r" +(?![0-9]{1,2}:[0-9]{2}|[AP]M\b)", r" +")  # the second keeps a date with its time
_PLAIN = re.compile(r"([-+]?(0|[1-9][0-9]{0,14})([.,][0-9]*)?([eE][-+]?[0-9]+)?)?")


@dataclass(frozen=True)
class _Dialect:
    separator: str
    spaces: str = ""  # the pattern that stands for a separator, in text aligned with spaces

    def rows(self, text: str) -> Iterator[tuple[Row, int]]:
        """Each row, and the number of lines up to its end."""
        if self.spaces:
            text = re.sub(self.spaces, "\t", re.sub(r"(?m)^ +| +(?=\r?$)", "", text))
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=self.separator, skipinitialspace=True)
        return (([cell.strip() for cell in row], reader.line_num) for row in reader)


@dataclass(frozen=True)
class _Section:
    """The lines under one header."""

    header: Header
    dialect: _Dialect
    numeric: list[bool]  # which columns held only plain numbers in the first rows
    anchor: int  # a column that tells readings from other rows
    preamble: int  # lines
    mark: bytes  # the name of the time column, by which a later header is found
    padded_quotes: bool


def delimited_blocks(text: Text, separator: str = "") -> Iterator[Block]:
    """The blocks of a file. Where a logger restarts with other columns, a new header begins."""
    section, line = None, 1
    for span, data in text.spans():
        start = 0
        while start < len(data):
            if section is None:
                head = _first_lines(data, start)
                section = _section(text, head, separator)
                start += sum(map(len, head[: section.preamble]))
                line += section.preamble
                separator = "" if section.dialect.spaces else section.dialect.separator
            stop = following = _next_header(data, start, section)
            if stop == len(data) and span[1] == text.size and (cut := _half_written(data, start, section.dialect)):
                stop -= cut
                section.header.notices.append(f"{text.name}: the last line is half written, and was left out.")
            cells = _parsed(data[start:stop], section, line)
            load = partial(_reread, text, span, slice(start, stop), section, line)
            yield Block(section.header, load, cells, line, "line")
            start, line = following, line + cells.height
            section = section if following == len(data) else None


def _first_lines(data: bytes, start: int) -> list[bytes]:
    size = max(_HEAD_BYTES // 8, min(12 * (data.find(b"\n", start) - start), 8 * _HEAD_BYTES))
    lines = data[start : start + size].splitlines(keepends=True)
    if start + size < len(data) and len(lines) < 40:
        lines = data[start : start + 16 * _HEAD_BYTES].splitlines(keepends=True)[:40]
    return lines[: min(_HEAD_LINES, len(lines) - (sum(map(len, lines)) < len(data) - start and len(lines) > 1))]


def _dialect(text: str) -> _Dialect:
    """The separator that splits most lines, a line of names among them, into the same number of cells."""
    if declared := re.match(r'(?i)"?sep=([^\w"\r\n])', text):
        return _Dialect(declared[1])

    def merit(dialect: _Dialect) -> tuple[bool, int]:
        rows = [row for row, _ in dialect.rows(text) if any(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, most = widths.most_common(1)[0] if widths else (0, 0)
        alike = (row for row in rows if len(row) == width or (len(row) == width - 1 > 1 and not rows[-1][-1]))
        named = any(not any(map(is_reading, row[:30])) for row in islice(alike, 30))
        if 2 * widths.total() < len(rows) and not (named and len(rows[-1]) == width):
            return False, 0
        return named, most if named or not dialect.spaces else 0

    for dialects in ([_Dialect(mark) for mark in _SEPARATORS if mark in text], [_Dialect("\t", s) for s in _SPACES]):
        merits = [merit(dialect) for dialect in dialects]
        if merits and max(merits)[1]:
            return dialects[merits.index(max(merits))]
    return _Dialect(",")


def _section(text: Text, lines: list[bytes], separator: str) -> _Section:
    head = b"".join(lines).decode()
    dialect = _Dialect(separator) if separator else _dialect(head)
    rows, ends = map(list, zip(*dialect.rows(head)))
    found = find_head(rows)
    body = [row for row in rows[found.body :] if len(row) > found.anchor and is_reading(row[found.anchor])]
    # A separator that ends every row makes a column with no name and no cells.
    width = len(found.names) + any(row[len(found.names) :] == [""] for row in body)
    names = [*found.names, ""][:width]
    sample = body[: max(3, 4000 // max(width, 1))]
    decimal = decimal_mark(pl.Series([cell for row in sample for cell in row], dtype=pl.String))
    header = Header(text.name, names, found.units, decimal, dialect.separator)
    between = "spaces" if dialect.spaces else _SEPARATORS.get(dialect.separator, f'"{dialect.separator}"')
    header.understood.append(text.kind or f"{text.encoding} text separated by {between}")
    header.understood += ["decimal commas"] * (decimal == ",")
    if found.row is None:
        header.notices.append(f"{text.name} has no header, so its columns are named by their places.")
    elif found.row or found.body > 1:
        header.understood.append(f"names on line {ends[found.row]}, readings from line {ends[found.body - 1] + 1}")
    odd = {column for row in sample for column, cell in enumerate(row) if not _PLAIN.fullmatch(cell)}
    odd |= {column for row in sample for column, cell in enumerate(row) if "," in cell and decimal != ","}
    filled = {column for row in sample for column, cell in enumerate(row) if cell}
    numeric = [column not in odd and (column in filled or column > 8) for column in range(width)]
    written = [] if found.row is None else rows[found.row]
    mark = next(filter(is_time_name, written[:20]), next(filter(None, written[found.anchor :]), "")).encode()
    preamble = ends[found.body - 1] if found.body else 0
    return _Section(header, dialect, numeric, found.anchor, preamble, mark, f'{dialect.separator} "' in head)


def _next_header(data: bytes, start: int, section: _Section) -> int:
    """Where a header with other columns begins, or else the end."""
    if not section.mark or (at := data.find(section.mark[:1], start)) < 0:
        return len(data)
    name = re.escape(section.mark)
    for found in re.compile(name + rb"(?!\w)(?<!\w" + name + rb")").finditer(data, at):
        begin, end = data.rfind(b"\n", 0, found.start()) + 1, data.find(b"\n", found.end()) + 1 or len(data)
        if begin >= start:
            row, _ = next(section.dialect.rows(data[begin:end].decode()))
            names = section.mark.decode() in row and not any(map(is_reading, row[:30]))
            if names and not _same_names(row, section.header.names):
                return begin
    return len(data)


def _same_names(row: Row, names: Row) -> bool:
    return len(row) <= len(names) and all(cell in name for cell, name in zip(row, names)) and not any(names[len(row) :])


def _half_written(data: bytes, start: int, dialect: _Dialect) -> int:
    """The length of a last line that stops short of those before it."""
    if data.endswith((b"\n", b"\r")):
        return 0
    *lines, last = data[max(start, len(data) - _HEAD_BYTES) :].splitlines()[-40:] or [b""]
    if last.count(b'"') % 2 and not any(line.count(b'"') % 2 for line in lines):
        return len(last)
    rows = [next(dialect.rows(line.decode(errors="replace")))[0] for line in [*lines[len(lines) > 5 :], last] if line]
    *rows, row = [row for row in rows[:-1] if any(map(is_reading, row[:12]))] + rows[-1:] or [[]]
    if not rows or not any(row):
        return 0
    if len(row) != len(rows[-1]):
        return len(last) * (len(row) < min(map(len, rows)))
    cell, before = row[-1], [row[-1] for row in rows]

    def shape(cell: str) -> str:
        return re.sub("[0-9]", "9", re.sub("^-?[0-9]+", "9", cell))

    shorter = all(shape(other).startswith(shape(cell)) and shape(other) != shape(cell) for other in before)
    # 12.1 after 12.14 is whole, unless the logger pads with zeros.
    maybe_whole = re.fullmatch("-?[0-9]+[.,][0-9]+", cell) and not any(other.endswith("0") for other in before)
    return len(last) * (shorter and len(rows) > 2 and not maybe_whole)


def _reread(text: Text, span: tuple[int, int], part: slice, section: _Section, line: int) -> pl.DataFrame:
    return _parsed(text.read(span)[part], section, line)


def _parsed(data: bytes, section: _Section, line: int) -> pl.DataFrame:
    """Cells by the quickest way that is safe: typed, then as text, then row by row."""
    comma = section.header.decimal == ","
    if data[-99:].isspace():  # each empty line would cost a whole row of memory
        data = data.rstrip(b"\r\n")
    texts = {str(column): pl.String() for column in range(len(section.numeric))}
    typed = {name: pl.Float64() if numeric else pl.String() for name, numeric in zip(texts, section.numeric)}
    read = partial(pl.read_csv, data, has_header=False, separator=section.dialect.separator, missing_columns="insert")
    for schema in () if section.dialect.spaces or section.padded_quotes or not data else (typed, texts):
        try:
            cells = read(schema=schema, decimal_comma=comma, raise_if_empty=False)
        except pl.exceptions.PolarsError:
            continue
        # Among decimal commas polars takes a thousands point for a decimal one.
        if not comma or schema is texts or _points(cells) == data.count(b"."):
            return cells
    return pl.DataFrame(list(_row_by_row(data, section, line)), schema=texts, orient="row")


def _points(cells: pl.DataFrame) -> int:
    texts = [column for column in cells if column.dtype == pl.String]
    return sum(int(column.str.count_matches(".", literal=True).sum()) for column in texts)


def _row_by_row(data: bytes, section: _Section, line: int) -> Iterator[list[str | None]]:
    width, done = len(section.numeric), 0
    for row, end in section.dialect.rows(data.decode()):
        place = f"{section.header.file}, line {line + done}"
        if end > done + 1 and any(
            is_reading(cell.partition("\n")[2].split(section.dialect.separator)[0]) for cell in row
        ):
            raise InputError(f"{place}: a quote is opened and never closed. Close it or remove it.")
        if any(row[width:]):
            if is_reading(row[section.anchor]) or any(map(is_stamp, row[: section.anchor + 4])):
                raise InputError(
                    f"{place}: {len(row)} cells stand under a header of {width}. Mend the line; if it has decimal "
                    "commas between commas, export with another separator."
                )
            row = []  # a title or remark
        yield [cell or None for cell in row[:width]] + [None] * (width - len(row))
        done = end
