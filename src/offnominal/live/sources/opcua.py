"""A read-only OPC UA subscription. It browses, reads and subscribes, and calls no other service."""

import asyncio
import logging
import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from asyncua import Client, Node, ua
from asyncua.crypto import security_policies
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from offnominal.data.clock import Clock
from offnominal.errors import InputError
from offnominal.live.credentials import secret
from offnominal.live.readings import Collector, plant_stamp
from offnominal.live.sources.browse import find_tags
from offnominal.live.sources.protocol import RETRY_SECONDS, Address, Batch, Setting, Source
from offnominal.words import listing

MOST_WAITING = 1_000_000  # readings; beyond this they are dropped, and the loss is recorded as a gap
_PUBLISH_MILLISECONDS = 100
_CHECK_SECONDS = 0.2
_SERVER_QUEUE = 10_000  # for each tag; servers lower it to what they allow
_OVERFLOW = 0x480  # in a status code: the server's queue dropped values
_POLICIES = ["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"]


class OpcUa(Source):
    vouches = True

    def __init__(self, url: str, setting: Setting) -> None:
        self._address = Address(url, 4840, ["root", "policy", "login"])
        self._security, self._schema = setting.security, setting.schema
        self.name = self._address.public
        self._policy = self._address.options.get("policy", _POLICIES[0])
        if self._policy not in _POLICIES:
            raise InputError(f"The OPC UA policy is one of {listing(_POLICIES)}.")
        files = (self._security.certificate, self._security.key, self._security.server_certificate)
        login = self._address.options.get("login")
        if login not in (None, "certificate"):
            raise InputError(
                "The only OPC UA login option is ?login=certificate. For a user, write opc.tcp://USER@HOST."
            )
        if (any(files) or login) and not all(files):
            raise InputError("A secure OPC UA connection needs --certificate, --key and --server-certificate together.")
        self._address.guard_password(all(files), self._security, "Give --certificate, --key and --server-certificate")
        self._credentials = _credentials(*files) if all(files) else None  # type: ignore[arg-type]
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # its debug lines hold passwords, its errors tracebacks

        self._clock = Clock(setting.schema.zone)
        self._lock, self._news, self._closing = threading.Lock(), threading.Event(), threading.Event()
        self._fresh, self._standing, self._missed = Collector(), Collector(), False
        self._handles: dict[int, str] = {}
        self._unheard: set[str] = set()  # tags whose first notification, the value that stood, is still to come
        self._unpublished = 0.0  # seconds, summed from the waits so that a stall of this process is not counted
        self._thread = threading.Thread(target=lambda: asyncio.run(self._keep_connected()), daemon=True)
        self._thread.start()

    def poll(self, timeout: float) -> Batch:
        self._news.wait(timeout)
        with self._lock:
            self._news.clear()
            fresh, standing, missed = self._fresh, self._standing, self._missed and len(self._fresh) > 0
            self._fresh, self._standing, self._missed = Collector(), Collector(), self._missed and not missed
            self.drained = self.connected and not self._unheard
        return Batch(fresh.frame(), standing.frame(), missed=missed)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(5)

    async def _keep_connected(self) -> None:
        while not self._closing.is_set():
            client = Client(self.name, timeout=10)
            client.name = client.description = "offnominal"
            client.session_timeout = 60_000  # so that a killed monitor soon frees its place on the server
            try:
                await self._listen(client)
            except Exception as error:  # the library has no common base for what a connection can raise
                lost = "the connection was lost" if self.connected else "cannot connect"
                self._complain(f"{lost} ({str(error) or type(error).__name__})")
            self.connected = False
            with suppress(Exception):
                await asyncio.wait_for(client.disconnect(), 3)
            await asyncio.to_thread(self._closing.wait, RETRY_SECONDS)

    async def _listen(self, client: Client) -> None:
        await self._secure(client)
        await client.connect()
        nodes, ambiguous = await find_tags(client, self._schema.names, self._address.options.get("root", ""))
        refused = await self._subscribe(client, nodes) if nodes else []
        absent = [tag for tag in self._schema.names if tag not in nodes and tag not in ambiguous]
        troubles = {
            "no variable is named": absent,
            "cannot read": refused,
            "?root=PATH must choose between variables named": ambiguous,
        }
        trouble = "; ".join(f"{words} {listing(tags)}" for words, tags in troubles.items() if tags)
        if len(refused) == len(nodes):
            raise LookupError(trouble)
        self._now_connected()
        if trouble:
            self._complain(trouble)
        while not self._closing.is_set():
            await asyncio.sleep(_CHECK_SECONDS)
            self._unpublished += _CHECK_SECONDS
            if client.state.name != "CONNECTED":
                raise ConnectionError("the server does not answer")
            if self._unpublished > 30:
                raise TimeoutError("the subscription has stopped")

    async def _secure(self, client: Client) -> None:
        if self._address.user:
            client.set_user(self._address.user)
            client.set_password(self._address.password or "")
        if self._credentials:
            certificate, key, pinned, uri = self._credentials
            client.application_uri = uri or client.application_uri
            policy = getattr(security_policies, f"SecurityPolicy{self._policy}")
            await client.set_security(policy, certificate, key, server_certificate=pinned)
            if "login" in self._address.options:
                await client.load_client_certificate(certificate)
                await client.load_private_key(key)

    async def _subscribe(self, client: Client, nodes: dict[str, Node]) -> list[str]:
        """Returns the tags that the server refused."""
        self._handles, self._unpublished = dict(enumerate(nodes, 1)), 0
        with self._lock:
            self._unheard, self._missed = set(nodes), True
        parameters = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=_PUBLISH_MILLISECONDS,
            RequestedLifetimeCount=600,
            RequestedMaxKeepAliveCount=30,
            PublishingEnabled=True,
        )
        subscription = await client.uaclient.create_subscription(parameters, self._on_publish)
        # Every sample is asked for first. Servers that report only changes refuse that, and are asked again.
        every_sample = ua.DataChangeFilter(Trigger=ua.DataChangeTrigger.StatusValueTimestamp)
        waiting = list(self._handles)
        for condition in ({"Filter": every_sample}, {}):
            items = [
                ua.MonitoredItemCreateRequest(
                    ItemToMonitor=ua.ReadValueId(nodes[self._handles[handle]].nodeid, ua.AttributeIds.Value),
                    MonitoringMode=ua.MonitoringMode.Reporting,
                    RequestedParameters=ua.MonitoringParameters(
                        ClientHandle=handle,
                        SamplingInterval=min(self._schema.step / 2000, 1000),
                        QueueSize=_SERVER_QUEUE,
                        DiscardOldest=True,
                        **condition,
                    ),
                )
                for handle in waiting
            ]
            results = []
            for first in range(0, len(items), 500):
                request = ua.CreateMonitoredItemsParameters(
                    subscription.SubscriptionId, ua.TimestampsToReturn.Both, items[first : first + 500]
                )
                results += await client.uaclient.create_monitored_items(request)
            waiting = [handle for handle, result in zip(waiting, results) if not result.StatusCode.is_good()]
        refused = [self._handles[handle] for handle in waiting]
        with self._lock:
            self._unheard.difference_update(refused)
        return refused

    def _on_publish(self, result: ua.PublishResult) -> None:
        self._unpublished = 0
        with self._lock:
            for notification in result.NotificationMessage.NotificationData or ():
                for item in getattr(notification, "MonitoredItems", ()):
                    self._take(self._handles[item.ClientHandle], item.Value)
                self._news.set()

    def _take(self, tag: str, sample: ua.DataValue) -> None:
        status = sample.StatusCode or ua.StatusCode()
        full = len(self._fresh) >= MOST_WAITING
        self._missed |= full or status.value & _OVERFLOW == _OVERFLOW
        if full:
            return
        moment = sample.SourceTimestamp or sample.ServerTimestamp or datetime.now(UTC)
        reading = sample.Value.Value if sample.Value and status.is_good() else None
        into = self._standing if tag in self._unheard else self._fresh
        self._unheard.discard(tag)
        into.add(plant_stamp(moment, self._clock), tag, getattr(reading, "Text", reading))


