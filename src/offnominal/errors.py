"""Refusals, and the wording that they share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """A file, frame, config or model was refused. The message gives the place and the remedy."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a refusal, naming the likeliest meaning of a mistyped name; empty if none is close."""
    spelled = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), spelled, n=1)
    return f' Did you mean "{spelled[close[0]]}"?' if close else ""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only an extra installs, or refuse with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'This needs {error.name}, from the "{extra}" extra. In a copy of offnominal, run: pip install ".[{extra}]"'
        ) from error
