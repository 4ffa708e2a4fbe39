"""Autoencoders, from the plain one to a variational LSTM that knows the plant's context and rules."""

from offnominal.detectors.neural.detector import Neural
from offnominal.detectors.neural.settings import NeuralSettings

__all__ = ["Neural", "NeuralSettings"]
