"""Three areas under automatic generation control, and false-data attacks on them."""

from offnominal.plants.grid.attacks import Attack, campaign
from offnominal.plants.grid.demand import read_profile
from offnominal.plants.grid.demo import scenario
from offnominal.plants.grid.network import read_network
from offnominal.plants.grid.simulation import Grid

__all__ = ["Attack", "Grid", "campaign", "read_network", "read_profile", "scenario"]
