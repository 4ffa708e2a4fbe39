"""Learn how a plant behaves when healthy, say when it stops doing so, and say why."""

from offnominal.errors import InputError

__all__ = ["InputError"]
