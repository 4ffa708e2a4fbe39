"""An MQTT subscription whose messages are acknowledged only once they are stored."""

import hashlib
import socket
import ssl
import time
from contextlib import suppress
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from offnominal.errors import InputError
from offnominal.live.credentials import secret
from offnominal.live.readings import Collector
from offnominal.live.sources.payloads import Payloads
from offnominal.live.sources.protocol import RETRY_SECONDS, Address, Batch, Security, Setting, Source

_GATHER_SECONDS = 0.02  # messages that come this close together share one write to disk
_QUIET_SECONDS = 1.0  # after this long without a message, the broker's backlog is taken to be through
_PUBACK = b"\x40\x02"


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
        # Every broker speaks MQTT 3.1.1, and paho reads it four times as fast as version 5.
        self._client = mqtt.Client(CallbackAPIVersion.VERSION2, identity, clean_session=False, manual_ack=True)
        self._client.on_connect, self._client.on_subscribe = self._on_connect, self._on_subscribe
        self._client.on_message = self._on_message
        if address.user:
            self._client.username_pw_set(address.user, address.password)
        if encrypted:
            self._client.tls_set_context(_tls(setting.security))
        self._client.connect_async(address.host, address.port, keepalive=30)

        self._payloads = Payloads(setting)
        self._messages: list[tuple[str, bytes | bytearray, bool, int]] = []  # polled, and not yet stored
        self._expects_session = setting.frontier is not None
        self._missed = False
        self._tried_at = self._heard_at = -RETRY_SECONDS

    def poll(self, timeout: float) -> Batch:
        if self._client.socket() is None:
            self._connect(timeout)
        else:
            self._receive(timeout)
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
        missed, self._missed = self._missed, False
        return Batch(fresh.frame(), retained.frame(), unreadable=unreadable, missed=missed)

    def stored(self) -> None:
        # Client.ack makes two system calls for each message, which limits the rate at one topic for each tag.
        acknowledgements = b"".join(_PUBACK + number.to_bytes(2) for _, _, _, number in self._messages if number)
        line = self._client.socket()
        if acknowledgements and isinstance(line, socket.socket):
            try:
                line.settimeout(10)
                line.sendall(acknowledgements)
                line.setblocking(False)
            except OSError:  # the broker sends those messages again
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)
        self._messages.clear()

    def close(self) -> None:
        self._client.disconnect()

    def _connect(self, timeout: float) -> None:
        self.connected = False
        if time.monotonic() - self._tried_at < RETRY_SECONDS:
            time.sleep(timeout)
            return
        try:
            self._client.reconnect()
        except OSError as error:
            self._complain(f"cannot connect ({error.strerror or error})")
        self._tried_at = time.monotonic()

    def _receive(self, timeout: float) -> None:
        status = self._client.loop(timeout)
        deadline = time.monotonic() + _GATHER_SECONDS
        while self._messages and not status and (left := deadline - time.monotonic()) > 0:
            had = len(self._messages)
            status = self._client.loop_read()
            if had == len(self._messages) and not status:
                status = self._client.loop(min(left, _GATHER_SECONDS / 4))
                if had == len(self._messages):
                    break
        if status and (self.connected or not self.problem):
            self.connected = False
            self._complain("the connection was lost")

    def _on_message(self, _client: mqtt.Client, _data: Any, message: mqtt.MQTTMessage) -> None:
        self._messages.append((message.topic, message.payload, message.retain, message.mid if message.qos else 0))

    def _on_connect(self, client: mqtt.Client, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"the broker refused the connection ({reason})")
            return
        self._missed |= self._expects_session and not flags.session_present
        self._expects_session = True
        client.subscribe(self._topic, qos=1)

    def _on_subscribe(self, client: mqtt.Client, _data: Any, _id: int, reasons: list[Any], _properties: Any) -> None:
        if reasons[0].is_failure:
            self._complain(f"the broker refused the subscription ({reasons[0]})")
            client.disconnect()
        else:
            self._now_connected()


def _tls(security: Security) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=security.ca)
        if security.certificate:
            context.load_cert_chain(security.certificate, security.key, lambda: secret("KEY_PASSWORD") or "")
    except OSError as error:
        raise InputError(f"--ca, --certificate or --key cannot be loaded ({error.strerror}). Give PEM files.") from None
    return context
