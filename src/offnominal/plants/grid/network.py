"""Buses and branches in three areas, and their DC power flow. Power is in per unit of 1000 MW."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse.csgraph import connected_components

from offnominal.arrays import Array
from offnominal.data.reading import read_cells
from offnominal.errors import InputError

BASE_MW, TABLE_BASE_MW = 1000.0, 100.0
TIES = ("12", "23", "31")  # tie k leaves area k and enters area k + 1
EXPORTS = np.eye(3) - np.roll(np.eye(3), 1, axis=0)  # (areas, ties)
MOST_BUSES = 500
_MACHINE_REACTANCE = 0.2  # for each area's machines together


@dataclass(frozen=True)
class Network:
    buses: tuple[int, ...]  # their numbers
    area: Array  # (buses,) 0, 1 or 2
    load: Array  # (buses,)
    generation: Array  # (buses,) adds up to the load
    ends: Array  # (branches, 2) places in `buses`
    reactance: Array  # (branches,)
    metered: bool = True  # each branch's flow is a tag

    @cached_property
    def lines(self) -> list[str]:
        """A name for each branch, such as 15_54, and 15_54_2 for a second circuit."""
        seen: Counter[str] = Counter()
        names = []
        for start, end in self.ends:
            name = f"{self.buses[start]}_{self.buses[end]}"
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
        return names

    @cached_property
    def incidence(self) -> Array:
        """(branches, buses): 1 where a branch's flow leaves, -1 where it arrives."""
        identity = np.eye(len(self.buses))
        return identity[self.ends[:, 0]] - identity[self.ends[:, 1]]

    @cached_property
    def in_area(self) -> Array:
        """(buses, areas)"""
        return np.eye(3)[self.area]

    @cached_property
    def in_tie(self) -> Array:
        """(branches, ties): the sign with which a branch's flow counts in a tie."""
        leaves, enters = self.in_area[self.ends[:, 0]], self.in_area[self.ends[:, 1]]
        return leaves * np.roll(enters, -1, axis=1) - enters * np.roll(leaves, -1, axis=1)

    @cached_property
    def machines(self) -> Array:
        """The places of the buses that generate."""
        return np.flatnonzero(self.generation > 0)

    @cached_property
    def shares(self) -> Array:
        """(machines, areas): each machine's share of its area's generation, and so of its inertia and control."""
        output = (self.generation[:, None] * self.in_area)[self.machines]
        return output / output.sum(axis=0)

    @cached_property
    def schedule(self) -> Array:
        """(areas,) the net export that each area's control holds."""
        return (self.generation - self.load) @ self.in_area

    @cached_property
    def trippable(self) -> list[int]:
        """The branches that normal running takes out now and then: the first of each tie."""
        return np.abs(self.in_tie).argmax(axis=0).tolist()

    def power_flow(self, out: int | None = None) -> tuple[Array, Array]:
        """Matrices that take a row of [machine angles, bus loads] to the machines' output and to the branch flows."""
        susceptance = np.where(np.arange(len(self.ends)) == out, 0, 1 / self.reactance)
        to_flow = self.incidence.T * susceptance
        stiffness = np.diag(self.shares.sum(axis=1) / _MACHINE_REACTANCE)
        terminals = np.eye(len(self.buses))[self.machines]
        admittance = to_flow @ self.incidence + terminals.T @ stiffness @ terminals
        angles = np.vstack([stiffness @ terminals, -np.eye(len(self.buses))]) @ np.linalg.inv(admittance)
        return (np.eye(len(angles), len(stiffness)) - angles @ terminals.T) @ stiffness, angles @ to_flow


def lumped() -> Network:
    """One bus for each area, and ties of two circuits."""
    load = np.array([0.5, 0.5, 0.5])
    ends = np.repeat([[0, 1], [1, 2], [2, 0]], 2, axis=0)
    reactance = np.repeat(2 / np.array([0.20, 0.12, 0.25]), 2)
    return Network((1, 2, 3), np.arange(3), load, load + EXPORTS @ [0.08, -0.10, 0.11], ends, reactance, metered=False)


def read_network(buses: Path, branches: Path, opened: Sequence[str] = ()) -> Network:
    """A network from its two tables, less the branches that `opened` names, such as "20-48"."""
    number, area, load, generation = _columns(buses, "bus", "area", "load_mw", "gen_mw")
    start, end, reactance = _columns(branches, "from_bus", "to_bus", "x_pu")
    places = {bus: place for place, bus in enumerate(number)}
    if len(places) < len(number) or len(number) > MOST_BUSES or (number % 1).any():
        raise InputError(f"{buses}: give each bus a whole number of its own, and list at most {MOST_BUSES}.")
    if set(area) != {1, 2, 3} or not set(area[load > 0]) == set(area[generation > 0]) == {1, 2, 3}:
        raise InputError(f"{buses}: the areas must be 1, 2 and 3, each with some load and some generation.")
    if strangers := {*start, *end} - set(places):
        raise InputError(f"{branches}: bus {min(strangers):g} is not in {buses}. Add it there.")
    if (reactance == 0).any() or (start == end).any():
        raise InputError(f"{branches}: every branch must join two different buses and have an x_pu above 0.")
    closed = np.ones(len(start), bool)
    for name in opened:
        named = np.array([name in (f"{a:g}-{b:g}", f"{b:g}-{a:g}") for a, b in zip(start, end)])
        if not named.any():
            raise InputError(f'{branches} has no branch "{name}". Name one by its buses: {start[0]:g}-{end[0]:g}.')
        closed &= ~named
    network = Network(
        tuple(number.astype(int).tolist()),
        area.astype(int) - 1,
        load / BASE_MW,
        generation * load.sum() / generation.sum() / BASE_MW,  # a DC flow has no losses
        np.array([[places[a], places[b]] for a, b in zip(start, end)])[closed],
        reactance[closed] * BASE_MW / TABLE_BASE_MW,
    )
    links = network.incidence.T @ network.incidence
    if connected_components(links)[0] > 1 or not network.in_tie.any(axis=0).all():
        raise InputError(f"{branches}: the closed branches must connect every bus, and tie each area to both others.")
    if any(connected_components(links - np.outer(row, row))[0] > 1 for row in network.incidence[network.trippable]):
        raise InputError(f"{branches}: tripping the first branch of a tie splits the grid. List another one first.")
    return network


def _columns(path: Path, *names: str) -> Array:
    cells = {column.name.lower().replace(" ", "_"): column for column in read_cells(path)}
    for name in names:
        if name not in cells or cells[name].is_empty():
            raise InputError(f'{path} has no column of numbers called "{name}". It needs {", ".join(names)}.')
    columns = np.array([cells[name].cast(pl.Float64, strict=False).to_numpy() for name in names])
    for column, row in np.argwhere(~np.isfinite(columns) | (columns < 0))[:1]:
        raise InputError(f"{path}, row {row + 1} of the table: {names[column]} must be a number, 0 or more.")
    return columns
