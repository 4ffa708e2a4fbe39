"""A run of the grid, as its control centre records it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from offnominal.arrays import Array
from offnominal.plants.grid import demand
from offnominal.plants.grid.attacks import LENGTH, Attack, Lies, tell_lies
from offnominal.plants.grid.dynamics import BIAS, CYCLE, swing
from offnominal.plants.grid.network import EXPORTS, TIES, Network, lumped
from offnominal.words import SECOND

CYCLES_A_DAY = 86_400 // CYCLE
NOMINAL_HZ = 60.0
FREQUENCY_NOISE, FLOW_NOISE, TOTAL_NOISE = 0.001, 0.001, 0.002  # the last is of an area's generation and load


@dataclass(frozen=True)
class Grid:
    network: Network = field(default_factory=lumped)
    profile: demand.Profile = field(default_factory=demand.daily_profile)

    def run(self, cycles: int, seed: int = 0, attacks: Sequence[Attack] = (), day: float = 0) -> pl.DataFrame:
        """One row for each cycle, from so many days into the profile. Attacks change no random draw."""
        network = self.network
        loads, meters, attacker = np.random.default_rng([seed, round(day * CYCLES_A_DAY)]).spawn(3)
        seconds = CYCLE * (round(day * CYCLES_A_DAY) + np.arange(cycles))
        lies = tell_lies(attacks, cycles, attacker)

        levels = self.profile.at(seconds)
        zones = (np.cumsum(network.load > 0) - 1) % levels.shape[1]
        spread = network.in_area.T * network.load / (network.load @ network.in_area)[:, None]
        forecast = levels[:, zones] * network.load + demand.scheduled_changes(cycles, loads) @ spread
        load = forecast + (demand.surprises(cycles, loads) + lies.load) @ spread
        outage = demand.outages(cycles, loads)

        # Each area controls on its own meters: the near end of the tie that leaves it, the far end of the other.
        near, far = lies.shift + meters.normal(0, FLOW_NOISE, (2, cycles, 3))
        frequency_error = lies.frequency + meters.normal(0, FREQUENCY_NOISE, (cycles, 3))
        offset = near - np.roll(far, 1, axis=1) + BIAS * frequency_error - network.schedule
        frequency, errors, output, flows = self._physics(load, outage, lies, offset)

        ties = lies.gain * (flows @ network.in_tie)
        totals = meters.normal(0, TOTAL_NOISE, (2, cycles, 3))
        groups = [
            ("f", "123", NOMINAL_HZ + frequency + frequency_error),
            ("P", TIES, ties + near),
            ("P", [tie[::-1] for tie in TIES], -ties - far),
            ("ACE", "123", errors),
            ("G", "123", output @ network.in_area[network.machines] + totals[0]),
            ("L", "123", load @ network.in_area + totals[1]),
            ("forecast", "123", forecast @ network.in_area),
            ("out", [network.lines[line] for line in network.trippable], np.eye(4)[outage, 1:]),
        ]
        if network.metered:
            reach = np.abs(network.in_tie)
            told = flows * (1 + (lies.gain - 1) @ reach.T) + lies.shift @ (network.in_tie / reach.sum(axis=0)).T
            groups.append(("F", network.lines, told + meters.normal(0, FLOW_NOISE, flows.shape)))
        readings = {prefix + name: column for prefix, names, values in groups for name, column in zip(names, values.T)}
        time = pl.Series([self.profile.start]) + pl.Series(seconds * SECOND).cast(pl.Duration("us"))
        return pl.DataFrame({"time": time} | {tag: column.round(5) for tag, column in readings.items()})

    def faults(self, readings: pl.DataFrame, attacks: Sequence[Attack]) -> pl.DataFrame:
        """The attacks of a run as labelled events."""
        firsts = np.array([attack.first for attack in attacks])
        return pl.DataFrame(
            {
                "start": readings["time"].gather(firsts),
                "end": readings["time"].gather(firsts + LENGTH - 1),
                "tags": ["|".join(attack.tags(self.network)) for attack in attacks],
                "what": [attack.what for attack in attacks],
            }
        )

    def _physics(self, load: Array, outage: Array, lies: Lies, offset: Array) -> tuple[Array, Array, Array, Array]:
        """Area frequencies, control errors, machine outputs and branch flows, from a start at rest."""
        network, machines = self.network, len(self.network.machines)
        to_output, to_flow = map(np.array, zip(*map(network.power_flow, [None, *network.trippable])))
        coupling = np.concatenate([to_output, to_flow @ network.in_tie], axis=2)

        def through(matrices: Array, rows: Array) -> Array:
            return (rows @ matrices)[outage, np.arange(len(rows))]

        drawn = through(coupling[:, machines:], load)
        set_point = load[0] @ network.in_area + network.schedule
        at_rest = network.shares @ set_point - drawn[0, :machines]
        angle = np.linalg.lstsq(to_output[0, :machines].T, at_rest, rcond=1e-9)[0]
        angles, frequency, errors = swing(
            network.area[network.machines],
            network.shares.sum(axis=1),
            outage,
            np.ascontiguousarray(coupling[:, :machines]),
            drawn,
            EXPORTS * lies.gain[:, None, :],
            offset,
            angle,
            set_point,
        )
        state = np.hstack([angles, load])
        return frequency, errors, through(to_output, state), through(to_flow, state)
