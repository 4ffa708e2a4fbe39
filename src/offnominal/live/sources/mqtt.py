"""An MQTT subscription whose messages are acknowledged only once they are stored."""

import hashlib
import socket
import ssl
import time
from typing import Any, cast

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from offnominal.errors import InputError
from offnominal.live.credentials import secret
from offnominal.live.readings import Collector
from offnominal.live.sources.packets import KEEPALIVE_SECONDS, Line, Message
from offnominal.live.sources.payloads import Payloads
from offnominal.live.sources.protocol import RETRY_SECONDS, Address, Batch, Security, Setting, Source
from offnominal.words import listing

_GATHER_SECONDS = 0.02  # messages that come this close together share one write to disk
_LULL_SECONDS = 0.005  # a broker that sends nothing for this long may be waiting for acknowledgements
_UNMATCHED = "the message"
_MOST_MESSAGES = 10_000
_QUIET_SECONDS = 1.0  # after this long without a message, the broker's backlog is taken to be through


class Mqtt(Source):
    """The network loop runs inside `poll`, so a monitor that falls behind leaves its backlog with the broker."""

    def __init__(self, url: str, setting: Setting) -> None:
        encrypted = url.lower().startswith("mqtts")
        address = Address(url, 8883 if encrypted else 1883, ["topic"])
        address.guard_password(encrypted, setting.security, "Use mqtts://")
        self.name = address.public
        self._topic = address.options.get("topic") or address.path.removeprefix("/") or "#"
        levels = self._topic.split("/")
        if "#" in levels[:-1] or any(len(level) > 1 and {"+", "#"} & set(level) for level in levels):
            raise InputError(f'"{self._topic}" is not a topic filter: + stands for a whole level, and # comes last.')

        # The broker keeps a session, and what it has queued for it, under this id.
        identity = "offnominal" + hashlib.sha256((setting.monitor_id + self._topic).encode()).hexdigest()[:13]
        self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2, identity, clean_session=False, reconnect_on_failure=False
        )
        self._client.on_connect = self._on_connect
        if address.user:
            self._client.username_pw_set(address.user, address.password)
        if encrypted:
            self._client.tls_set_context(_tls(setting.security))
        self._client.connect_async(address.host, address.port, KEEPALIVE_SECONDS)

        self._payloads = Payloads(setting)
        self._messages: list[Message] = []  # polled, and not yet stored
        self._line: Line | None = None
        self._expects_session = setting.frontier is not None
        self._tags = listing(setting.schema.names, 4)
        self._missed = self._awaits_answer = self._matched = False
        self._tried_at = self._heard_at = -RETRY_SECONDS

    def poll(self, timeout: float) -> Batch:
        if self._line:
            self._receive(self._line, timeout)
        else:
            self._connect(timeout)
        if self._messages or not self.connected:
            self._heard_at = time.monotonic()
        self.drained = time.monotonic() - self._heard_at > _QUIET_SECONDS
        if not self._messages:
            return Batch()
        fresh, retained, unreadable = Collector(), Collector(), 0
        for topic, payload, is_retained, _ in self._messages:
            try:
                self._payloads.read(topic, payload, retained if is_retained else fresh)
            except ValueError as error:
                unreadable += 1
                if not self.problem.startswith("a payload"):  # one line in the log, however many there are
                    self._complain(f"a payload on {topic!r} was skipped: {error}")
        self._matched |= bool(len(fresh) or len(retained))
        if not (self._matched or self.problem):
            self._complain(f"{_UNMATCHED} on {self._messages[0][0]!r} names none of the model's tags: {self._tags}")
        elif self._matched and (not self.problem or self.problem.startswith(_UNMATCHED)):
            self._complain(self._payloads.doubt)
        missed, self._missed = self._missed, False
        return Batch(fresh.frame(), retained.frame(), unreadable=unreadable, missed=missed)

    def stored(self) -> None:
        if self._line:
            try:
                self._line.acknowledge(self._messages)
            except OSError:  # the broker sends those messages again
                self._hang_up("the connection was lost")
        self._messages.clear()

    def close(self) -> None:
        self._client.disconnect()

    def _connect(self, timeout: float) -> None:
        if self._awaits_answer:
            if self._client.loop(timeout):
                self._awaits_answer = False
                self._complain(self.problem or "the connection was lost")
            elif self._client.is_connected() and not self._client.subscribe(self._topic, qos=1)[0]:
                self._awaits_answer, self._line = False, Line(cast(socket.socket, self._client.socket()))
        elif time.monotonic() - self._tried_at < RETRY_SECONDS:
            time.sleep(timeout)
        else:
            try:
                self._client.reconnect()
                self._awaits_answer = True
            except OSError as error:
                self._complain(f"cannot connect ({error.strerror or error})")
            self._tried_at = time.monotonic()

    def _receive(self, line: Line, timeout: float) -> None:
        due = time.monotonic() + max(timeout, _LULL_SECONDS)  # readings that have waited must not wait for these
        try:
            coming = line.receive(timeout, self._messages)
            deadline = min(time.monotonic() + _GATHER_SECONDS, due)
            while coming and len(self._messages) < _MOST_MESSAGES and (left := deadline - time.monotonic()) > 0:
                coming = line.receive(min(left, _LULL_SECONDS), self._messages)
        except OSError:
            self._hang_up("the connection was lost")
        else:
            if line.subscribed is False:
                self._hang_up("the broker refused the subscription")
            elif (line.subscribed or self._messages) and not self.connected:  # a session's backlog may come first
                self._now_connected()

    def _hang_up(self, problem: str) -> None:
        if self._line:
            self._line.close()
        self._line, self.connected = None, False
        self._complain(problem)

    def _on_connect(self, _client: mqtt.Client, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"the broker refused the connection ({reason})")
        else:
            self._missed |= self._expects_session and not flags.session_present
            self._expects_session = True


def _tls(security: Security) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=security.ca)
        if security.certificate:
            context.load_cert_chain(security.certificate, security.key, lambda: secret("KEY_PASSWORD") or "")
    except OSError as error:
        raise InputError(f"--ca, --certificate or --key cannot be loaded ({error.strerror}). Give PEM files.") from None
    return context
