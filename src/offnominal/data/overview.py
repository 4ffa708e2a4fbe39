"""What `inspect` says of a data file."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from offnominal.data.clock import Clock
from offnominal.data.table import BAD_STATE, Table
from offnominal.words import SECOND, count, duration, listing, number

_STATES_SHOWN = 6


def overview(table: Table) -> dict[str, Any]:
    tags: dict[str, dict[str, Any]] = {}
    stamps = []
    for chunk in table.chunks():
        stamps.append(np.array(chunk["time"].to_physical()))
        for series in chunk.drop("time"):
            tag = tags.setdefault(series.name, {"tag": series.name, "unit": table.units.get(series.name, "")})
            readings = series.drop_nulls()
            good = readings.filter(readings != BAD_STATE if series.dtype == pl.String else readings.is_finite())
            tag["readings"] = tag.get("readings", 0) + len(good)
            tag["bad"] = tag.get("bad", 0) + len(readings) - len(good)
            if series.dtype == pl.String:
                tag["states"] = sorted({*tag.get("states", ()), *good.unique()})[: _STATES_SHOWN + 1]
            elif len(good):
                tag["min"] = min(tag.get("min", np.inf), good.to_numpy().min())
                tag["max"] = max(tag.get("max", -np.inf), good.to_numpy().max())
    time, clock = np.concatenate(stamps), Clock(table.zone, table.runs)
    return {
        "name": table.name,
        "understood": table.understood,
        "rows": len(time),
        "start": clock.text(clock.moment(time[0])),
        "end": clock.text(clock.moment(time[-1])),
        "timezone": table.zone,
        "spacing_seconds": float(np.median(np.diff(time))) / SECOND if len(time) > 1 else None,
        "runs": [run.name for run in table.runs],
        "tags": list(tags.values()),
        "notices": table.notices,
    }


def overview_lines(found: dict[str, Any]) -> Iterator[str]:
    zone = f" ({found['timezone']})" if found["timezone"] else ""
    apart = f", usually {duration(found['spacing_seconds'] * SECOND)} apart" if found["spacing_seconds"] else ""
    yield f"{found['name']}: {count(found['rows'], 'row')} from {found['start']} to {found['end']}{zone}{apart}."
    yield from found["understood"]
    width = max([len(tag["tag"]) for tag in found["tags"]] + [3])
    yield f"{'Tag':{width}}  {'Readings':>10}  {'Bad':>8}  Values"
    for tag in found["tags"]:
        states = tag.get("states", [])
        values = listing(states[:_STATES_SHOWN] + ["others"] * (len(states) > _STATES_SHOWN), _STATES_SHOWN + 1)
        if "min" in tag:
            spread = tag["max"] - tag["min"]
            values = number(tag["min"], spread) + (f" to {number(tag['max'], spread)}" if spread else " throughout")
        yield f"{tag['tag']:{width}}  {tag['readings']:10,}  {tag['bad']:8,}  {values} {tag['unit']}".rstrip()
    yield from found["notices"]