def _credentials(certificate: Path, key: Path, server: Path) -> tuple[bytes, bytes, bytes, str | None]:
    """The three files in DER form, and the application URI that the server will expect of this certificate."""
    password = secret("KEY_PASSWORD")
    try:
        ours, theirs = (
            (x509.load_pem_x509_certificate if b"-----BEGIN" in content else x509.load_der_x509_certificate)(content)
            for content in (certificate.read_bytes(), server.read_bytes())
        )
        content = key.read_bytes()
        load = serialization.load_pem_private_key if b"-----BEGIN" in content else serialization.load_der_private_key
        private = load(content, password.encode() if password else None)
    except OSError, ValueError, TypeError:
        raise InputError(
            "--certificate, --key or --server-certificate cannot be loaded. "
            "Give PEM or DER files, and any password of the key in OFFNOMINAL_KEY_PASSWORD."
        ) from None
    names = [
        extension.value for extension in ours.extensions if isinstance(extension.value, x509.SubjectAlternativeName)
    ]
    uris = [uri for name in names for uri in name.get_values_for_type(x509.UniformResourceIdentifier)]
    der = serialization.Encoding.DER
    bare = private.private_bytes(der, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return ours.public_bytes(der), bare, theirs.public_bytes(der), next(iter(uris), None)
