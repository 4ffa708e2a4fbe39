"""Kalman filters built from the engineer's own equations."""

from offnominal.detectors.kalman.detector import Kalman

__all__ = ["Kalman"]
