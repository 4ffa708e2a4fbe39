"""What the suspects would have read had the plant been healthy: the baseline of every explanation.

A piece of training pasted over a tag would break its relations with the others, and be blamed for that. So each tag
gets several stand-ins that fit this window, and the model itself says which of them looks most normal.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.protocol import EXPECTED
from offnominal.explain.replay import CALM, Replay
from offnominal.pipeline.knowledge import Knowledge

_MOST_LEVELS = 8  # a tag with no more distinct values than this only ever takes those
_FEWEST_HEALED = 3
_TOLERANCE = 1.2  # a stand-in may raise the unrest by this factor


class Normal:
    """The model's sample of training, for some of its tags."""

    def __init__(self, knowledge: Knowledge, columns: Sequence[int]) -> None:
        self.schema, self.columns, self._edges = knowledge.layout, list(columns), knowledge.sample.edges
        values = np.ma.masked_invalid(knowledge.sample.values[:, self.columns])
        self._centre, self.deviation = values.mean(axis=0).filled(0), values.std(axis=0).filled(0)
        self._scale = np.where(np.ma.ptp(values, axis=0).filled(0) > 0, self.deviation, np.inf)
        self._z = self._standard(knowledge.sample.values)
        # With rows to spare, the ridge is slight enough to keep exact identities, such as a total and its terms.
        ridge = max((len(self.columns) / len(self._z)) ** 3, 1e-8)
        self._precision = np.linalg.inv(self._z.T @ self._z / len(self._z) + ridge * np.eye(len(self.columns)))
        self.levels: dict[int, Array] = {}
        for column, readings in zip(self.columns, values.T):
            seen = np.unique(readings.compressed())
            if len(seen) and (len(seen) <= _MOST_LEVELS or self.schema.tags[column].states):
                self.levels[column] = seen

    def _standard(self, values: Array) -> Array:
        return np.nan_to_num((values[:, self.columns] - self._centre) / self._scale)

    def donor(self, values: Array) -> Array:
        """The standardised piece of training most like a window, run back and forth if it is too short."""
        rows = min(len(values), int(np.diff(self._edges).max()))
        starts = np.concatenate([np.arange(a, b - rows + 1, 4) for a, b in zip(self._edges, self._edges[1:])])
        probes = np.linspace(0, rows - 1, 5).astype(int)
        distances = np.abs(self._z[starts[:, None] + probes] - self._standard(values[probes]))
        first = starts[np.minimum(distances, 3).sum(axis=(1, 2)).argmin()]  # capped, so the fault does not choose
        return np.pad(self._z[first : first + rows], [(0, len(values) - rows), (0, 0)], "symmetric")

    def stand_ins(self, values: Array, donor: Array, columns: Sequence[int]) -> Iterator[Array]:
        """(rows, columns) readings: what the other tags imply, and the donor's own; as they are, and joined on."""
        places = [self.columns.index(column) for column in columns]
        z, precision = self._standard(values), self._precision[:, places]
        implied = z[:, places] + (donor - z) @ precision @ np.linalg.inv(precision[places])
        for course in (implied, donor[:, places]):
            readings = self._centre[places] + course * self.deviation[places]
            yield readings
            yield readings + np.nan_to_num(values[0, columns] - readings[0])

    def implicated(self, values: Array, columns: Sequence[int]) -> list[int]:
        """These tags, first those that the linear relations most need changed. The least needed goes in turn."""
        places, order = [self.columns.index(column) for column in columns], []
        pulls = self._standard(values) @ self._precision
        while places:
            covariance = np.linalg.inv(self._precision[np.ix_(places, places)])
            needs = ((pulls[:, places] @ covariance) ** 2).sum(axis=0) / np.diag(covariance)
            order.append(self.columns[places.pop(int(needs.argmin()))])
        return order[::-1]

    def noise(self, donor: Array, column: int) -> Array:
        place = self.columns.index(column)
        return np.diff(donor[:, place], prepend=donor[0, place]) * self.deviation[place] / np.sqrt(2)

    def put(self, values: Array, columns: Sequence[int], readings: Array) -> Array:
        """A copy with these columns replaced. Switches and states keep to their levels, and missing stays missing."""
        values = values.copy()
        for column, new in zip(columns, readings.T):
            if column in self.levels:
                new = self.levels[column][np.abs(new[:, None] - self.levels[column]).argmin(axis=1)]
            np.copyto(values[:, column], new, where=~np.isnan(values[:, column] + new))
        return values


