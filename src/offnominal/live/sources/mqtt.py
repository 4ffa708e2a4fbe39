"""An MQTT subscription whose messages are acknowledged only once they are stored."""

import hashlib
import ssl
import time
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from offnominal.errors import InputError
from offnominal.live.credentials import secret
from offnominal.live.readings import Collector
from offnominal.live.sources.payloads import Payloads
from offnominal.live.sources.protocol import RETRY_SECONDS, Address, Batch, Security, Setting, Source

_GATHER_SECONDS = 0.02  # messages that come this close together share one write to disk
_QUIET_SECONDS = 1.0  # after this long without a message, the broker's backlog is taken to be through
_SESSION_SECONDS = 7 * 86_400
_VERSIONS = {"5": mqtt.MQTTv5, "3.1.1": mqtt.MQTTv311}


class Mqtt(Source):
    """The network loop runs inside `poll`, so a monitor that falls behind leaves its backlog with the broker."""

    def __init__(self, url: str, setting: Setting) -> None:
        encrypted = url.lower().startswith("mqtts")
        address = Address(url, 8883 if encrypted else 1883, ["topic", "version"])
        address.guard_password(encrypted, setting.security, "Use mqtts://")
        self.name = address.public
        self._topic = address.options.get("topic") or address.path.removeprefix("/") or "#"
        levels = self._topic.split("/")
        if "#" in levels[:-1] or any(len(level) > 1 and {"+", "#"} & set(level) for level in levels):
            raise InputError(f'"{self._topic}" is not a topic filter: + stands for a whole level, and # comes last.')
        version = _VERSIONS.get(address.options.get("version", "5"))
        if version is None:
            raise InputError("The MQTT version is 5 or 3.1.1.")

        # The broker keeps a session, and what it has queued for it, under this id.
        identity = "offnominal" + hashlib.sha256((setting.monitor_id + self._topic).encode()).hexdigest()[:13]
        session: dict[str, Any] = {}
        if version == mqtt.MQTTv5:
            properties = Properties(PacketTypes.CONNECT)
            properties.SessionExpiryInterval, properties.ReceiveMaximum = _SESSION_SECONDS, 65_535
            session = {"clean_start": False, "properties": properties}
        clean = None if session else False
        self._client = mqtt.Client(CallbackAPIVersion.VERSION2, identity, clean, protocol=version, manual_ack=True)
        self._client.on_connect, self._client.on_subscribe = self._on_connect, self._on_subscribe
        self._client.on_message = lambda _client, _data, message: self._messages.append(message)
        if address.user:
            self._client.username_pw_set(address.user, address.password)
        if encrypted:
            self._client.tls_set_context(_tls(setting.security))
        self._client.connect_async(address.host, address.port, keepalive=30, **session)

        self._payloads = Payloads(setting)
        self._messages: list[mqtt.MQTTMessage] = []  # polled, and not yet stored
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
        for message in self._messages:
            try:
                self._payloads.read(message.topic, message.payload, retained if message.retain else fresh)
            except ValueError as error:
                unreadable += 1
                if not self.problem.startswith("a payload"):  # one line in the log, however many there are
                    self._complain(f"a payload on {message.topic!r} was skipped: {error}")
        missed, self._missed = self._missed, False
        return Batch(fresh.frame(), retained.frame(), unreadable=unreadable, missed=missed)

    def stored(self) -> None:
        for message in self._messages:
            self._client.ack(message.mid, message.qos)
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

    def _on_connect(self, client: mqtt.Client, _data: Any, flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            hint = ". Add ?version=3.1.1 to the address" if "version" in str(reason) else ""
            self._complain(f"the broker refused the connection ({reason}){hint}")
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
