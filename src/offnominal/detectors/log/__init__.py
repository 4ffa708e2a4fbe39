"""Text logs: new messages, their rates, silences and order, and the numbers and states inside them."""

from offnominal.detectors.log.detector import Log

__all__ = ["Log"]
