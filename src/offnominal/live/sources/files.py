"""A growing or rotating file, or a folder of them."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from stat import S_ISREG

from offnominal.errors import InputError
from offnominal.live.sources.protocol import Batch, Setting, Source
from offnominal.live.sources.tail import Piece, Place, Tail
from offnominal.words import listing

_SCAN_SECONDS = 0.1
_NOT_DATA = re.compile(r"(?i)[.~].*|.*\.(tmp|part|swp|lock|model|toml|html|md|sqlite(-\w+)?)")


@dataclass
class _Unread:
    pieces: Iterator[Piece]
    seen: str
    reached: int | None  # the time from which its unread part starts


class Files(Source):
    """Files are known by inode, so one that is renamed away is still read to its end. They merge in order of time."""

    def __init__(self, path: Path, setting: Setting) -> None:
        if not path.parent.is_dir() or (path.exists() and not (path.is_file() or path.is_dir())):
            raise InputError(f"{path}: this is no file or folder. Check --source.")
        self.name, self._path, self._setting = str(path), path, setting
        self._places = {key: Place(**place) for key, place in (setting.cursor or {}).items()}
        self._tags = listing(setting.schema.names, 4)
        self._tails: dict[str, Tail] = {}
        self._unread: dict[str, _Unread] = {}
        self._scanned_at = -_SCAN_SECONDS

    def poll(self, timeout: float) -> Batch:
        if not self._unread:
            time.sleep(min(timeout, max(self._scanned_at + _SCAN_SECONDS - time.monotonic(), 0)))
            if time.monotonic() >= self._scanned_at + _SCAN_SECONDS:
                self._scan()
        batch = self._read(min(self._unread, key=self._reached)) if self._unread else Batch()
        if self._unread:
            batch.horizon = min(map(self._reached, self._unread))
        self.drained = not self._unread
        return batch

    def _reached(self, key: str) -> int:
        reached = self._unread[key].reached
        return -(2**62) if reached is None else reached

    def _read(self, key: str) -> Batch:
        unread, batch = self._unread[key], Batch()
        try:
            piece = next(unread.pieces, None)
        except OSError as error:  # not the file's fault, so it is tried again
            self._complain(f"{self._places[key].name} cannot be read, or copied to TMPDIR ({error.strerror})")
            del self._unread[key]
            return batch
        except InputError as error:
            self._complain(str(error))
            piece, batch.unreadable = None, 1
        if piece is None:
            place = self._places[key] = replace(self._places[key], seen=self._unread.pop(key).seen)
            torn = 0 < place.offset < int(place.seen.split()[0])
            self.remark = f"The last line of {place.name} has no line break, and waits for one." * torn
        else:
            self._places[key], unread.reached = piece.place, piece.place.last
            batch.readings, batch.unreadable = piece.readings, piece.unreadable
            name = piece.place.name
            if piece.place.last is None:
                self._complain(f"{name} has no tag in common with the model, which watches {self._tags}")
            else:
                self._complain(f"lines of {name} could not be read, and were skipped" if piece.unreadable else "")
        batch.cursor = {key: asdict(place) for key, place in self._places.items()}
        return batch

    def _scan(self) -> None:
        found = self._candidates()
        self._scanned_at = time.monotonic() + len(found) / 1000  # a large folder is looked at less often
        self.connected = self._path.exists()
        if not self.connected:
            self._complain("there is no such file or folder")
        by_name = {place.name: replace(place, seen="") for place in self._places.values()}
        newest = max((status.st_mtime_ns for _, status in found.values()), default=0)
        places, changed = {}, {}
        for key, (path, status) in found.items():
            # A file that was replaced by a longer copy of itself has a new inode, and its mark still fits.
            places[key] = replace(self._places.get(key) or by_name.get(path.name) or Place(), name=path.name)
            # Another file may only be the newer for a moment, if several grow side by side.
            finished = status.st_mtime_ns < newest and time.time() - status.st_mtime > 60
            finished |= not self._path.is_dir() and path != self._path
            seen = f"{status.st_size} {status.st_mtime_ns} {finished:d}"
            if seen != places[key].seen and status.st_size:
                changed[key] = path, finished, seen
        self._places = places if found else self._places  # a share that is away for a while has not been emptied
        self._tails = {key: tail for key, tail in self._tails.items() if key in changed or not changed}
        for key, (path, finished, seen) in changed.items():
            tail = self._tails[key] = self._tails.get(key) or Tail(self._setting)
            reached = places[key].last
            if len(changed) > 1:
                with suppress(OSError, InputError, StopIteration):
                    reached = next(tail.pieces(path, places[key], finished)).readings["time"].min()  # type: ignore[assignment]
            self._unread[key] = _Unread(tail.pieces(path, places[key], finished), seen, reached)

    def _candidates(self) -> dict[str, tuple[Path, os.stat_result]]:
        folder = self._path.is_dir()
        read_until = max((int(place.seen.split()[1]) for place in self._places.values() if place.seen), default=None)
        found = {}
        with suppress(OSError), os.scandir(self._path if folder else self._path.parent) as entries:
            for entry in entries:
                path = Path(entry.path)
                named = entry.name == self._path.name and not folder
                if not named and (_NOT_DATA.fullmatch(entry.name) or not (folder or self._path.stem in entry.name)):
                    continue
                with suppress(OSError):
                    status = path.stat()
                    key = str(status.st_ino or path.name)
                    rotated = re.fullmatch(re.escape(self._path.name) + r"[._-][\d._T-]+(gz)?", entry.name)
                    lately = rotated and read_until is not None and status.st_mtime_ns >= read_until
                    if S_ISREG(status.st_mode) and (folder or named or key in self._places or lately):
                        found[key] = path, status
        return found
