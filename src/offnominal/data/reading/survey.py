"""One pass over a source, which settles what only the whole of it can: date order, tags, their types, and runs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain, islice

import polars as pl

from offnominal.data.reading.blocks import Block, Header
from offnominal.data.reading.layout import Layout, find_layout
from offnominal.data.reading.pieces import Piece, convert
from offnominal.data.reading.sources import Empty
from offnominal.data.reading.stamps import FORMAT_OPTION, DateOrder, order_of
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError
from offnominal.words import count

HELD_BYTES = 400 * 2**20  # a larger source is read anew whenever it is needed


@dataclass
class Stretch:
    """A block, or several where a cut between them would fall in the hour that autumn repeats."""

    blocks: list[Block]
    piece: Piece
    first: int
    last: int
    rows: int


@dataclass
class Sheet:
    """The readings of one file."""

    name: str
    dates: DateOrder
    layouts: dict[Header, Layout] = field(default_factory=dict)
    waiting: list[Block] = field(default_factory=list)  # for the date order
    stretches: list[Stretch] = field(default_factory=list)


def _ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """The next block is parsed while this one is looked through. The first may be refused, and is often the last."""
    yield from islice(blocks, 1)
    block = next(blocks, None)
    with ThreadPoolExecutor(1) as pool:
        while block:
            coming = pool.submit(next, blocks, None)
            yield block
            block = coming.result()


class Survey:
    def __init__(self, options: ReadOptions, remembered: ReadOptions, room: float) -> None:
        self.options, self.remembered, self.room = options, remembered, room
        self.timezone = options.timezone or remembered.timezone
        self.sheets: list[Sheet] = []

    def add(self, name: str, blocks: Iterator[Block]) -> None:
        sheet = Sheet(name, DateOrder(order_of(self.options.time_format)))
        for block in _ahead(blocks):
            cells = block.read()
            if block.header not in sheet.layouts:
                if block.header.separator and all(column.null_count() == cells.height for column in cells):
                    continue
                sheet.layouts[block.header] = find_layout(block.header, cells, self.options, self.remembered)
            for source in sheet.layouts[block.header].times:
                if not sheet.dates.order and not source.count and not source.time_format:
                    column = source.of(cells.head(200), block.header)
                    if column.dtype == pl.String and sheet.dates.needed(column):
                        sheet.dates.see(source.of(cells, block.header))
            sheet.waiting.append(block)
            if sheet.dates.order or not sheet.dates.example:
                self._convert_waiting(sheet)
            else:
                self.room -= cells.estimated_size()
                block.cells = None if self.room < 0 else cells
        if not sheet.layouts:
            raise Empty(f"{name} has no readings: it is empty, or has only a header.")
        self.sheets.append(sheet)

    def finish(self) -> None:
        """Files whose dates leave the order open follow the other files, or else the model."""
        for sheet in self.sheets:
            sheet.dates.follow_midnights()
        shown = {sheet.dates.order for sheet in self.sheets if sheet.dates.order}
        hint = shown.pop() if len(shown) == 1 else None if shown else order_of(self.remembered.time_format)
        hint = hint or DateOrder.across([sheet.dates for sheet in self.sheets])
        for sheet in self.sheets:
            sheet.dates.settle(sheet.name, hint)
            self._convert_waiting(sheet)
            broken = [found for stretch in sheet.stretches for found in stretch.piece.broken]
            lost = sum(rows for _, rows in broken)
            if lost * 100 > sum(stretch.rows for stretch in sheet.stretches):
                more = f", nor can the times of {count(lost - 1, 'more row')}" * (lost > 1)
                raise InputError(f"{broken[0][0]}{more}. Mend the file, or give {FORMAT_OPTION}.")

    def piece(self, sheet: Sheet, blocks: list[Block], tally: bool = False) -> Piece:
        cells = pl.concat([block.read() for block in blocks], how="vertical_relaxed")
        return convert(blocks[0], cells, sheet.layouts[blocks[0].header], sheet.dates.order, self.timezone, tally)

    def _convert_waiting(self, sheet: Sheet) -> None:
        for block in sheet.waiting:
            blocks, before = [block], sheet.stretches[-1:]
            if before and before[0].piece.times.in_fold and before[0].blocks[0].header is block.header:
                blocks = [*sheet.stretches.pop().blocks, block]
            piece = self.piece(sheet, blocks, tally=True)
            block.cells, time = None, piece.frame["time"]
            piece.times = piece.times._replace(stamps=time.clear())
            sheet.stretches.append(Stretch(blocks, piece, time.min() or 0, time.max() or 0, len(time)))  # type: ignore[arg-type]
            self.room -= piece.frame.estimated_size() + 16 * len(time) * (len(piece.words) + piece.long)
            if self.room < 0:
                for stretch in chain(sheet.stretches, *(other.stretches for other in self.sheets)):
                    stretch.piece.frame, stretch.piece.words = pl.DataFrame(), {}
        sheet.waiting.clear()
