"""The part of one file that has not been read yet.

New lines of a text file go through the ordinary reader, under a copy of the file's first lines, so whatever `detect`
can read can be followed. Other files are read whole each time they change.
"""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from offnominal.data.clock import Clock
from offnominal.data.table import Table
from offnominal.errors import InputError
from offnominal.live.readings import NONE, lengthen, plant_now, unfolded
from offnominal.live.sources.protocol import Setting
from offnominal.words import DAY

PIECE_BYTES = 4 << 20
_HEAD_LINES = 48
_MARK_BYTES = 1024
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")
_MOST_TRIES = 200  # to find the bad lines in one piece; a run of lines that still fails is then skipped whole
_LINE_WITHOUT_TIME = re.compile(rb"^(?![^\n]*?\d(?::\d\d|\d{8}))[^\n]+", re.MULTILINE)
_LEFT_OUT = re.compile(r"Left out ([\d,]+) (?:such )?row")  # in the reader's notices


@dataclass(frozen=True)
class Place:
    """How far a file has been read."""

    name: str = ""
    offset: int = 0
    header: int = 0  # where the header that is in force lies; a restarted logger may write another
    mark: str = ""  # of the bytes that were read, to tell a file that grew from one that was replaced
    last: int | None = None  # a time that the reading has reached
    at_last: int = 0  # how many readings have that time
    seen: str = ""  # its size and time of change when it was last read to the end


class Piece(NamedTuple):
    readings: pl.DataFrame
    place: Place  # after these readings
    unreadable: int = 0


class _Parsed(NamedTuple):
    content: bytes = b""
    readings: pl.DataFrame = NONE
    left_out: int = 0  # lines


