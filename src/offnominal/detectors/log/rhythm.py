"""How often each kind of message comes: bursts, lulls and silences."""

from typing import Self

import numpy as np

from offnominal.arrays import Array, kernel
from offnominal.detectors.protocol import Evidence
from offnominal.detectors.strongest import CEILING, EDGE
from offnominal.records import Record

WINDOW = 30  # rows: a count forgets a line over about this many
BURST, LULL, SILENCE = range(1, 4)
_LEAST_LINES = 20  # to show that a message is regular
_USUAL, _LOW, _HIGH, _PAUSE = range(4)  # the rows of `limits`
_COUNT, _SINCE, _AGE = range(3)  # the rows of the memory


class Rhythm(Record):
    limits: Array  # (4, subjects): counts in the window, and the longest pause in rows. New lines, then all, come last

    @classmethod
    def learn(cls, stretches: list[tuple[int, Array, Array]], subjects: int) -> Self:
        """From each stretch's length, and its lines' rows and subjects."""
        extremes = np.tile([[np.inf], [0.0], [0.0]], subjects)
        lines, moments = np.zeros(subjects), np.zeros(subjects)
        for length, rows, owners in stretches:
            _extremes(length, rows, owners, extremes)
            lines += np.bincount(np.append(owners, np.full(len(owners), subjects - 1)), minlength=subjects)
            cells = np.sort(rows * subjects + owners)
            moments += np.bincount(cells[np.diff(cells, prepend=-1) > 0] % subjects, minlength=subjects)
            moments[-1] += np.count_nonzero(np.diff(rows, prepend=-1))
        total = max(sum(length for length, _, _ in stretches), 1)
        least, most, pause = extremes
        usual = lines / total * WINDOW
        # Lines that come at random leave a longest pause of about log(n) mean ones. A longer one means bursts.
        regular = (moments >= _LEAST_LINES) & (pause <= 2 * np.log1p(moments) * total / np.maximum(moments, 1))
        low = np.where(regular & np.isfinite(least), least - 1, 0).clip(0, usual * 0.9)
        high = np.maximum(most, usual) + 1 + np.sqrt(most) / 2
        high[-2] = high[-1]  # training has no new lines, so they are a burst only if any lines would be
        return cls(limits=np.array([usual, low, high, np.where(regular, 1.2 * pause + 1, np.inf)]))

    def start(self) -> Array:
        return np.zeros((3, self.limits.shape[1]))

    def judge(self, memory: Array, rows: Array, owners: Array, evidence: Evidence) -> Array:
        """Fill the parts and bands. Returns each row's worst subject and what is wrong with it."""
        return _judge(rows, owners, self.limits, memory, evidence.parts, evidence.bands)


@kernel
def _count(row: int, line: int, rows: Array, owners: Array, memory: Array) -> int:
    """Take in a row's lines, and return the next line."""
    for subject in range(memory.shape[1]):
        count = memory[_COUNT, subject]
        memory[_COUNT, subject] = count * (1 - 1 / WINDOW) if count > 1e-9 else 0.0
        memory[_SINCE, subject] += 1
    memory[_AGE, 0] += 1
    while line < len(rows) and rows[line] == row:
        for subject in (owners[line], memory.shape[1] - 1):
            memory[_COUNT, subject] += 1
            memory[_SINCE, subject] = 0
        line += 1
    return line


@kernel
def _extremes(length: int, rows: Array, owners: Array, extremes: Array) -> None:
    memory, line = np.zeros((3, extremes.shape[1])), 0
    for row in range(length):
        line = _count(row, line, rows, owners, memory)
        for subject in range(memory.shape[1]):
            if row >= 4 * WINDOW:
                extremes[0, subject] = min(extremes[0, subject], memory[_COUNT, subject])
            extremes[1, subject] = max(extremes[1, subject], memory[_COUNT, subject])
            extremes[2, subject] = max(extremes[2, subject], memory[_SINCE, subject])


@kernel
def _judge(rows: Array, owners: Array, limits: Array, memory: Array, parts: Array, bands: Array) -> Array:
    worst, line = np.zeros((len(parts), 2), np.int64), 0
    for row in range(len(parts)):
        line, most = _count(row, line, rows, owners, memory), 0.0
        for subject in range(parts.shape[1]):
            count, usual = memory[_COUNT, subject], limits[_USUAL, subject]
            low, high = limits[_LOW, subject], limits[_HIGH, subject]
            beyond, cause = memory[_SINCE, subject] / limits[_PAUSE, subject], SILENCE
            if count > usual and (count - usual) / (high - usual) > beyond:
                beyond, cause = (count - usual) / (high - usual), BURST
            elif low > 0 and memory[_AGE, 0] > 4 * WINDOW and (usual - count) / (usual - low) > beyond:
                beyond, cause = (usual - count) / (usual - low), LULL
            # All lines together count for a little less, so that a message which is to blame is named first.
            part = parts[row, subject] = min(EDGE * beyond**2, CEILING) * (0.8 if subject == parts.shape[1] - 1 else 1)
            bands[row, subject, 0], bands[row, subject, 1] = count, usual
            bands[row, subject, 2], bands[row, subject, 3] = low, high
            if part > most:
                most, worst[row, 0], worst[row, 1] = part, subject, cause
    return worst
