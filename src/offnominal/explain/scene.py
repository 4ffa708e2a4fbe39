"""A window as a plain function of one number for each suspect, which is what the explainers take."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offnominal.arrays import Array
from offnominal.data.block import Block
from offnominal.explain.function import Feature
from offnominal.explain.healthy import Normal
from offnominal.explain.lines import LineDial
from offnominal.explain.replay import Replay

_CAP = 1.25
_GRID = np.arange(-4, 6) / 4  # for curves: 0 is healthy and 1 is as observed


@dataclass(frozen=True)
class TagDial:
    """A tag's whole course over the window, named by its reading on the row where it was furthest off.

    Between the healthy and the observed reading, the course is a blend of the two, so a drift stays a drift and a
    freeze a freeze. Beyond either, that course is shifted.
    """

    feature: Feature
    column: int
    courses: Array  # (2, rows) healthy and observed
    healthy: float
    observed: float
    levels: Array | None  # all that a switch or a state can read

    @classmethod
    def of(cls, replay: Replay, normal: Normal, healed: Array, column: int) -> TagDial:
        courses = np.array([healed[:, column], replay.block.values[:, column]])
        tag, levels = normal.schema.tags[column], normal.levels.get(column)
        if levels is not None and len(levels) == 1 and not tag.states and not np.isin(courses[1], [0, 1]).all():
            levels = None  # constant in training, but no switch
        off = np.abs(courses[1] - courses[0])
        off = np.nan_to_num(np.sign(off) if tag.states else off, nan=-1.0)
        first = replay.onset if off[replay.onset :].max() >= off.max() / 2 else 0
        healthy, observed = courses[:, len(off) - 1 - off[first:][::-1].argmax()].tolist()
        spread = abs(observed - healthy) or float(normal.deviation[normal.columns.index(column)])
        taken = () if levels is None else tuple(sorted({healthy, observed}))
        return cls(Feature(tag.name, tag.unit, tag.states, spread, taken), column, courses, healthy, observed, levels)

    def complaint(self, frozen: bool) -> str:
        observed, healthy = map(self.feature.text, (self.observed, self.healthy))
        return f"{self.feature.name} read {'a frozen ' if frozen else ''}{observed} where {healthy} would be healthy"

    def turn(self, block: Block, value: float) -> Block:
        """Set the tag in a block whose values may be overwritten."""
        if value in (self.observed, self.healthy):
            course = self.courses[int(value == self.observed)]
        elif self.levels is not None:
            course = self.courses[1] * 0 + value
        else:
            off = self.observed - self.healthy
            share = min(max((value - self.healthy) / off, 0), 1) if off else 1
            course = (
                self.courses[0] + share * (self.courses[1] - self.courses[0]) + (value - self.healthy - share * off)
            )
        block.values[:, self.column] = course
        return block

    def readings(self, block: Block) -> Array:
        return block.values[:, self.column]

    def between(self, shares: Array) -> Array:
        if self.levels is not None:
            return np.where(shares > 1 / 6, self.observed, self.healthy)
        return np.where(shares == 1, self.observed, self.healthy + shares * (self.observed - self.healthy))

    def grid(self) -> Array:
        if self.levels is not None:
            return np.union1d(self.levels, [self.healthy, self.observed])
        off = self.observed - self.healthy or self.feature.spread
        return np.unique(np.where(_GRID == 1, self.observed, self.healthy + _GRID * off))


class Scene:
    def __init__(self, replay: Replay, dials: Sequence[TagDial | LineDial]) -> None:
        self.replay, self.dials = replay, dials
        self.features = [dial.feature for dial in dials]
        self.observed = np.array([dial.observed for dial in dials])
        self.healthy = np.array([dial.healthy for dial in dials])
        self._known: dict[bytes, float] = {}  # the methods share many samples

    def __call__(self, samples: Array) -> Array:
        """The target for each row of (samples, suspects).

        Changing one of two tags that must agree can raise a score a hundredfold, which would drown what matters here:
        what lowers it. So a score is capped a little above the observed one.
        """
        if self.replay.target.subject is not None:
            return self.uncapped(samples)
        ends = self.uncapped(np.array([self.observed, self.healthy]))
        return np.minimum(self.uncapped(samples), _CAP * max(*ends, 1))

    def uncapped(self, samples: Array) -> Array:
        return np.array([self._value(sample) for sample in samples])

    def _value(self, sample: Array) -> float:
        key = sample.tobytes()
        if key not in self._known:
            block = self.replay.block._replace(values=self.replay.block.values.copy())
            for dial, value in zip(self.dials, sample.tolist()):
                if value != dial.observed:
                    block = dial.turn(block, value)
            self._known[key] = self.replay.value(block)
        return self._known[key]

    def neighbourhood(self, healthy: float) -> Array:
        """(samples, suspects): each is put right in this share of them. Of the rest, a quarter are just as observed,
        since a freeze is one only then, and the others lie in between."""
        shares = np.interp(np.linspace(0, 1, 1000), [healthy, (3 + healthy) / 4], [0, 1])
        return np.column_stack([dial.between(shares) for dial in self.dials])
