"""What a model would miss: the smallest simulated fault that it catches in each tag of a healthy file, and how late."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from offnominal.arrays import Array, spans
from offnominal.data.block import Block
from offnominal.detectors.protocol import State, fork
from offnominal.errors import InputError
from offnominal.evaluate.faults import FAULTS, SIZED, Fault, inject, noise_deviation
from offnominal.files import write_atomically
from offnominal.fusion.ensemble import Ensemble
from offnominal.model import Model
from offnominal.pipeline.sources import Source
from offnominal.progress import track
from offnominal.result import Result
from offnominal.words import SECOND, count, duration, listing
lazy from offnominal.evaluate.pages import sensitivity_page

FAULT_ROWS = 200
TRIALS, MISSES = 5, 1  # a fault is caught if it is missed in at most one of five places
_FEWEST_ROWS = 10
_SIZES = 2 ** (np.arange(-24, 25) / 2)  # in noise deviations, up to 4,096 and down to its inverse
_STRIDE = 6  # sizes
_FIRST_ROWS = 16  # a large fault alarms within these, and the rest need not be replayed


@dataclass(frozen=True)
class Catch:
    tag: str
    unit: str
    fault: Fault
    caught: bool
    size: float | None = None  # the smallest that is caught, in the tag's units
    noise_deviations: float | None = None  # the same, in deviations of the tag's noise
    delay_seconds: float | None = None  # the median, at that size
    at_most: bool = False  # no smaller size was tried
    misses_large: bool = False  # the largest size is missed, though this one is caught


@dataclass(frozen=True, repr=False)
class Sensitivity:
    catches: list[Catch]
    fault_length: int  # microseconds
    notices: list[str]

    @property
    def verdict(self) -> str:
        tags = {catch.tag for catch in self.catches}
        missed = {fault: sum(c.fault == fault and not c.caught for c in self.catches) for fault in FAULTS}
        gaps = [f"{'' if fault == 'noise' else 'a '}{fault} in {count(n, 'tag')}" for fault, n in missed.items() if n]
        start = f"Within {duration(self.fault_length)}, the model"
        if gaps:
            return f"{start} would miss {listing(gaps, 9)}, out of {len(tags):,}."
        return f"{start} catches each kind of fault, if it is large enough, in {count(len(tags), 'tag')}."

    def as_json(self) -> dict[str, Any]:
        faults = [asdict(catch) for catch in self.catches]
        return {"verdict": self.verdict, "fault_seconds": self.fault_length / SECOND, "faults": faults} | {
            "notices": self.notices
        }

    def report(self, path: str | Path) -> Path:
        """Write the page, one HTML file that opens offline."""
        write_atomically(path, sensitivity_page(self).encode())
        return Path(path)

    def __repr__(self) -> str:
        return f"<Sensitivity: {self.verdict}>"


@dataclass(frozen=True)
class _Place:
    """A quiet piece of the file: the fault goes into its second half, and a replay repeats its first."""

    block: Block
    state: list[State]  # in the middle

    def delay(self, ensemble: Ensemble, column: int, readings: Array) -> float:
        """Rows until the alarm, with this tag's readings changed; infinite if there is none."""
        state, rows = [fork(own) for own in self.state], len(readings) // 2
        for first, stop in zip(cuts := [rows, rows + min(_FIRST_ROWS, rows // 2), 2 * rows], cuts[1:]):
            piece = self.block.cut(first, stop)
            values = piece.values.copy()
            values[:, column] = readings[first:stop]
            if (above := ensemble.step(state, piece._replace(values=values)).score > 1).any():
                return first - rows + int(above.argmax())
        return np.inf


def smallest_faults(
    model: Model, data: Source, *, logs: Source = None, tags: Sequence[str] = (), rows: int = FAULT_ROWS,
    **reading: str | None,
) -> Sensitivity:  # fmt: skip
    """Put faults of `rows` rows into healthy paths or a frame, one tag at a time. `tags` are names or patterns."""
    if rows < _FEWEST_ROWS:
        raise InputError(f"A simulated fault must last at least {_FEWEST_ROWS} rows.")
    result = model.detect(model.monitor().read(data, logs, **reading))
    schema, notices = result.schema, list(result.notices)
    columns = schema.select(tags) if tags else [column for column, tag in enumerate(schema.tags) if not tag.context]
    places = _places(result, rows)
    if result.alarms:
        notices.append(f"The file raises {count(len(result.alarms), 'alarm')} by itself. Faults were put elsewhere.")
    catches = [catch for column in track(columns, "Injecting faults") for catch in _try_tag(result, places, column)]
    if not catches:
        raise InputError(f"{result.name} has no readings of a tag to put a fault into.")
    if blind := list(dict.fromkeys(catch.tag for catch in catches if catch.misses_large)):
        notices.append(f"In {listing(blind)}, a very large fault raises no alarm, though a smaller one does.")
    return Sensitivity(catches, len(places[0].block.time) // 2 * schema.step, notices)


def _places(result: Result, rows: int) -> list[_Place]:
    """Pieces with no alarm, spread over the file; shorter than asked for if the file is."""
    frame, ensemble = result.scores, result.knowledge.ensemble
    quiet = ~(frame["alarm"] | frame["stopped"]).to_numpy() & (frame["score"].to_numpy() <= 1)
    quiet[1:] &= np.diff(frame["time"].to_physical().to_numpy()) == result.schema.step
    rows = min(rows, max((stop - first for first, stop in spans(quiet)), default=0) // 3)
    if rows < _FEWEST_ROWS:
        raise InputError(f"{result.name} has no {3 * _FEWEST_ROWS} healthy rows in a row. Give a longer, healthy file.")
    starts = np.concatenate([np.arange(first, stop - 2 * rows + 1) for first, stop in spans(quiet)])
    chosen = starts[np.linspace(0, len(starts) - 1, TRIALS).astype(int)].tolist()
    places = []
    for state, block in result.replays([(frame["time"][row], frame["time"][row + 2 * rows - 1]) for row in chosen]):
        ensemble.step(state, block.cut(0, rows))
        places.append(_Place(block, state))
    return places


def _try_tag(result: Result, places: list[_Place], column: int) -> list[Catch]:
    tag, sample = result.schema.tags[column], result.knowledge.sample
    if any(np.isnan(place.block.values[: len(place.block.time) // 2, column]).all() for place in places):
        return []
    seen = np.unique(sample.values[:, column][~np.isnan(sample.values[:, column])])
    noise = float(np.mean([noise_deviation(window.values[:, column]) for window in sample.windows()]))
    noise = noise or max(float(np.abs(seen).max(initial=0)), 1) / 1000

    @cache
    def delay(fault: Fault, size: float = 0.0) -> float | None:
        """The median delay in seconds, or None if the fault is missed too often. Up and down take turns."""
        found: list[float] = []
        for trial, place in enumerate(places):
            readings, rows = place.block.values[:, column], len(place.block.time) // 2
            faulty = inject(np.r_[readings, seen], fault, rows, 2 * rows, size * (-1) ** trial, trial)[: 2 * rows]
            found.append(place.delay(result.knowledge.ensemble, column, faulty))
            if found.count(np.inf) > MISSES:
                return None
        return float(np.median(found)) * result.schema.step / SECOND

    def smallest(fault: Fault) -> Catch:
        if fault not in SIZED:
            return Catch(tag.name, tag.unit, fault, delay(fault) is not None, delay_seconds=delay(fault))

        def caught(size: float) -> bool:
            return delay(fault, size * noise) is not None

        # Upwards in strides, since a huge fault can put a detector beyond what it can judge.
        rung = next((rung for rung in range(len(_SIZES) // 2, len(_SIZES), _STRIDE) if caught(_SIZES[rung])), None)
        if rung is None:
            return Catch(tag.name, tag.unit, fault, False)
        while rung and caught(_SIZES[rung - _STRIDE]):
            rung -= _STRIDE
        rung = bisect_left(_SIZES, True, max(rung - _STRIDE + 1, 0), rung, key=caught)
        size = float(_SIZES[rung])
        late = delay(fault, size * noise)
        return Catch(tag.name, tag.unit, fault, True, size * noise, size, late, not rung, not caught(_SIZES[-1]))

    switch = bool(tag.states) or len(seen) == 2 or set(seen) <= {0, 1}
    faults: Sequence[Fault] = ["flip"] if switch else SIZED if len(seen) == 1 else FAULTS[:-1]
    return [smallest(fault) for fault in faults]
