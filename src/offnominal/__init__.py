"""Learn how a plant behaves when healthy, say when it stops doing so, and say why."""

from offnominal.errors import InputError

# Heavy libraries load on first use, so that importing the package and `--help` stay quick.
lazy import offnominal.evaluate
lazy import offnominal.explain  # noqa: F401
lazy from offnominal.alarms.events import Event, Suspect
lazy from offnominal.data.reading import read
lazy from offnominal.model import Model, fit, load
lazy from offnominal.monitor import Monitor
lazy from offnominal.result import Result

__all__ = ["Event", "InputError", "Model", "Monitor", "Result", "Suspect", "fit", "load", "read"]
