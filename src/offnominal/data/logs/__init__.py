"""Text logs, and tables with a message column, to lines: time, key and text."""

import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from offnominal.data.logs.columns import lines_of
from offnominal.data.logs.entries import entries, has_header, text_lines
from offnominal.data.logs.layout import LogLayout
from offnominal.data.reading import cells_of
from offnominal.data.reading.sources import File, files
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError

__all__ = ["LogLayout", "read_logs"]

_DELIMITED = re.compile(r"(?i)\.[ct]sv(\.(gz|bz2|xz))?$")
_ANY_NAME = re.compile(".*")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_NO_LINES = pl.Schema({"time": pl.Datetime("us"), "key": pl.String(), "text": pl.String()})


def read_logs(source: Any, layout: LogLayout | None = None, options: ReadOptions | None = None) -> pl.DataFrame:
    """Read a path, paths or a frame as lines in time order: time (naive or UTC), key and text."""
    layout, options = layout or LogLayout(), options or ReadOptions()
    sources = source if isinstance(source, list | tuple) else [source]
    parts = [part for one in sources for part in _parts(one, layout, options)]
    parts = [part for part in parts if len(part)] or [pl.DataFrame(schema=_NO_LINES)]
    if len({part["time"].dtype for part in parts}) > 1:
        raise InputError("Some of the logs have a time zone and some have none. Give --timezone (timezone=).")
    return pl.concat(sorted(parts, key=lambda part: part["time"].head(1).to_list())).sort("time", maintain_order=True)


def _parts(source: Any, layout: LogLayout, options: ReadOptions) -> Iterator[pl.DataFrame]:
    if not isinstance(source, str | Path):
        yield lines_of("The log frame", _frame(source), layout, options, datetime.now())
        return
    path = Path(source)
    for one in sorted(found for found in path.glob("[!.]*") if found.is_file()) if path.is_dir() else [path]:
        for file in files([one], [], _ANY_NAME):
            yield lines_of(
                file.name, _fields(file, layout), layout, options, datetime.fromtimestamp(one.stat().st_mtime)
            )


def _frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame):
        return source
    if not hasattr(source, "iloc"):
        raise InputError(f"Logs are paths, or a polars or pandas frame, not {type(source).__name__}.")
    return pl.from_pandas(source, include_index=source.index.dtype.kind == "M")


def _fields(file: File, layout: LogLayout) -> pl.DataFrame:
    if not file.is_workbook and file.read(0, 4) != b"PAR1":
        head = text_lines(file, 20)
        if head.is_empty():
            return pl.DataFrame()
        delimited = _DELIMITED.search(file.name) and not layout.punctuated and has_header(head)
        if not delimited and not _JSON.match("".join(head)):
            return entries(file.name, text_lines(file), layout)
    return cells_of(file, numbers=False)
