"""Which of a file's first rows hold the names, the units and the readings."""

import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from offnominal.data.reading import vocabulary
from offnominal.data.reading.stamps import is_stamp

Row = list[str]


class Head(NamedTuple):
    names: Row
    units: Row
    row: int | None  # of the names; None if there are none
    body: int  # the first row of readings
    anchor: int  # the column by which readings were told from other rows


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


@lru_cache(maxsize=4096)
def is_reading(cell: str) -> bool:
    return bool(vocabulary.NUMBER.fullmatch(cell)) or is_stamp(cell)


def is_time_name(name: str) -> bool:
    return not name[:1].isdigit() and bool(vocabulary.TIME.fullmatch(vocabulary.key(name)))


def find_head(rows: list[Row]) -> Head:
    """The header is the row above the readings that best names their columns."""
    anchor, data = _anchor(rows)
    if not data:
        row = max(range(len(rows)), key=lambda row: sum(map(bool, rows[row])))
        return Head([tidy(name) for name in rows[row]], [], row, row + 1, 0)
    # Titles hold dates and numbers too, but hardly two rows of both in a row.
    full = [row for row in data if any(map(is_reading, rows[row][:anchor] + rows[row][anchor + 1 : anchor + 20]))]
    sure = next((row for row in full if row + 1 in full), data[-1])
    timed = [row for row, cells in enumerate(rows) if any(map(is_time_name, cells[anchor : anchor + 1]))]
    again = [row for row in timed[1:] if rows[row][anchor] == rows[timed[0]][anchor]]  # a restart
    sure = min([sure, *(row for row in full if again and timed[0] < row < again[0])])
    stop = next((row for row in timed if row > sure), len(rows))
    used = {column for row in data if sure <= row < stop for column, cell in enumerate(rows[row]) if cell} - {anchor}

    def coverage(row: int) -> float:
        return sum(bool(cell) and column in used for column, cell in enumerate(rows[row])) / max(len(used), 1)

    def merit(row: int) -> tuple[float, ...]:
        cells, covered = rows[row], coverage(row)
        label = "".join(cells[anchor : anchor + 1])
        remark = cells[0].endswith(":") or any(map(is_stamp, cells[:20]))
        below = next(below for below in data if below > row)
        adjoins = all(any(between) for between in rows[row:below])
        worded = not all(map(str.isdigit, filter(None, cells[anchor + 1 :])))  # else they number the channels
        return covered >= 0.5, not remark, row in timed, covered, adjoins, bool(label), worded, len(set(cells))

    above = [row for row in range(sure) if row not in data and any(rows[row])]
    row = max(above, key=merit, default=-1)
    if row < 0 or (used and not coverage(row) and len(rows[row]) == 1):
        return Head([""] * len(rows[sure]), [], None, data[0], anchor)
    lettered = all(len(cell) < 2 for cell in rows[row][anchor + 1 :])  # A and V are names as often as units
    if row > 0 and _unit_share(rows[row]) > 0.5 and not lettered and coverage(row - 1) == 1 and row - 1 not in data:
        row -= 1
    body = next(below for below in data if below > row)
    if row + 1 < body and coverage(row + 1) > coverage(row) and _unit_share(rows[row + 1]) <= 0.5:
        row += 1
    names = rows[row]
    named = [name for column, name in enumerate(names) if name and column in used and not _is_role(name)]
    # A recorder lists its channels' names and units above a header that names only the time.
    unnamed = [cell for name, cell in zip(names, rows[row - 1]) if not name]
    top = row - 2 if row > 1 and _unit_share(unnamed) > 0.5 else row - 1
    if top >= 0 and any(rows[top]) and not any(rows[top][len(names) :]):
        grouped = sum(map(bool, rows[top])) > 1  # a lone cell is a title
        names = _under(rows[top], names, len(set(named)) < len(named)) if grouped else names
    # Rows just above the first readings that hold numbers are readings with a broken time.
    clocked = row in timed or is_stamp(rows[data[-1]][anchor])
    while body - 1 > row and _holds_numbers(rows[body - 1], anchor, clocked):
        body -= 1
    units = max(rows[top + 1 : row] + rows[row + 1 : body], key=_unit_share, default=[])
    units = units if _unit_share(units) or body == row + 2 else []
    return Head([tidy(name) for name in names], [tidy(unit).strip("[]()-") for unit in units], row, body, anchor)


def _anchor(rows: list[Row]) -> tuple[int, list[int]]:
    """The column with most times, or else with most numbers, and the rows that have one there."""
    edges = [[*enumerate(row[:12]), (len(row) - 1, row[-1])] if row else [] for row in rows]
    for test, least in ((is_stamp, 0.5), (is_reading, 0)):
        found = [{column for column, cell in cells if test(cell)} for cells in edges]
        tally = Counter(column for columns in found for column in columns)
        numeric = sum(any(vocabulary.NUMBER.fullmatch(cell) for _, cell in cells) for cells in edges[-6:])
        late = [column for column in tally if sum(column in columns for columns in found[-12:]) >= least * numeric]
        if late:
            most = max(tally[column] for column in late)
            named = {column for row in rows for column in late if any(map(is_time_name, row[column : column + 1]))}
            likely = [column for column in late if tally[column] >= most - 3 * (most > 6)]
            anchor = min(named.intersection(likely) or likely)
            return anchor, [row for row, columns in enumerate(found) if anchor in columns]
    return 0, []


def _holds_numbers(row: Row, anchor: int, clocked: bool) -> bool:
    numbers = [cell for cell in row if vocabulary.NUMBER.fullmatch(cell)]
    time = "".join(row[anchor : anchor + 1])
    return time[:1].isdigit() or (bool(numbers) if time or not clocked else not all(map(str.isdigit, numbers)))


def _is_role(name: str) -> bool:
    key = vocabulary.key(name)
    return any(role.fullmatch(key) for role in (vocabulary.TIME, vocabulary.QUALITY))


def _unit_share(row: Row) -> float:
    cells = [cell.strip("[]()") for cell in row if cell and not _is_role(cell)]
    return sum(bool(vocabulary.UNIT.fullmatch(cell)) for cell in cells) / max(len(cells), 1)


def _under(groups: Row, names: Row, repeated: bool) -> Row:
    """Names, completed from the row above where they are blank or repeat. A merged cell reaches to the right."""
    joined, group = [], ""
    for above, name in zip_longest(groups[: len(names)], names, fillvalue=""):
        group = above or group
        if not name:
            joined.append(above)
        elif repeated and group:
            joined.append(group if vocabulary.VALUE.fullmatch(vocabulary.key(name)) else f"{group} {name}")
        else:
            joined.append(name)
    return joined
