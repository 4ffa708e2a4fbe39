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
_OTHER_KEYS = ("tag", "name", "id"), ("value", "v"), ("quality", "q"), ("values", "fields", "readings", "metrics")
_GOOD = ("good", "ok", "true", "192")  # 192 is classic OPC's
_EPOCH = datetime.fromtimestamp(0, UTC)


class Payloads:
    def __init__(self, setting: Setting) -> None:
        self._schema, self._options = setting.schema, setting.options
        self._clock = Clock(setting.schema.zone)
        self._meanings = [key.casefold() for key in (setting.options.time_column, *_TIME_KEYS) if key], *_OTHER_KEYS
        self._topics: dict[str, str] = {}  # on which each tag first came
        self.doubt = ""
        self._latest = setting.frontier or 0
        self._stamps = lru_cache(1024)(self._parse_time)
        self._tag_of = lru_cache(1 << 16)(self._topic_tag)
        self._named = lru_cache(1 << 16)(self._find_named)
        self._layout = lru_cache(1 << 12)(self._find_layout)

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
        except json.JSONDecodeError, RecursionError:
            if tag is None or text.lstrip().startswith(("{", "[")):
                raise ValueError("it is not JSON") from None
            document = text.strip()
        for row in document if isinstance(document, list) else [document]:
            if isinstance(row, dict):
                try:
                    self._read_row(row, topic, tag, None, into)
                except RecursionError:
                    raise ValueError("it is nested too deeply") from None
            elif tag is not None and row is not None:
                into.add(plant_now(self._clock), tag, row)

    def _read_row(self, row: dict[str, Any], topic: str, tag: str | None, stamp: int | None, into: Collector) -> None:
        """`tag` and `stamp` stand unless the row has its own."""
        (time, name, value, quality, nested), tags = self._layout(topic, tuple(row))
        stamp = self._stamp(row[time]) if time else stamp or plant_now(self._clock)
        tag = (name and self._named(str(row[name]))) or tag
        if value and tag is not None:
            good = not quality or str(row[quality]).casefold().startswith(_GOOD)
            if row[value] is not None or not good:
                into.add(stamp, tag, row[value] if good else None)
            return
        for key, tag in tags:
            if isinstance(reading := row[key], dict) and self._layout(topic, tuple(reading))[0][2]:
                self._read_row(reading, topic, tag, stamp, into)
            elif reading is not None:
                into.add(stamp, tag, reading)
        inner = row[nested] if nested else ()
        for part in inner if isinstance(inner, list) else [inner]:
            if isinstance(part, dict):
                self._read_row(part, topic, None, stamp, into)

    def _find_layout(self, topic: str, keys: tuple[str, ...]) -> tuple[list[str | None], list[tuple[str, str]]]:
        """Which keys hold the time, a name, a value, its quality and nested rows; and the keys that are tags."""
        spelled = {key.casefold(): key for key in keys if key not in self._schema.columns}
        fields = [next((spelled[word] for word in words if word in spelled), None) for words in self._meanings]
        own = self._schema.respelled([key for key in keys if key not in fields])
        tags = [(key, tag) for key in keys if (tag := own.get(key, key)) in self._schema.columns]
        for _, tag in tags:
            self._claim(tag, topic)
        return fields, tags

    def _find_named(self, name: str) -> str | None:
        return name if name in self._schema.columns else self._schema.respelled([name]).get(name)

    def _topic_tag(self, topic: str) -> str | None:
        """The longest end of the topic that is a tag's name."""
        levels = topic.split("/")
        ends = (joint.join(levels[first:]) for first in range(len(levels)) for joint in "/.")
        if tag := next(filter(None, map(self._find_named, ends)), None):
            self._claim(tag, topic)
        return tag

    def _claim(self, tag: str, topic: str) -> None:
        if (first := self._topics.setdefault(tag, topic)) != topic and not self.doubt:
            self.doubt = f"{tag} comes on both {first!r} and {topic!r}. If they are not one sensor, narrow the topic"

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
        except ValueError, OverflowError, OSError:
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
