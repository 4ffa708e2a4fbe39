"""Confidence bands for a model of the plant whose inputs are not all measured."""

from offnominal.detectors.surrogate.detector import Surrogate
from offnominal.detectors.surrogate.settings import SurrogateSettings

__all__ = ["Surrogate", "SurrogateSettings"]
