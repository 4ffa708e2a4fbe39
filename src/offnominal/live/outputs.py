"""Delivery of stored messages, in order and at least once."""

import json
import math
import os
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import httpx

from offnominal.errors import InputError
from offnominal.live import log
from offnominal.live.credentials import secret
from offnominal.live.lifecycle import Alarms, instant
from offnominal.live.store import Store, StoreError

_LONGEST_PAUSE = 10.0  # seconds between tries
_RESEND_SECONDS = 60.0  # Alertmanager forgets an alert that is not repeated within 5 minutes
_TAIL = 1 << 20


class Output(ABC):
    name: str
    problem = ""

    @abstractmethod
    def send(self, message: dict[str, Any]) -> None:
        """Return only once the receiver has it."""

    def keep_alive(self, alarms: Alarms) -> None:  # noqa: B027
        pass


class JsonLines(Output):
    name = "jsonl"

    def __init__(self, path: Path) -> None:
        self._path = path

    def send(self, message: dict[str, Any]) -> None:
        with self._path.open("a+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
            tail = file.read()
            last = tail[tail.rfind(b"\n", 0, -1) + 1 :]
            line = json.dumps(message).encode() + b"\n"
            # After a crash, this line may be there already, or half there.
            file.write(line[len(last) :] if line.startswith(last) else line if last.endswith(b"\n") else b"\n" + line)
            file.flush()
            os.fsync(file.fileno())


class Webhook(Output):
    name = "webhook"

    def __init__(self, url: str, token: str | None) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise InputError(f"The {self.name} address must start with http:// or https:// and name a host.")
        if token and not (token.isascii() and token.isprintable()):
            raise InputError(f"The {self.name} token may hold only printable ASCII.")
        self._client = httpx.Client(timeout=10, headers={"Authorization": f"Bearer {token}"} if token else {})

    def send(self, message: dict[str, Any]) -> None:
        self._post(message, {"Idempotency-Key": message["id"]})

    def _post(self, document: Any, headers: dict[str, str] | None = None) -> None:
        try:
            with self._client.stream("POST", self._url, json=document, headers=headers) as answer:
                if not answer.is_success:
                    raise OSError(f"it answered {answer.status_code}")
        except httpx.HTTPError as error:  # its text may hold the address, which may be a secret
            raise OSError(type(error).__name__) from None


class Alertmanager(Webhook):
    name = "alertmanager"

    def __init__(self, url: str, token: str | None) -> None:
        super().__init__(url, token)
        path = self._url.path.rstrip("/").removesuffix("/api/v2/alerts")
        self._url = self._url.copy_with(path=f"{path}/api/v2/alerts")
        self._resent_at = -math.inf

    def send(self, message: dict[str, Any]) -> None:
        if message["alarm"]:
            self._post([_alert(message["alarm"], message["monitor"])])
        else:  # shelving changes the state of open alarms
            self._resent_at = -math.inf

    def keep_alive(self, alarms: Alarms) -> None:
        if time.monotonic() - self._resent_at >= _RESEND_SECONDS:
            if standing := alarms.select("WHERE returned IS NULL"):
                self._post([_alert(alarm, alarms.monitor) for alarm in standing])
            self._resent_at = time.monotonic()


def _alert(alarm: dict[str, Any], monitor: str) -> dict[str, Any]:
    # Labels are an alert's identity, so whatever can change is an annotation.
    labels = {"alertname": "offnominal", "monitor": monitor, "severity": "warning"}
    labels |= {"alarm": str(alarm["id"]), "incident": str(alarm["incident"])}
    notes = {name: str(alarm[name]) for name in ("summary", "kind", "state", "start", "peak")}
    notes["suspects"] = ", ".join(suspect["tag"] for suspect in alarm["suspects"])
    ended = instant(time.time()) if alarm["state"] == "shelved" else alarm["returned"]
    ending = {"endsAt": ended} if ended else {}
    return {"labels": labels, "annotations": notes, "startsAt": alarm["raised"]} | ending


def configured(webhook: str | None, alertmanager: str | None, jsonl: Path | None) -> list[Output]:
    """An address that is itself a secret comes from the environment, as tokens do."""
    outputs: list[Output] = [JsonLines(jsonl)] if jsonl else []
    for kind, given in ((Webhook, webhook), (Alertmanager, alertmanager)):
        if url := given or secret(kind.name.upper()):
            outputs.append(kind(url, secret(f"{kind.name.upper()}_TOKEN")))
    return outputs


class Courier:
    """Carries messages to one output from its own thread, so that a receiver that is down holds up nothing else."""

    def __init__(self, output: Output, store: Store, alarms: Alarms) -> None:
        self.output, self._store, self._alarms = output, store, alarms
        with store.transaction():  # a new output gets what happens from now on
            store.run("INSERT OR IGNORE INTO outputs SELECT ?, coalesce(max(id), 0), 0 FROM messages", output.name)

    def backlog(self) -> tuple[int, int]:
        """How many messages wait, and how many were dropped because too many did."""
        sql = "SELECT (SELECT count(*) FROM messages WHERE id > delivered), dropped FROM outputs WHERE name = ?"
        waiting, dropped = self._store.run(sql, self.output.name)[0]
        return waiting, dropped

    def deliver(self, stop: threading.Event | None = None) -> bool:
        """Send all that waits. Returns whether that worked."""
        output = self.output
        clause = "WHERE id > (SELECT delivered FROM outputs WHERE name = ?) ORDER BY id LIMIT 1"
        try:
            while not (stop and stop.is_set()) and (waiting := self._alarms.messages(clause, output.name)):
                output.send(waiting[0])
                with self._store.transaction():
                    sql = "UPDATE outputs SET delivered = max(delivered, ?) WHERE name = ?"
                    self._store.run(sql, waiting[0]["sequence"], output.name)
            output.keep_alive(self._alarms)
        except (OSError, StoreError) as error:
            problem = f"cannot deliver ({getattr(error, 'strerror', None) or error}); messages are kept"
            if problem != output.problem:
                log.warning("%s: %s", output.name, problem)
            output.problem = problem
            return False
        output.problem = ""
        return True

    def run(self, stop: threading.Event) -> None:
        pause = 0.0
        while not stop.wait(pause):
            pause = 0.1 if self.deliver(stop) else min(max(2 * pause, 0.25), _LONGEST_PAUSE)
