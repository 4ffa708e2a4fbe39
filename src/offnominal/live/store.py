"""The monitor's SQLite database: versioned, with one writer, and changed only in whole transactions."""

import json
import secrets
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import polars as pl

from offnominal.errors import InputError

VERSION = 1
FILE = "monitor.sqlite"
_TABLES = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE inbox (batch INTEGER PRIMARY KEY, readings BLOB NOT NULL);
CREATE TABLE journal (id INTEGER PRIMARY KEY, rows BLOB, until INTEGER);
CREATE TABLE segments (
    id INTEGER PRIMARY KEY, model TEXT NOT NULL, first INTEGER, last INTEGER, stored REAL,
    state BLOB NOT NULL, rows BLOB, scores BLOB
);
CREATE TABLE alarms (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, incident INTEGER, start INTEGER NOT NULL, last INTEGER,
    raised REAL NOT NULL, returned REAL, acknowledged REAL, mark TEXT, event TEXT NOT NULL
);
CREATE INDEX alarms_by_return ON alarms (returned);
CREATE INDEX alarms_by_incident ON alarms (incident);
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, alarm INTEGER, body TEXT NOT NULL);
CREATE INDEX messages_by_alarm ON messages (alarm);
CREATE TABLE outputs (name TEXT PRIMARY KEY, delivered INTEGER NOT NULL, dropped INTEGER NOT NULL DEFAULT 0);
"""


class StoreError(InputError):
    """A write failed, and nothing of it was kept."""


class Store:
    """Threads take turns through `lock`. Another process may read while the writer runs."""

    def __init__(self, folder: Path, *, write: bool = True) -> None:
        self.path = folder / FILE
        self.lock = threading.RLock()
        self._connections: list[sqlite3.Connection] = []
        if not write and not self.path.is_file():
            raise InputError(f"{folder}: no monitor has kept its state here. Give the --state folder of `watch`.")
        try:
            self._open(folder, write)
        except (OSError, sqlite3.Error, InputError) as error:
            self.close()
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"{self.path}: cannot be opened ({getattr(error, 'strerror', error)}). "
                "Check the disk and its permissions, restore the folder, or name another with --state."
            ) from None
        self.id: str = self.fact("id")

    def _connect(self, path: Path, timeout: float) -> sqlite3.Connection:
        self._connections.append(sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False))
        return self._connections[-1]

    def _open(self, folder: Path, write: bool) -> None:
        if write:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:  # the system drops this lock however the process ends
                self._connect(folder / "writer.lock", 1).executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                raise InputError(
                    f"{folder}: another monitor is using this state. Stop it, or name another folder."
                ) from None
        self._db = self._connect(self.path, 30)
        self._db.row_factory = sqlite3.Row
        version = self.value("PRAGMA user_version")
        if version > VERSION:
            raise InputError(
                f"{self.path}: this state has version {version}, newer than this offnominal reads. Upgrade it."
            )
        if write:
            self._db.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA journal_size_limit=8000000"
            )
            if not version:
                identity = f"INSERT INTO facts VALUES ('id', '\"{secrets.token_hex(6)}\"');"
                self._db.executescript(f"BEGIN; {_TABLES} {identity} PRAGMA user_version={VERSION}; COMMIT")
        elif not version:
            raise InputError(f"{self.path}: this state is empty.")

    def close(self) -> None:
        with self.lock:
            for connection in reversed(self._connections):
                connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.lock:
            try:
                self._db.execute("BEGIN")
                yield
                self._db.execute("COMMIT")
            except sqlite3.OperationalError as error:
                raise StoreError(f"{self.path}: cannot be written ({error}). Free some space on that disk.") from None
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    def run(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self.lock:
            return self._db.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *values)
        return rows[0][0] if rows else None

    def fact(self, name: str, default: Any = None) -> Any:
        text = self.value("SELECT value FROM facts WHERE name = ?", name)
        return default if text is None else json.loads(text)

    def keep(self, name: str, value: Any) -> None:
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, json.dumps(value))

    def size(self) -> int:
        """Bytes in use. Freed pages are used again, so the file stays near the most that this has been."""
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return pages * self.value("PRAGMA page_size")


def pack(frame: pl.DataFrame) -> bytes:
    """Parquet is smaller for many rows, and slow and large for a few."""
    buffer = BytesIO()
    if frame.height > 400:
        frame.write_parquet(buffer, compression="zstd", compression_level=1, statistics=False)
        return buffer.getvalue()
    frame.write_ipc_stream(buffer)
    return zlib.compress(buffer.getvalue(), 1)


def unpack(content: bytes) -> pl.DataFrame:
    return pl.read_parquet(content) if content.startswith(b"PAR1") else pl.read_ipc_stream(zlib.decompress(content))