class Tail:
    def __init__(self, setting: Setting) -> None:
        self._path, self._setting = Path(), setting
        self._first_lines, self._head = b"", _Parsed()  # the head is as many of them as can be read
        self._tries = 0

    def pieces(self, path: Path, place: Place, finished: bool) -> Iterator[Piece]:
        """A last line with no line break may be half written, and is left unless the file is `finished`."""
        self._path = path
        with path.open("rb") as file:
            start = file.read(_MARK_BYTES)
            file.seek(max(file.seek(0, 2) - 4, 0))
            ends_a_line = file.read().rstrip(b"\0").endswith((b"\r", b"\n"))
        one_lined = b"\r" in start[:-1] and b"\n" not in start
        if b"\0" in start or start.startswith((b"PAR1", b"\x1f\x8b", b"BZh9")) or one_lined or self._is_json(start):
            torn = (one_lined or start.startswith(_UTF_16)) and not (ends_a_line or finished)
            yield from self._whole(place, torn)
            return
        while piece := self._next_lines(place, finished):
            yield piece
            place = piece.place

    def _whole(self, place: Place, torn: bool) -> Iterator[Piece]:
        """What the file has gained since `place`. If its last line may be `torn`, its latest time is left for now."""
        parts: Iterable[pl.DataFrame] = self._readings(self._setting.read(self._path))
        if torn:
            parts = [pl.concat([NONE, *parts]).filter(pl.col("time") < pl.col("time").max())]
        known, had = place.last, place.at_last
        for fresh in parts:
            if known is not None:  # a file with a line for each reading may have been cut within its last time
                fresh = fresh.filter(pl.col("time") >= known + ((fresh["time"] == known).sum() == had))
            place = self._moved(place, fresh)
            yield Piece(fresh, place)

    def _is_json(self, start: bytes) -> bool:
        return self._path.suffix.lower() == ".json" and not start.partition(b"\n")[0].rstrip().endswith(b"}")

    def _next_lines(self, place: Place, finished: bool) -> Piece | None:
        with self._path.open("rb") as file:
            if place.mark != _mark(file, place.offset):
                place = Place(place.name)
            file.seek(place.header)
            first_lines = b"".join(file.readline(PIECE_BYTES) for _ in range(_HEAD_LINES))
            file.seek(place.offset)
            content = file.read(PIECE_BYTES)
            if len(content) == PIECE_BYTES or not finished:
                whole = content[: content.rfind(b"\n") + 1]
                content = whole or content * (len(content) == PIECE_BYTES)  # a line too long for any table
            if not content or (
                not place.offset and not content.lstrip().startswith(b"{") and content.count(b"\n") == 1
            ):
                return None
            if place.offset:
                readings, left_out = self._under_head(first_lines[: place.offset - place.header], content)
                readings = self._after_clock_change(readings, place.last)
            else:
                content, readings, left_out = self._readable_start(content)
            header = self._last_header(content, place.offset, after=place.header + len(first_lines))
            offset = place.offset + len(content)
            place = replace(place, offset=offset, header=header or place.header, mark=_mark(file, offset))
        return Piece(readings, self._moved(place, readings), left_out)

    def _under_head(self, first_lines: bytes, content: bytes) -> tuple[pl.DataFrame, int]:
        if first_lines != self._first_lines:
            self._first_lines, self._head = first_lines, _Parsed(first_lines)
            with suppress(InputError):  # a new header may have no rows under it yet
                self._head = self._readable_start(first_lines)
        self._tries = 0
        readings, left_out = self._good_lines(content)
        return readings.join(self._head.readings, ["time", "tag"], "anti", maintain_order="left"), left_out

    def _last_header(self, content: bytes, offset: int, after: int) -> int | None:
        tags = self._setting.schema.columns.keys()
        lines = _LINE_WITHOUT_TIME.finditer(content, max(after - offset, 0))
        cells = (
            (line.start(), re.split(r'[\s"]*[,;\t|][\s"]*', line[0].decode(errors="replace").strip('"\r')))
            for line in lines
        )
        return max((offset + start for start, names in cells if len(tags & names) >= min(len(tags), 2)), default=None)

    def _readable_start(self, content: bytes) -> _Parsed:
        """All of the content, or else a start of it that ends before its first bad line."""
        try:
            return self._parse(content)
        except InputError:
            lines = content.splitlines(keepends=True)
            for most in range(min(len(lines) - 1, _HEAD_LINES), 0, -1):
                with suppress(InputError):
                    if (start := self._parse(b"".join(lines[:most]))).readings.height:
                        return start
            raise

    def _good_lines(self, content: bytes) -> tuple[pl.DataFrame, int]:
        """The readings, with the head's, and how many lines could not be read."""
        self._tries += 1
        with suppress(InputError):
            _, readings, left_out = self._parse(self._head.content + content)
            return readings, max(left_out - self._head.left_out, 0)
        lines = content.splitlines(keepends=True)
        if len(lines) == 1 or self._tries > _MOST_TRIES:
            return NONE, len(lines)
        half = len(lines) // 2
        halves, left_out_of_each = zip(*(self._good_lines(b"".join(part)) for part in (lines[:half], lines[half:])))
        return pl.concat(halves), sum(left_out_of_each)

    def _parse(self, content: bytes) -> _Parsed:
        with tempfile.TemporaryDirectory(prefix="offnominal-") as folder:
            copy = Path(folder, self._path.name)
            copy.write_bytes(content)
            try:
                table = self._setting.read(copy)
                readings = pl.concat([NONE, *self._readings(table)])
            except InputError as error:
                raise InputError(str(error).replace(str(copy), str(self._path))) from None
        counts = _LEFT_OUT.findall(" ".join(table.notices))
        return _Parsed(content, readings, sum(int(lines.replace(",", "")) for lines in counts))

    def _readings(self, table: Table) -> Iterator[pl.DataFrame]:
        schema = self._setting.schema
        if table.runs:
            raise InputError(f"{self._path}: its times are elapsed seconds, and a monitor needs dates. Use `detect`.")
        for chunk in table.chunks():
            yield lengthen(chunk.with_columns(chunk["time"].to_physical()), schema)

    def _after_clock_change(self, readings: pl.DataFrame, last: int | None) -> pl.DataFrame:
        """A few lines cannot show the reader that they are from the second pass through autumn's repeated hour."""
        schema = self._setting.schema
        if not schema.zone or last is None or readings.is_empty():
            return readings
        first = int(readings["time"].to_numpy().min())
        if unfolded(first, last, schema) == first:
            return readings
        local = pl.col("time").cast(pl.Datetime("us", schema.zone)).dt.replace_time_zone(None)
        return readings.with_columns(local.dt.replace_time_zone(schema.zone, ambiguous="latest").to_physical())

    def _moved(self, place: Place, readings: pl.DataFrame) -> Place:
        """A lone time beyond a gap, or any far in the future, may be a wrong date, and is not taken as reached."""
        schema = self._setting.schema
        if readings.is_empty():
            return place
        times = readings["time"].to_numpy()
        line = np.unique(times if place.last is None else np.r_[place.last, times])
        doubted = line[1:] > plant_now(Clock(schema.zone)) + DAY
        doubted[-1:] = True
        leaps = np.flatnonzero(doubted & (np.diff(line) > schema.gap))
        last = int(line[leaps[0] if len(leaps) else -1])
        return replace(place, last=last, at_last=int((times == last).sum()) or place.at_last)


def _mark(file: IO[bytes], offset: int) -> str:
    ends = hashlib.sha256()
    for start in (0, max(offset - _MARK_BYTES, 0)):
        file.seek(start)
        ends.update(file.read(min(offset, _MARK_BYTES)))
    return ends.hexdigest()[:16] if offset else ""
