"""The default detector, which needs only normal data."""

from offnominal.detectors.learned.detector import Learned, LearnedSettings

__all__ = ["Learned", "LearnedSettings"]
