"""Files and frames, as they come, to a Table.

sources (paths to files) -> containers (files to blocks of cells) -> layout (the part of each column)
-> pieces (cells to timed readings) -> survey and assembly (what only the whole can settle) -> merging
"""

import logging
import math
import os
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from offnominal.data.reading import stamps, survey
from offnominal.data.reading.assembly import assemble
from offnominal.data.reading.blocks import Block
from offnominal.data.reading.containers import frame_blocks, tables
from offnominal.data.reading.frames import as_polars, if_clean
from offnominal.data.reading.sources import Empty, File, NoReadings, files
from offnominal.data.reading.times import COUNTS, check_options, count_of, read_times
from offnominal.data.reading.values import as_text, read_values
from offnominal.data.table import ReadOptions, Table
from offnominal.errors import InputError
from offnominal.progress import track
from offnominal.words import count, listing

_NO_OPTIONS = ReadOptions()
_FRAME = "the frame"


def read(
    source: Any,
    timezone: str | None = None,
    time_format: str | None = None,
    time_column: str | None = None,
    tag_column: str | None = None,
    value_column: str | None = None,
    sheet: str | None = None,
) -> pl.DataFrame:
    """Read plant exports as one frame: `time`, then a column for each tag. Notices are logged as warnings."""
    options = ReadOptions(
        timezone=timezone,
        time_format=time_format,
        time_column=time_column,
        tag_column=tag_column,
        value_column=value_column,
        sheet=sheet,
    )
    table = _table(source, options, _NO_OPTIONS, math.inf)
    frame = table.frame()
    for notice in table.notices:
        logging.getLogger("offnominal").warning(notice)
    return frame


def read_table(source: Any, options: ReadOptions | None = None, remembered: ReadOptions | None = None) -> Table:
    """Read a path, a list of paths, or a polars or pandas frame.

    `options` are what the user says now, and bind. `remembered` are a model's, and count only where they apply.
    """
    return _table(source, options or _NO_OPTIONS, remembered or _NO_OPTIONS, survey.HELD_BYTES)


def _table(source: Any, options: ReadOptions, remembered: ReadOptions, room: float) -> Table:
    check_options(options)
    if not isinstance(source, str | os.PathLike | list | tuple):
        return _from_frame(as_polars(source), options, remembered)
    given = source if isinstance(source, list | tuple) else [source]
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError("A list must hold one path or more, and nothing else. Join frames before reading them.")
    paths = [Path(path).expanduser() for path in given]
    found, passed_over = survey.Survey(options, remembered, room), list[str]()
    refusals: list[NoReadings] = []
    for file in track(files(paths, passed_over), "Reading"):
        try:
            _add(found, file)
        except NoReadings as refusal:
            if file.named and not (len(paths) > 1 and isinstance(refusal, Empty)):
                raise
            refusals.append(refusal)
            passed_over.append(Path(file.name).name)
    name = listing([path.resolve().name for path in paths], 3)
    if not found.sheets:
        raise InputError(f"{name} holds nothing readable" + (f": {refusals[0]}" if refusals else ": no data files."))
    notices = [f"Passed over {count(len(passed_over), 'file')} with no readings: {listing(passed_over)}."]
    return assemble(name, found, notices if passed_over else [])


def _add(found: survey.Survey, file: File) -> None:
    """Survey the file's first table that has readings."""
    refusals = []
    for blocks in tables(file, found.options.sheet, found.remembered.sheet):
        try:
            return found.add(file.name, blocks)
        except NoReadings as refusal:
            refusals.append(refusal)
    raise min(refusals, key=lambda refusal: isinstance(refusal, Empty))


def _from_frame(frame: pl.DataFrame, options: ReadOptions, remembered: ReadOptions) -> Table:
    timezone = options.timezone or remembered.timezone
    named = {options.time_column, options.tag_column, options.value_column} - {None, *frame.columns[:1]}
    named |= {remembered.tag_column, remembered.value_column} & set(frame.columns) if remembered.tag_column else set()
    clean = None if named else if_clean(frame)
    if clean and (clean[1] or not timezone):
        return Table(_FRAME, lambda: iter(clean[:1]), options, timezone or clean[1])
    found = survey.Survey(options, remembered, math.inf)
    found.add(_FRAME, frame_blocks(_FRAME, "typed columns", frame.height, frame.slice))
    return assemble(_FRAME, found, [], may_be_empty=True)


def parse_times(texts: pl.Series, options: ReadOptions | None = None) -> pl.Series:
    """Times in any form that a time column may have, as naive or UTC microseconds. Blank cells stay null.

    The options may be a model's, so `time_format` counts only where it applies. Elapsed time counts from 1970.
    """
    options = options or _NO_OPTIONS
    check_options(options)
    column = texts if texts.dtype.is_temporal() or texts.dtype.is_numeric() else as_text(texts)
    name, dates, counts = texts.name or "the times", stamps.DateOrder(), None
    time_format = None if options.time_format in COUNTS else options.time_format
    if column.dtype == pl.String and dates.needed(column.drop_nulls().head(200)):
        dates.see(column)
        dates.follow_midnights()
        dates.settle(name, stamps.order_of(time_format))
        time_format = None
    elif not column.dtype.is_temporal() and column.count():
        sample = as_text(column.drop_nulls().head(20))
        if not any(map(stamps.match, sample)) and not (time_format and stamps.fits(sample, time_format)):
            numbers = read_values(column, separator=";").number.fill_nan(None)
            counts = count_of(numbers, name, options.time_format) if numbers.count() else None
        column = numbers if counts else as_text(column)
    times = read_times(column, counts, dates.order, time_format, options.timezone, lambda row: f"{name}, row {row + 1}")
    if (lost := times.stamps.is_null() & as_text(texts).is_not_null()).any():
        raise InputError(
            f'{name}: "{texts.filter(lost)[0]}" cannot be read as a time. Write it as 2024-03-14 08:00:00.'
        )
    return times.stamps.cast(pl.Datetime("us", "UTC" if times.kind == "zoned" else None)).alias(texts.name)


def read_cells(path: str | Path, numbers: bool = True) -> pl.DataFrame:
    """A small table that needs no time column. A column of nothing but numbers is Float64; text stays as it is."""
    found = list(files([Path(path)], []))
    if len(found) != 1:
        raise InputError(f"{path} holds {count(len(found), 'data file')}. Name one file.")
    return cells_of(found[0], numbers)


def cells_of(file: File, numbers: bool = True) -> pl.DataFrame:
    """Like `read_cells`. Without `numbers`, delimited text all stays text, as long or zero-padded keys must."""
    blocks = list(next(tables(file, None)))
    if not blocks:
        raise InputError(f"{file.name} is empty.")
    sections = [_section_cells(list(own), numbers) for _, own in groupby(blocks, lambda block: block.header)]
    return pl.concat(sections, how="diagonal_relaxed")


def _section_cells(blocks: list[Block], numbers: bool) -> pl.DataFrame:
    header = blocks[0].header
    cells = pl.concat([block.read() for block in blocks], how="vertical_relaxed")
    if header.separator:
        cells = pl.DataFrame([as_text(column) if column.dtype == pl.String else column for column in cells])
        cells = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
    columns: dict[str, pl.Series] = {}
    for name, column in zip(header.names, cells):
        if name in columns:
            raise InputError(f'{header.file}: two columns are named "{name}". Rename one.')
        if numbers and column.dtype == pl.String and header.separator:
            number, word, _ = read_values(column, None, header.decimal, header.separator)
            column = number if word is None and number.is_finite().any() else column
        if name or column.count():
            columns[name] = column
    return pl.DataFrame(columns)
