"""A text file in any encoding, as spans of whole lines in UTF-8."""

import codecs
import re
import shutil
from collections.abc import Iterator

lazy import chardet

from offnominal.data.reading.sources import File, NoReadings, refusing
from offnominal.errors import InputError

BLOCK_BYTES = 32 * 2**20
LONGEST_LINE = 4 * 2**20
_WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_NARROW = ["cp1252", "cp1251", "cp932", "gb18030", "cp949", "cp1250"]


class Text:
    def __init__(self, file: File, kind: str = "") -> None:
        self.name, self.kind, self.encoding = file.name, kind, "UTF-8"
        head = file.read(0, 4096)
        if head[:32].count(0) > 3 or head.startswith((codecs.BOM_LE, codecs.BOM_BE)):
            self.encoding = self._detected(head, _WIDE)
            copy = file.scratch.path()
            with (
                refusing(file.name, UnicodeError),
                file.path.open(encoding=self.encoding, errors="replace", newline="") as wide,
                copy.open("w", encoding="utf-8", newline="") as narrow,
            ):
                shutil.copyfileobj(wide, narrow)
            file = File(file.name, copy, file.scratch)
            head = file.read(0, 4096)
        if len(re.findall(rb"[\1-\x08\x0e-\x19]", head)) > len(head) / 100 or head.startswith(b"%PDF"):
            raise self._binary()
        self.file, self.size = file, file.path.stat().st_size  # fixed, though a logger may still be writing
        self._start = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)

    def spans(self) -> Iterator[tuple[tuple[int, int], bytes]]:
        start = self._start
        while start < self.size:
            stop = self._line_end(start + BLOCK_BYTES)
            data = self.file.read(start, stop - start)
            if b'"' in data and stop < self.size and data.count(b'"') % 2:  # a line break inside quotes
                stop = self._line_end(stop + self.file.read(stop, 4096).find(b'"') + 1)
                data = self.file.read(start, stop - start)
            for at in range(0, len(data) - LONGEST_LINE, LONGEST_LINE // 2):
                if data.find(b"\n", at, at + LONGEST_LINE) < 0 and data.find(b"\r", at, at + LONGEST_LINE) < 0:
                    raise self._too_long()
            yield (start, stop), self._utf8(data)
            start = stop

    def read(self, span: tuple[int, int]) -> bytes:
        data = self.file.read(span[0], span[1] - span[0])
        if len(data) < span[1] - span[0]:
            raise InputError(f"{self.name} was cut short while it was being read. Read a copy of it.")
        return self._utf8(data)

    def _line_end(self, at: int) -> int:
        for size in (2**12, LONGEST_LINE):
            ahead = self.file.read(at, size) if at < self.size else b""
            if end := re.search(rb"\r*\n|\r(?=[^\r\n])", ahead):
                return min(at + end.end(), self.size)
            if len(ahead) < size:
                return self.size
        raise self._too_long()

    def _utf8(self, data: bytes) -> bytes:
        for filler in (b"\0", b"\x1a"):  # left by a power cut, and by DOS
            data = data.replace(filler, b"") if filler in data else data
        if data.isascii():
            return data
        try:
            data.decode()
        except UnicodeDecodeError as error:
            if error.reason == "unexpected end of data" and error.start > data.rfind(b"\n"):
                return data[: error.start]
            if self.encoding == "UTF-8":
                sample = b"\n".join(dict.fromkeys(line for line in data.splitlines() if not line.isascii()))[:20_000]
                western = b"m\xb3" in sample  # cubic metres, which every other code page takes for a letter
                self.encoding = self._detected(re.sub(rb"[-0-9.:]{3,}", b"", sample), _NARROW[: 1 if western else None])
            return data.decode(self.encoding, errors="replace").encode()
        return data

    def _detected(self, sample: bytes, encodings: list[str]) -> str:
        found = chardet.detect(sample, include_encodings=encodings, no_match_encoding=None)["encoding"]
        if not found:
            raise self._binary()
        return found

    def _binary(self) -> NoReadings:
        return NoReadings(f"{self.name} is a binary file of no known kind. Export CSV, xlsx, Parquet or JSON Lines.")

    def _too_long(self) -> InputError:
        return InputError(f"{self.name} has a line of over {LONGEST_LINE >> 20} MB, which is the limit.")
