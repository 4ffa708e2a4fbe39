"""Paths, folders and archives to plain files on disk."""

import bz2
import gzip
import lzma
import re
import shutil
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import IO, Any

from offnominal.errors import InputError

MOST_UNPACKED = 100 * 2**30
MOST_RATIO = 200  # unpacked to packed, once past _ANY_RATIO
_ANY_RATIO = 100 * 2**20
_MOST_NESTING = 3
_COMPRESSED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"BZh9": bz2.open, b"\xfd7zXZ": lzma.open}
_DATA_NAME = re.compile(r"(?i)[^.]*|.*\.([ct]sv|txt|dat|asc|prn|xls[xmb]?|ods|parquet|(nd)?jsonl?|gz|bz2|xz|zip|\d+)")
_HIDDEN = re.compile(r"(^|/)(\.[^./]|~\$|__MACOSX)")


class NoReadings(InputError):
    """A file that is no table of readings. Among others in a folder or archive, it is passed over."""


class Empty(NoReadings):
    """A day on which nothing was logged. Even among files given by name, it is passed over."""


class Scratch:
    """A private temporary folder that lasts as long as anything refers to it."""

    def __init__(self) -> None:
        self._numbers = count()

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="offnominal-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def path(self) -> Path:
        return self._folder / str(next(self._numbers))


@dataclass(frozen=True)
class File:
    name: str  # as the user knows it
    path: Path  # where its bytes lie
    scratch: Scratch
    named: bool = True  # False if it was only found in a folder or archive

    def read(self, start: int, size: int) -> bytes:
        with refusing(self.name), self.path.open("rb") as stream:
            stream.seek(start)
            return stream.read(size)

    @property
    def is_workbook(self) -> bool:
        magic = self.read(0, 4)
        if magic != b"PK\3\4":
            return magic == b"\xd0\xcf\x11\xe0"
        with refusing(self.name), zipfile.ZipFile(self.path) as archive:
            return bool({"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(archive.namelist()))


@contextmanager
def refusing(name: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn what a library says of a damaged file into a refusal."""
    errors += (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
    try:
        yield
    except InputError:
        raise
    except errors as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"{name} cannot be read: {cause.rstrip('.')}. Check the file, or export it again.") from None


def files(paths: list[Path], passed_over: list[str], taken: re.Pattern[str] = _DATA_NAME) -> Iterator[File]:
    """Every plain file in the paths. Names that are no data files' are added to `passed_over`."""
    scratch = Scratch()

    def wanted(names: list[str]) -> list[str]:
        shown = sorted((name for name in names if not _HIDDEN.search(name)), key=_natural)
        passed_over.extend(name for name in shown if not taken.fullmatch(Path(name).name))
        return [name for name in shown if taken.fullmatch(Path(name).name)]

    def opened(file: File, room: list[int], depth: int) -> Iterator[File]:
        magic = file.read(0, 5)
        opener = next((opener for start, opener in _COMPRESSED.items() if magic.startswith(start)), None)
        if not opener and (magic[:4] not in (b"PK\3\4", b"PK\5\6") or file.is_workbook):
            yield file
        elif depth == _MOST_NESTING:
            raise InputError(f"{file.name}: archives are nested more than {_MOST_NESTING} deep. Unpack them first.")
        elif opener:
            with refusing(file.name), opener(file.path) as stream:
                inner = File(file.name, _unpacked(file, stream, room), scratch, file.named)
            yield from opened(inner, room, depth + 1)
        else:
            with refusing(file.name, RuntimeError), zipfile.ZipFile(file.path) as archive:  # RuntimeError: encrypted
                for name in wanted([member.filename for member in archive.infolist() if not member.is_dir()]):
                    with archive.open(name) as stream:
                        inner = File(f"{file.name}/{name}", _unpacked(file, stream, room), scratch, named=False)
                    yield from opened(inner, room, depth + 1)

    for path in {path.resolve(): path for path in paths}.values():
        if path.is_dir():
            inside = wanted([found.relative_to(path).as_posix() for found in path.rglob("*") if found.is_file()])
        elif not path.is_file():
            raise InputError(f"{path} is not a regular file." if path.exists() else f"{path}: no such file or folder.")
        for found in [path / name for name in inside] if path.is_dir() else [path]:
            room = min(MOST_UNPACKED, max(_ANY_RATIO, MOST_RATIO * found.stat().st_size))
            yield from opened(File(str(found), found, scratch, found == path), [room], 0)


def _unpacked(file: File, stream: IO[bytes], room: list[int]) -> Path:
    path = file.scratch.path()
    with path.open("wb") as copy:
        while data := stream.read(2**22):
            room[0] -= copy.write(data)
            if room[0] < 0:
                raise InputError(
                    f"{file.name} unpacks to over {MOST_RATIO} times its size or {MOST_UNPACKED >> 30} GB, "
                    "which is the limit. If that is right, unpack it first."
                )
    return path


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def short_names(names: list[str]) -> list[str]:
    """The file names without endings, with as many folders as it takes to tell them apart."""
    stems = [Path(re.sub(r"(?i)(\.[a-z]\w*)?(\.gz|\.bz2|\.xz)?$", "", name, count=1)).parts for name in names]
    for depth in range(1, max(map(len, stems)) + 1):
        short = ["/".join(parts[-depth:]) for parts in stems]
        if len(set(short)) == len(short):
            return short
    return names
