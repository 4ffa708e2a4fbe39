"""Learn how a plant behaves when healthy, say when it stops doing so, and say why."""

import importlib
from typing import TYPE_CHECKING, Any

from offnominal.errors import InputError

if TYPE_CHECKING:
    from offnominal.alarms.events import Event, Suspect
    from offnominal.data.reading import read
    from offnominal.model import Model, fit, load
    from offnominal.monitor import Monitor
    from offnominal.result import Result

__all__ = ["Event", "InputError", "Model", "Monitor", "Result", "Suspect", "fit", "load", "read"]

_HOMES = {"Event": "alarms.events", "Suspect": "alarms.events", "read": "data.reading", "Monitor": "monitor"}
_HOMES |= {"Model": "model", "fit": "model", "load": "model", "Result": "result"}


def __getattr__(name: str) -> Any:
    # Heavy libraries load on first use, so that importing the package and `--help` stay quick.
    if name in _HOMES:
        return getattr(importlib.import_module(f"offnominal.{_HOMES[name]}"), name)
    if name in ("explain", "evaluate"):
        return importlib.import_module(f"offnominal.{name}")
    raise AttributeError(f"module 'offnominal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
