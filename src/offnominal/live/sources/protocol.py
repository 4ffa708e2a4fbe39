"""What every source is, and what it hands on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import polars as pl

from offnominal.data.schema import Schema
from offnominal.data.table import ReadOptions, Table
from offnominal.errors import InputError, nearest
from offnominal.live import log
from offnominal.live.credentials import is_loopback, secret
from offnominal.live.readings import NONE

RETRY_SECONDS = 1.0


@dataclass(frozen=True)
class Security:
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    server_certificate: Path | None = None
    plain_password: bool = False


@dataclass(frozen=True)
class Setting:
    """What a source is told of the monitor that it feeds."""

    schema: Schema
    options: ReadOptions  # how times are spelled
    read: Callable[[Path], Table]  # as the model reads a file
    monitor_id: str = ""
    cursor: Any = None  # as last stored
    frontier: int | None = None  # the latest time scored
    security: Security = field(default_factory=Security)


@dataclass
class Batch:
    readings: pl.DataFrame = field(default_factory=NONE.clone)
    standing: pl.DataFrame = field(default_factory=NONE.clone)  # last known values, whose times may be long past
    cursor: Any = None  # JSON that says where to go on from once these readings are stored; None if unchanged
    horizon: int | None = None  # in a backlog: all readings before this time have come, and later ones are to follow
    unreadable: int = 0  # payloads or lines
    missed: bool = False  # readings before these may be lost for good


class Source(ABC):
    """Polled from one thread. It never raises for the state of the network or of a payload."""

    name: str  # holds no secret
    connected = False
    drained = False  # the last poll found nothing more to come for now
    vouches = False  # while it is connected, a tag that it does not report has not changed
    problem = ""  # the latest, in words
    remark = ""  # on what it holds back

    @abstractmethod
    def poll(self, timeout: float) -> Batch:
        """What has come, waiting at most about `timeout` seconds for anything."""

    def stored(self) -> None:  # noqa: B027
        """Everything polled so far is safely on disk."""

    def close(self) -> None:  # noqa: B027
        pass

    def _complain(self, problem: str) -> None:
        if problem and problem != self.problem:
            log.warning("%s: %s", self.name, problem)
        self.problem = problem

    def _now_connected(self) -> None:
        log.info("%s: connected", self.name)
        self.connected, self.problem = True, ""


class Address:
    """A source's URL, with the password that goes with it."""

    def __init__(self, url: str, port: int, known_options: list[str]) -> None:
        try:
            parts = urlsplit(url, allow_fragments=False)  # "#" is MQTT's wildcard
            if parts.password is not None:
                raise InputError(
                    "The source's address holds a password, which every user of this machine could read. "
                    "Put it in OFFNOMINAL_PASSWORD, or in a file named by OFFNOMINAL_PASSWORD_FILE."
                )
            self.host, self.port = parts.hostname or "", parts.port or port
            self.host.encode("idna")
        except InputError:
            raise
        except ValueError:
            self.host = ""
        if not self.host:
            raise InputError("The source's address needs a host, and a port in digits: SCHEME://HOST:PORT/PATH.")
        self.scheme, self.path = parts.scheme, unquote(parts.path)
        self.options = dict(parse_qsl(parts.query.replace("+", "%2B")))
        for option in self.options.keys() - known_options:
            raise InputError(f'A {self.scheme} source has no option "{option}".{nearest(option, known_options)}')
        self.user = unquote(parts.username or "") or secret("USER")
        self.password = secret("PASSWORD") if self.user else None
        self.public = f"{self.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def guard_password(self, encrypted: bool, security: Security, remedy: str) -> None:
        if self.password and not (encrypted or security.plain_password or is_loopback(self.host)):
            raise InputError(f"The password would cross the network unprotected. {remedy}, or give --plain-password.")
