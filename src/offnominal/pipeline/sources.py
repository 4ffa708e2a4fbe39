"""Whatever a user hands in, with any logs, as one table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from offnominal.config import Config
from offnominal.data.reading import read_table
from offnominal.data.table import ReadOptions, Table
from offnominal.errors import InputError
from offnominal.records import checked
lazy from offnominal.data.logs import LogLayout, read_logs

Source = Any  # a path, a list of paths, a polars or pandas frame, or a Table


def table_of(
    data: Source, logs: Source, config: Config, options: dict[str, Any], remembered: ReadOptions | None = None
) -> Table:
    given = checked(ReadOptions, options, "Reading") if options else ReadOptions()
    data, logs = (None if isinstance(source, list | tuple) and not source else source for source in (data, logs))
    if data is None and logs is None:
        raise InputError("There is nothing to read. Give a data file, a log, or both.")
    table = data if isinstance(data, Table | None) else read_table(data, given, remembered)
    if table is not None and logs is None:
        return table

    layouts = {
        checked(LogLayout, {key: entry[key] for key in LogLayout.model_fields if key in entry}, config.place)
        for entry in config.choices.detectors.values()
        if entry.get("kind") == "log"
    }
    if len(layouts) > 1:
        raise InputError(
            f"{config.place}: a model reads all its logs one way. Keep one log detector, or fit a model each."
        )
    timezone = given.timezone or (remembered.timezone if remembered else None)
    own = {  # beside a data file, the time column is that file's
        name: getattr(given, name) or getattr(remembered, name, None)
        for name in (["time_format"] if table else ["time_format", "time_column"])
    }
    lines = read_logs(logs, next(iter(layouts), None), ReadOptions(timezone=timezone, **own))
    zoned = lines["time"].dtype != pl.Datetime("us")
    if table is None:
        name = ", ".join(Path(path).name for path in paths_of(logs)) or "the log"
        table = Table(name, lambda: iter([lines.select("time").clear()]), given, (timezone or "UTC") if zoned else None)
    if zoned != bool(table.zone):
        raise InputError(
            f"{table.name} and the log are not on one clock: only one has a time zone. "
            "Say which zone the other is in with --timezone (timezone=)."
        )
    return replace(table, lines=lines)


def paths_of(source: Source) -> tuple[str, ...]:
    paths = source if isinstance(source, list | tuple) else [source]
    return tuple(str(Path(path).resolve()) for path in paths if isinstance(path, str | Path))
