"""Between a tag's readings as users give them and the numbers in a block."""

import math
import struct
from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.data.align import NOTHING
from offnominal.data.schema import Schema, by_fold
from offnominal.data.table import BAD_STATE, SWITCH
from offnominal.words import folded

MOST_NEW_STATES = 100  # for each tag; later ones share one code


class Coder:
    """Matches tags by name and gives text states their codes. Its state is the states that are new since training."""

    def __init__(self, schema: Schema, new_states: dict[str, list[str]] | None = None) -> None:
        self.schema = schema
        self.new_states = new_states or {}
        self._row = np.empty((1, len(schema.tags)))
        self._flat_row = self._row[0]
        self._numeric = len(schema.tags) > 1 and not any(tag.states for tag in schema.tags)
        self._every_tag = itemgetter(*schema.names or [""])
        self._pack = partial(struct.Struct(f"{len(schema.tags)}d").pack_into, self._row.data, 0)

    def matrix(self, frame: pl.DataFrame) -> Array:
        """The readings as (rows, tags)."""
        readings = np.empty((len(self.schema.tags), frame.height))
        columns = frame.to_dict()
        for column, tag in enumerate(self.schema.tags):
            series = columns.get(tag.name)
            if series is None:
                readings[column] = NOTHING
                continue
            if tag.states or series.dtype == pl.String:
                distinct = series.drop_nulls().unique(maintain_order=True)
                codes = pl.Series([self._code(tag.name, reading) for reading in distinct], dtype=pl.Float64)
                series = series.replace_strict(distinct, codes, default=None, return_dtype=pl.Float64)
            readings[column] = (series.fill_null(NOTHING) if series.has_nulls() else series).to_numpy()
        return np.ascontiguousarray(readings.T)

    def row(self, readings: Mapping[str, Any]) -> tuple[Array, bool]:
        """One stamp's readings as (1, tags), and whether every tag was named."""
        if self._numeric:
            try:
                # Unlike numpy, struct refuses None and text, which need the slow way.
                self._pack(*self._every_tag(readings))
                return self._row, True
            except KeyError, struct.error:
                pass
        self._flat_row[:] = NOTHING
        named, own = 0, self.schema.respelled(readings)
        for name, reading in readings.items():
            column = self.schema.columns.get(name := own.get(name, name))
            if column is not None:
                named += 1
                self._flat_row[column] = NOTHING if reading is None else self._code(name, reading)
        return self._row, named == len(self._flat_row)

    def reading(self, name: str, value: float) -> float | str | None:
        """A value from a block or a band, as the user would name it."""
        if not math.isfinite(value):
            return None
        states = self._tag_states(name)
        if not states:
            return float(value)
        known = [*states, *self.new_states.get(name, ()), "another new state"]
        return known[min(max(round(value), 0), len(known) - 1)]

    def _tag_states(self, name: str) -> tuple[str, ...]:
        column = self.schema.columns.get(name)
        return () if column is None else self.schema.tags[column].states

    def _code(self, name: str, reading: Any) -> float:
        states = self._tag_states(name)
        if not states:
            try:
                return float(reading)
            except TypeError, ValueError:
                return SWITCH.get(str(reading).strip().casefold(), math.nan)
        if reading == BAD_STATE or reading != reading:
            return math.nan
        if not isinstance(reading, str):
            # A file that happens to show only ON and OFF, or only digits, is read as numbers.
            spelled = (state for state in states if SWITCH.get(state.casefold()) == reading)
            reading = next(spelled, f"{float(reading):g}")
        if reading not in states:
            reading = by_fold(states).get(folded(reading), reading)
        if reading in states:
            return states.index(reading)
        new = self.new_states.setdefault(name, [])
        if reading not in new and len(new) < MOST_NEW_STATES:
            new.append(reading)
        return len(states) + (new.index(reading) if reading in new else len(new))
