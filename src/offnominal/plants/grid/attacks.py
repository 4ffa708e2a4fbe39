"""False data that the control acts on. A tie is falsified at both ends and on each of its lines, so those agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.errors import InputError, nearest
from offnominal.plants.grid.dynamics import BIAS
from offnominal.plants.grid.network import TIES, Network

KINDS = ("scale", "ramp", "pulse", "random", "coordinated", "uncovered", "imitation")
LENGTH, SPACING = 60, 300  # cycles that an attack lasts, and from one start to the next

# At size 1
_SCALE, _RAMP, _PULSE, _RANDOM, _IMITATED = 0.2, 0.0005, 0.02, 0.01, 0.025


class Attack(NamedTuple):
    kind: str
    first: int  # cycle
    size: float = 1.0
    target: int = 0  # the tie, or the area of an imitation; a coordinated attack has its own

    @property
    def what(self) -> str:
        names = {"uncovered": "coordinated attack without frequency cover", "imitation": "imitated load change"}
        return f"{names.get(self.kind, f'{self.kind} attack')}, size {self.size:g}"

    def tags(self, network: Network) -> list[str]:
        """The readings that it falsifies; for an imitation, the load that it makes up."""
        if self.kind == "imitation":
            return [f"L{self.target + 1}"]
        ties = [0, 1] if self.kind in ("coordinated", "uncovered") else [self.target]
        lines = np.flatnonzero(network.in_tie[:, ties].any(axis=1) & network.metered)
        ends = [f"P{TIES[tie][::way]}" for tie in ties for way in (1, -1)]
        return ends + [f"F{network.lines[line]}" for line in lines] + ["f3"] * (self.kind == "coordinated")


class Lies(NamedTuple):
    """Each is (cycles, 3). A tie reads gain * flow + shift."""

    gain: Array
    shift: Array
    frequency: Array
    # Readings of a grid with this extra load, under the same set-points, replace the true ones on every channel.
    load: Array


def campaign(cycles: int, kinds: Sequence[str] = KINDS, sizes: Sequence[float] = (1.0,)) -> list[Attack]:
    """As many attacks as fit, taking every kind at every size in turn."""
    for kind in kinds:
        if kind not in KINDS:
            raise InputError(f'No attack is called "{kind}".{nearest(kind, KINDS)} There are {", ".join(KINDS)}.')
    menu = [(kind, size) for size in sizes for kind in kinds]
    attacks = []
    for turn, first in enumerate(range(SPACING // 2, cycles - SPACING // 2 + 1, SPACING)):
        kind, size = menu[turn % len(menu)]
        attacks.append(Attack(kind, first, size, turn // len(menu) % 3))
    return attacks


def tell_lies(attacks: Sequence[Attack], cycles: int, random: np.random.Generator) -> Lies:
    lies = Lies(np.ones((cycles, 3)), *np.zeros((3, cycles, 3)))
    age = np.arange(1, LENGTH + 1)
    for kind, first, size, target in attacks:
        gain, shift, frequency, load = (part[first : first + LENGTH] for part in lies)
        if kind == "scale":
            gain[:, target] += size * _SCALE
        elif kind == "ramp":
            shift[:, target] = size * _RAMP * age
        elif kind == "pulse":
            shift[::5, target] = size * _PULSE
        elif kind == "random":
            shift[:, target] = size * random.uniform(-_RANDOM, _RANDOM, LENGTH)
        elif kind == "imitation":
            load[:, target] = size * _IMITATED
        else:
            gain[:20, 0] += size * _SCALE
            shift[:, 1] = size * _RAMP * age
            if kind == "coordinated":  # hides the false import from area 3's control error
                frequency[:, 2] = random.uniform(0.8, 1.2, LENGTH) * shift[:, 1] / BIAS[2]
    return lies