class Healer:
    def __init__(self, replay: Replay, normal: Normal, quick: bool = False) -> None:
        """A quick one stops at a calm window, and does not look for the calmest."""
        self._quick = quick
        self._replay, self._normal, self._observed = replay, normal, replay.block.values
        self._donor = normal.donor(self._observed)

    def effects(self, columns: Sequence[int]) -> Iterator[float]:
        """How much one stand-in for each tag moves the target: a quick way to find the tags that bear on it."""
        block = self._replay.block
        value = self._replay.value(block)
        for column in columns:
            readings = next(self._normal.stand_ins(self._observed, self._donor, [column]))
            changed = block._replace(values=self._normal.put(self._observed, [column], readings))
            yield abs(self._replay.value(changed) - value)

    def by_relief(self, columns: Sequence[int]) -> list[int]:
        """The tags in order of how much each, put right alone, calms the window."""
        return sorted(columns, key=lambda column: self._best(self._observed, column)[0])

    def heal(self, columns: Sequence[int]) -> Array:
        """The window's values with these tags put right in turn, so that later ones do not inherit a fault."""
        unrest, values = self._in_turn(self._observed, columns)
        if unrest > CALM and len(columns) > 1:
            together, joint = self._in_turn(self._together(columns), columns)
            if together * _TOLERANCE < unrest:
                return joint
        return values

    def _together(self, columns: Sequence[int]) -> Array:
        """Tags that went wrong together can only be put right together. The fewest that do about as well as any."""
        order = self._normal.implicated(self._observed[self._replay.onset :], columns)
        options = [
            self._normal.put(self._observed, order[:size], readings)
            for size in range(2, len(order) + 1)
            for readings in self._normal.stand_ins(self._observed, self._donor, order[:size])
        ]
        unrest = np.array([self._unrest(values) for values in options])
        return options[np.argmax(unrest <= max(unrest.min() * _TOLERANCE, CALM))]

    def _in_turn(self, values: Array, columns: Sequence[int]) -> tuple[float, Array]:
        unrest = self._unrest(values)
        enough = self._quick and self._replay.target.subject is None  # a residual has parts however calm it is
        for index, column in enumerate(columns):
            if enough and index >= _FEWEST_HEALED and unrest <= CALM:
                break
            after, changed = self._best(values, column)
            if after <= unrest * _TOLERANCE:
                unrest, values = after, changed
        return unrest, values

    def _best(self, values: Array, column: int) -> tuple[float, Array]:
        tried = []
        for readings in self._options(values, column):
            changed = self._normal.put(values, [column], readings)
            tried.append((self._unrest(changed), changed))
            if tried[-1][0] <= CALM and (self._quick or column in self._normal.levels):
                break
        return min(tried, key=lambda pair: pair[0])

    def _options(self, values: Array, column: int) -> Iterator[Array]:
        """A switch or state first tries the smallest changes: to stay as it was before the event, or at one level."""
        if column in self._normal.levels:
            onset = self._replay.onset
            for level in dict.fromkeys([values[max(onset - 1, 0), column], *self._normal.levels[column]]):
                yield np.r_[values[:onset, column], np.full(len(values) - onset, level)][:, None]
        yield from self._normal.stand_ins(values, self._donor, [column])
        yield from self._expected(values, column)

    def _expected(self, values: Array, column: int) -> list[Array]:
        """What each detector expects of a tag that it is not shown, with the tag's usual noise."""
        name, members = self._normal.schema.names[column], self._replay.target.ensemble.members
        hidden = values.copy()
        hidden[:, column] = np.nan
        judged = self._replay.judge(self._replay.block._replace(values=hidden))
        expected = [
            evidence.bands[:, member.detector.subjects.index(name), EXPECTED]
            for member, evidence in zip(members, judged.evidence)
            if name in member.detector.subjects
        ]
        noise = self._normal.noise(self._donor, column)
        return [(course + noise)[:, None] for course in expected if not np.isnan(course).all()]

    def _unrest(self, values: Array) -> float:
        return self._replay.unrest(self._replay.block._replace(values=values))
