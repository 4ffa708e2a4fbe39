"""A water network with pumped lines, whose source pressures nobody measures."""

from offnominal.plants.pumps.network import simulate
from offnominal.plants.pumps.story import scenario

__all__ = ["scenario", "simulate"]
