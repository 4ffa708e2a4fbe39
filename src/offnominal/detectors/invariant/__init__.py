"""Rules that the user knows must hold."""

from offnominal.detectors.invariant.detector import Invariant
from offnominal.detectors.invariant.rules import InvariantSettings

__all__ = ["Invariant", "InvariantSettings"]
