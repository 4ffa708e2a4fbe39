"""Partial models of a plant: the protocol, and one module or package for each kind."""
