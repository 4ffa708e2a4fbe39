"""Writing files safely, and the sealed format of models and monitor state."""

import hashlib
import json
import os
import re
import secrets
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from offnominal.errors import InputError

FORMAT_VERSION = 1
_HEADER = re.compile(rb"offnominal ([a-z ]+) (\d+) ([0-9a-f]{64})\n")
_ARRAY = "$array"


def write_atomically(path: str | Path, content: bytes) -> None:
    """Replace the file whole or not at all."""
    path = Path(path)
    draft = path.parent / f".{secrets.token_hex(8)}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). Free some space or name another place."
        ) from None


def seal(what: str, document: dict[str, Any]) -> bytes:
    """A line with the version and a SHA-256, then safetensors holding the arrays, one of which is the JSON."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"{type(value).__name__} is neither JSON nor an array")
        name = str(len(arrays))
        arrays[name] = np.asarray(value, order="C")  # safetensors scrambles any other order
        return {_ARRAY: name}

    text = json.dumps(document, default=set_aside)
    body = safetensors.numpy.save(arrays | {"json": np.frombuffer(text.encode(), np.uint8)})
    return f"offnominal {what} {FORMAT_VERSION} {hashlib.sha256(body).hexdigest()}\n".encode() + body


def holds_sealed(what: str, path: Path) -> bool:
    """Whether a file begins as `seal` writes it."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return file.read(100).startswith(f"offnominal {what} ".encode())


def unseal(what: str, content: bytes, place: str) -> dict[str, Any]:
    """The document that `seal` was given, with lists for tuples."""
    if not content.startswith(f"offnominal {what} ".encode()):
        raise InputError(
            f"{place}: this is not an offnominal {what}, or it is damaged. Check the path and its place in the command."
        )
    header = _HEADER.match(content)
    if header and int(header[2]) > FORMAT_VERSION:
        raise InputError(
            f"{place}: this {what} has format version {int(header[2])}, newer than this offnominal reads "
            f"({FORMAT_VERSION}). Upgrade offnominal."
        )
    damaged = InputError(f"{place}: this {what} is damaged: it was cut short or altered. Restore it, or make it again.")
    body = content[header.end() :] if header else b""
    if not header or int(header[2]) < 1 or hashlib.sha256(body).hexdigest().encode() != header[3]:
        raise damaged
    try:
        arrays = safetensors.numpy.load(body)
        return json.loads(
            arrays["json"].tobytes(),
            object_hook=lambda fields: arrays[fields[_ARRAY]].copy() if fields.keys() == {_ARRAY} else fields,
        )
    except safetensors.SafetensorError, ValueError, KeyError, RecursionError:
        raise damaged from None
