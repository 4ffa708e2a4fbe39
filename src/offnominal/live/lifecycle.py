"""Events as alarms, after ISA-18.2. Every change is one stored message, which is both audit trail and outbox."""

import json
import sqlite3
import time
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from offnominal.alarms.events import Event
from offnominal.data.clock import Clock
from offnominal.data.schema import Schema
from offnominal.errors import InputError
from offnominal.live import log
from offnominal.live.store import Store
from offnominal.words import SECOND

MOST_ALARMS, MOST_MESSAGES = 10_000, 50_000
FLOOD = 10  # alarms in one incident
_EVENT = TypeAdapter(Event)


class Alarms:
    """Whatever changes an alarm is called inside a transaction."""

    def __init__(self, store: Store, schema: Schema) -> None:
        self._store, self._clock = store, Clock(schema.zone)
        self.monitor = store.id
        self._incident_span = max(600 * SECOND, 3 * schema.step)

    def record(self, key: str, event: Event) -> None:
        """Raise, update or return the alarm that stands for this event."""
        fields = event.as_json(self._clock)
        start, last = self._clock.stamp(event.start), event.end and self._clock.stamp(event.end)
        known = self._store.run("SELECT * FROM alarms WHERE key = ?", key)
        if not known:
            sql = "SELECT incident FROM alarms WHERE id = (SELECT max(id) FROM alarms) AND abs(start - ?) <= ?"
            incident = self._store.value(sql, start, self._incident_span)
            sql = "INSERT INTO alarms (key, start, raised, event) VALUES (?, ?, ?, ?) RETURNING id"
            alarm = self._store.value(sql, key, start, time.time(), json.dumps(fields))
            self._store.run("UPDATE alarms SET incident = ? WHERE id = ?", incident or alarm, alarm)
            self.tell("raised", alarm)
            before, was_open = fields, True
        else:
            alarm, before, was_open = known[0]["id"], json.loads(known[0]["event"]), known[0]["returned"] is None
            if start > known[0]["start"]:  # it was raised by an earlier model
                fields["start"] = before["start"]
            self._store.run("UPDATE alarms SET event = ?, last = ? WHERE id = ?", json.dumps(fields), last, alarm)
        if last is not None and was_open:
            self._store.run("UPDATE alarms SET last = ?, returned = ? WHERE id = ?", last, time.time(), alarm)
            self.tell("returned", alarm)
        elif last is None and not was_open:
            self._store.run("UPDATE alarms SET returned = NULL, acknowledged = NULL WHERE id = ?", alarm)
            self.tell("raised", alarm)
        elif _gist(before) != _gist(fields):
            self.tell("updated", alarm)

    def hand_over(self, successors: dict[str, Event], last: int) -> None:
        """At a change of model, each open alarm goes on as the new model's event on the same tags, or is ended."""
        for row in self._store.run("SELECT * FROM alarms WHERE returned IS NULL AND key NOT LIKE 'source%'"):
            before = json.loads(row["event"])
            blamed = set(_tags(before)[:3])
            same = (key for key, event in successors.items() if blamed & set(_tags(event.as_json(self._clock))[:3]))
            if key := next(same, None):
                self._store.run("UPDATE alarms SET key = ? WHERE id = ?", key, row["id"])
                self.record(key, successors.pop(key))
            else:
                ended = json.dumps(before | {"end": self._clock.moment(last).isoformat()})
                sql = "UPDATE alarms SET last = ?, returned = ?, event = ? WHERE id = ?"
                self._store.run(sql, last, time.time(), ended, row["id"])
                self.tell("returned", row["id"], why="The new model does not raise it.")
        for key, event in successors.items():
            self.record(key, event)

    def acknowledge(self, alarm: int, who: str, why: str) -> None:
        if self._row(alarm)["acknowledged"] is None:
            self._store.run("UPDATE alarms SET acknowledged = ? WHERE id = ?", time.time(), alarm)
            self.tell("acknowledged", alarm, who, why)

    def mark(self, alarm: int, mark: str, who: str, why: str) -> None:
        self._row(alarm)
        self._store.run("UPDATE alarms SET mark = ? WHERE id = ?", mark, alarm)
        self.tell("marked", alarm, who, why)

    def shelves(self) -> dict[str, dict[str, Any]]:
        """For each shelved tag: `until` (seconds since 1970), `who` and `why`."""
        return self._store.fact("shelves", {})

    def shelve(self, tag: str, until: float | None, who: str, why: str) -> None:
        """With no `until`, take the tag off the shelf."""
        shelves = {name: shelf for name, shelf in self.shelves().items() if name != tag}
        self._store.keep("shelves", shelves | ({tag: {"until": until, "who": who, "why": why}} if until else {}))
        self.tell("shelved" if until else "unshelved", None, who, why, tag=tag, until=instant(until))

    def tell(self, action: str, alarm: int | None, who: str = "", why: str = "", **more: Any) -> None:
        subject = None if alarm is None else self.get(alarm)
        body = {"action": action, "who": who, "why": why, "alarm": subject} | more
        self._store.run("INSERT INTO messages (at, alarm, body) VALUES (?, ?, ?)", time.time(), alarm, json.dumps(body))
        about = (
            f"alarm {alarm} {action}: {subject['summary']}" if subject else f"{more.get('tag', '')} {action}".strip()
        )
        log.info("%s", about)

    def messages(self, clause: str, *values: Any) -> list[dict[str, Any]]:
        """Messages with ids that no other monitor uses and no restart changes."""
        return [
            {"id": f"{self.monitor}-{row['id']}", "monitor": self.monitor, "sequence": row["id"]}
            | {"at": instant(row["at"]), **json.loads(row["body"])}
            for row in self._store.run(f"SELECT * FROM messages {clause}", *values)
        ]

    def get(self, alarm: int) -> dict[str, Any]:
        return self._as_json(self._row(alarm), self.shelves())

    def select(self, clause: str = "ORDER BY id", *values: Any) -> list[dict[str, Any]]:
        """Alarms as `detect` lists events, with their life cycle."""
        shelves = self.shelves()
        return [self._as_json(row, shelves) for row in self._store.run(f"SELECT * FROM alarms {clause}", *values)]

    def prune(self, seconds: float) -> None:
        """Open alarms always stay, marked ones outlast their age, and so do messages that are still to be sent."""
        store, aged = self._store, time.time() - seconds
        store.run("DELETE FROM alarms WHERE returned < ? AND mark IS NULL", aged)
        spare = "SELECT id FROM alarms WHERE returned IS NOT NULL ORDER BY mark IS NULL, id DESC LIMIT -1 OFFSET ?"
        store.run(f"DELETE FROM alarms WHERE id IN ({spare})", MOST_ALARMS)
        store.run(
            "DELETE FROM messages WHERE at < ? AND id <= (SELECT coalesce(min(delivered), 1e18) FROM outputs)", aged
        )
        cut = (store.value("SELECT max(id) FROM messages") or 0) - MOST_MESSAGES
        store.run("DELETE FROM messages WHERE id <= ?", cut)
        store.run("UPDATE outputs SET dropped = dropped + ? - delivered, delivered = ? WHERE delivered < ?", *[cut] * 3)

    def _row(self, alarm: int) -> sqlite3.Row:
        rows = self._store.run("SELECT * FROM alarms WHERE id = ?", alarm)
        if not rows:
            raise InputError(f"There is no alarm {alarm}.")
        return rows[0]

    def _as_json(self, row: sqlite3.Row, shelves: dict[str, Any]) -> dict[str, Any]:
        event = json.loads(row["event"])
        blamed = _tags(event)[: 1 if event["suspects"] else None]
        if row["returned"]:
            state = "returned"
        elif blamed and all(tag in shelves for tag in blamed):
            state = "shelved"
        else:
            state = "acknowledged" if row["acknowledged"] else "active"
        times = {name: instant(row[name]) for name in ("raised", "acknowledged", "returned")}
        return event | {"id": row["id"], "incident": row["incident"], "state": state, "mark": row["mark"]} | times


def event_of(alarm: dict[str, Any]) -> Event:
    return _EVENT.validate_python(alarm)


def instant(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _tags(event: dict[str, Any]) -> list[str]:
    return [suspect["tag"] for suspect in event["suspects"]] or list(event["tags"])


def _gist(event: dict[str, Any]) -> tuple[Any, ...]:
    """What must change in an open alarm for it to be sent again."""
    return event["kind"], event["standing"], _tags(event)[:1]
