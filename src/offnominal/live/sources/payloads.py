"""MQTT payloads to readings: JSON rows, or one topic for each tag."""

import json
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from offnominal.data.clock import Clock
from offnominal.data.reading import parse_times
from offnominal.live.readings import Collector, plant_now, plant_stamp, unfolded
from offnominal.live.sources.protocol import Setting

LARGEST_PAYLOAD = 1 << 20
_TIME_KEYS = ("time", "timestamp", "ts", "datetime", "_time", "t")
_GOOD = ("good", "ok", "true", "192")  # 192 is classic OPC's
_EPOCH = datetime.fromtimestamp(0, UTC)


class Payloads:
    def __init__(self, setting: Setting) -> None:
        self._schema, self._options = setting.schema, setting.options
        self._clock = Clock(setting.schema.zone)
        self._time_keys = [key.casefold() for key in (setting.options.time_column, *_TIME_KEYS) if key]
        self._latest = setting.frontier or 0
        self._stamps = lru_cache(1024)(self._parse_time)
        self._tag_of = lru_cache(1 << 16)(self._topic_tag)
        self._fields = lru_cache(1024)(self._field_names)

    def read(self, topic: str, payload: bytes | bytearray, into: Collector) -> None:
        """Add the readings of the model's tags. ValueError says what is wrong with a payload."""
        if len(payload) > LARGEST_PAYLOAD:
            raise ValueError("it is larger than 1 MB")
        if not payload:  # clears a retained message
            return
        tag = self._tag_of(topic)
        text = payload.decode("utf-8-sig")
        try:
            document = json.loads(text)
        except (json.JSONDecodeError, RecursionError):
            if tag is None or text.lstrip().startswith(("{", "[")):
                raise ValueError("it is not JSON") from None
            document = text.strip()
        for row in document if isinstance(document, list) else [document]:
            if isinstance(row, dict):
                self._read_row(row, tag, into)
            elif tag is not None and row is not None:
                into.add(plant_now(self._clock), tag, row)

    def _read_row(self, row: dict[str, Any], tag: str | None, into: Collector) -> None:
        time, name, value, quality, nested = self._fields(tuple(row))
        stamp = self._stamp(row[time]) if time else plant_now(self._clock)
        tag = str(row[name]) if name else tag
        if tag is not None and value:
            good = not quality or str(row[quality]).casefold().startswith(_GOOD)
            if tag in self._schema.columns and (row[value] is not None or not good):
                into.add(stamp, tag, row[value] if good else None)
            return
        tags = self._schema.columns
        for tag, reading in (row[nested] if nested and isinstance(row[nested], dict) else row).items():
            if reading is not None and tag in tags:
                into.add(stamp, tag, reading)

    def _field_names(self, keys: tuple[str, ...]) -> list[str | None]:
        """Which keys hold the time, the tag's name, its value, its quality, and a nested row."""
        spelled = {key.casefold(): key for key in keys if key not in self._schema.columns}
        meanings = (
            self._time_keys,
            ("tag", "name"),
            ("value", "v"),
            ("quality", "q"),
            ("values", "fields", "readings"),
        )
        return [next((spelled[word] for word in words if word in spelled), None) for words in meanings]

    def _topic_tag(self, topic: str) -> str | None:
        """The longest end of the topic that is a tag's name."""
        levels = topic.split("/")
        ends = (joint.join(levels[first:]) for first in range(len(levels)) for joint in "/.")
        return next((end for end in ends if end in self._schema.columns), None)

    def _stamp(self, time: Any) -> int:
        if isinstance(time, bool) or not isinstance(time, (str, int, float)):
            raise ValueError("its time is neither text nor a number")
        stamp, local = self._stamps(time)
        self._latest = unfolded(stamp, self._latest, self._schema) if local else stamp
        return self._latest

    def _parse_time(self, time: str | float) -> tuple[int, bool]:
        """The stamp, and whether it was given as a local time in a zone."""
        try:
            if isinstance(time, str) and not time.replace(".", "", 1).isdigit():
                return self._parse_text(time)
            since = float(time)
            while since > 1e11:  # milliseconds, microseconds or nanoseconds
                since /= 1000
                if since > 1e20:
                    raise OverflowError
            stamp = plant_stamp(_EPOCH + timedelta(seconds=since), self._clock)
        except (ValueError, OverflowError, OSError):
            raise ValueError(f"{str(time)[:40]!r} is not a time") from None
        return stamp, False

    def _parse_text(self, text: str) -> tuple[int, bool]:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = parse_times(pl.Series([text]), self._options).item()
            if moment is None:
                raise
        if moment.tzinfo:
            return plant_stamp(moment, self._clock), False
        zone = self._clock.zone and ZoneInfo(self._options.timezone or self._clock.zone)
        return self._clock.stamp(moment.replace(tzinfo=zone or None)), bool(zone)
