"""What every container is opened into: blocks of cells under a header."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from offnominal.errors import InputError

MOST_COLUMNS = 60_000  # the most tags, each with its own time and quality
MOST_TAGS = 20_000


@dataclass(eq=False)
class Header:
    file: str
    names: list[str]  # may be blank or repeated
    units: list[str] = field(default_factory=list)
    decimal: str = ""  # the decimal mark, if the first rows show it
    separator: str = ""
    understood: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.names) > MOST_COLUMNS:
            raise too_many(self.file, len(self.names), "columns", MOST_COLUMNS)


@dataclass
class Block:
    """Some megabytes of a file. Columns are named by position, and hold text unless their type is beyond doubt."""

    header: Header
    load: Callable[[], pl.DataFrame]  # reads them anew
    cells: pl.DataFrame | None = None  # until the memory is wanted
    start: int = 1  # the number of the first line
    noun: str = "row"

    def read(self) -> pl.DataFrame:
        return self.load() if self.cells is None else self.cells

    def place(self, row: int) -> str:
        return f"{self.header.file}, {self.noun} {self.start + row}"


def by_position(frame: pl.DataFrame) -> pl.DataFrame:
    frame = frame.clone()
    frame.columns = [str(position) for position in range(frame.width)]
    return frame


def too_many(file: str, found: int, what: str, most: int) -> InputError:
    return InputError(f"{file} has {found:,} {what}, and the limit is {most:,}. Export fewer at a time.")
