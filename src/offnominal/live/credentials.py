"""Secrets, which come only from the environment or a file that it names, and where they may travel."""

import os
from ipaddress import ip_address
from pathlib import Path

from offnominal.errors import InputError


def secret(name: str) -> str | None:
    """The value of OFFNOMINAL_<name>, or the content of the file that OFFNOMINAL_<name>_FILE names."""
    variable = f"OFFNOMINAL_{name}"
    path = os.environ.get(f"{variable}_FILE")
    if not path:
        return os.environ.get(variable) or None
    try:
        return Path(path).read_text("utf-8").rstrip("\r\n") or None
    except OSError, UnicodeDecodeError:
        raise InputError(f"{variable}_FILE does not name a text file that this user can read.") from None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
