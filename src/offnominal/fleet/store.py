"""Folders behind fsspec, so that workers on other machines reach the same files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offnominal.errors import InputError, import_extra
from offnominal.files import write_atomically


@dataclass(frozen=True)
class Place:
    """A file or folder, here or at a URL."""

    system: Any  # an fsspec file system
    path: str

    @classmethod
    def of(cls, url: str | Path) -> Place:
        fsspec = import_extra("fsspec", "fleet")
        try:
            return cls(*fsspec.core.url_to_fs(str(url)))
        except (ImportError, ValueError) as error:
            raise InputError(f"{url}: {error}") from None

    def __truediv__(self, name: str) -> Place:
        return Place(self.system, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.path if self.is_local else self.system.unstrip_protocol(self.path)

    @property
    def name(self) -> str:
        return self.path.rstrip("/").rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return bool(getattr(self.system, "local_file", False))

    def exists(self) -> bool:
        return self.system.exists(self.path)

    def is_folder(self) -> bool:
        return self.system.isdir(self.path)

    def children(self) -> list[Place]:
        places = (Place(self.system, path) for path in sorted(self.system.ls(self.path, detail=False)))
        return [place for place in places if not place.name.startswith(".") and place.path != self.path]

    def version(self) -> str:
        """Changes when a file here does."""
        found = self.system.find(self.path, detail=True) if self.is_folder() else {"": self.system.info(self.path)}
        return repr(
            [
                (path, info["size"], info.get("mtime") or self.system.ukey(info["name"]))
                for path, info in sorted(found.items())
            ]
        )

    def read(self) -> bytes:
        return self.system.cat_file(self.path)

    def write(self, content: bytes) -> None:
        with self.staged() as path:
            write_atomically(path, content)

    @contextmanager
    def fetched(self) -> Iterator[Path]:
        """A local path to read."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as folder:
            root = self.path.rstrip("/").removesuffix(self.name)
            for path in self.system.find(self.path):  # by name, since fsspec's own copying reads names as globs
                copy = Path(folder, path.removeprefix(root))
                copy.parent.mkdir(parents=True, exist_ok=True)
                self.system.get_file(path, str(copy))
            yield Path(folder, self.name)

    @contextmanager
    def staged(self) -> Iterator[Path]:
        """A local path to write, which ends up here."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, self.name)
            root = self.path.rstrip("/").removesuffix(self.name)
            for file in filter(Path.is_file, Path(folder).rglob("*")):
                target = root + file.relative_to(folder).as_posix()
                self.system.makedirs(target.rpartition("/")[0], exist_ok=True)
                self.system.put_file(str(file), target)
