"""States, modes and commands: which may follow which, and how long each lasts."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import Field

from offnominal.arrays import Array, kernel
from offnominal.data.block import Block
from offnominal.data.schema import Schema
from offnominal.detectors.protocol import Detector, Evidence, Fitted, Note, Settings, State, Symptom, block_rows
from offnominal.detectors.strongest import CEILING, EDGE, NEVER_SEEN, WORTH_A_NOTE, keep_strongest
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.words import duration, listing, number

FEW_VALUES = 12  # a numeric tag with no more than these is taken for a state, and a tag with more is never complete
MOST_VALUES = 1000
_LEAST_STAYS = 8  # a state's dwell is judged once training holds this many whole stays
_LEAST_SHARE = 0.1  # of training: a tag that was there for less may well have more states to show
_ECHO = 5  # rows for which a bad change stays in evidence
_FIRST_OUT = 4.0  # the weight of a new state that comes before others, which often only follow from it
_UNSEEN = int(Symptom.UNSEEN)
# The columns of `states`. Dwell times are logarithms of rows + 1.
_VALUE, _NEXT, _NEW_CHANGE, _SHORTEST, _USUAL, _LONGEST = range(6)
# The rows of the memory. The cause is what `_ECHOED` is about; `_NOVEL` weighs a standing new state.
_NOW, _DWELL, _BEFORE, _ECHOED, _CAUSE, _NOVEL = range(6)
_FINE, _CHANGE, _SHORT, _LONG = range(4)


class MarkovSettings(Settings):
    tags: tuple[str, ...] = Field(
        default=(), description=f"Names or globs. By default every text tag, and any with up to {FEW_VALUES} values."
    )


class Markov(Detector):
    settings_type = MarkovSettings

    columns: Array
    firsts: Array  # where each tag's rows begin in `states`
    states: Array  # (states, 6), each tag's in order of value
    labels: tuple[str, ...]  # of the states
    changes: Array  # sorted, as from × states + to
    surprises: Array  # the evidence of each change
    usual: Array  # each tag's commonest value
    novelty: Array  # each tag's evidence for a state never seen
    widths: Array  # divide each tag's other evidence
    step_length: int

    @classmethod
    def fit(cls, settings: MarkovSettings, training: Training) -> Fitted:
        columns = _state_columns(settings, training)
        parts = np.full((len(training.rows.time), len(columns)), np.nan, np.float32)
        for fold in training.folds:
            others = cls._learn(training.without(fold), columns)
            for first, stop in training.only(fold).spans:
                parts[first:stop] = others._parts(training.rows.cut(first, stop))
        # A tag that surprises in normal time is given more room. Each fold is judged with the room that the others ask.
        novel = np.array([(parts[first:stop] >= NEVER_SEEN).any(axis=0) for first, stop in training.folds])
        graded = np.where(parts < NEVER_SEEN, parts, 0)
        peaks = np.array([graded[first:stop].max(axis=0, initial=EDGE) / EDGE for first, stop in training.folds])
        whole = cls._learn(training, columns)
        open_ended = novel.sum(axis=0) + 2 * np.diff(whole.firsts) / FEW_VALUES > 2
        open_ended |= np.isfinite(training.rows.values[:, columns]).mean(axis=0) < _LEAST_SHARE
        novelty = np.where(open_ended, EDGE, NEVER_SEEN)
        for place, (first, stop) in enumerate(training.folds):
            widths = np.delete(peaks, place, axis=0).max(axis=0, initial=1)
            parts[first:stop] = np.where(parts[first:stop] >= NEVER_SEEN, novelty, parts[first:stop] / widths)
        names = [name for name, is_open in zip(whole.subjects, open_ended) if is_open]
        remarks = [f"New states are to be expected for {listing(names)}, and raise no alarm there."] if names else []
        detector = whole.but(novelty=novelty, widths=peaks.max(axis=0).astype(float))
        return Fitted(detector, np.fmax.reduce(parts, axis=1).astype(float), remarks, ceiling=CEILING)

    @classmethod
    def _learn(cls, training: Training, columns: list[int]) -> Self:
        values = np.concatenate(
            [np.full((1, len(columns)), np.nan)]
            + [part for rows in training.stretches() for part in (rows.values[:, columns], [[np.nan] * len(columns)])]
        )
        states, changes, surprises, usual = zip(*map(_chain, values.T))
        firsts = np.cumsum([0, *map(len, states)])
        return cls(
            subjects=tuple(training.schema.names[column] for column in columns),
            columns=np.array(columns),
            firsts=firsts,
            states=np.concatenate(states),
            labels=tuple(
                _label(training.schema, column, value) for column, own in zip(columns, states) for value in own[:, 0]
            ),
            changes=np.concatenate([(own + first) @ [firsts[-1], 1] for own, first in zip(changes, firsts)]),
            surprises=np.concatenate(surprises),
            usual=np.array(usual),
            novelty=np.full(len(columns), NEVER_SEEN),
            widths=np.ones(len(columns)),
            step_length=training.schema.step,
        )

    def start(self) -> State:
        return {"memory": np.full((6, len(self.subjects)), -1.0)}

    def step(self, state: State, block: Block, evidence: Evidence) -> None:
        for row, (tag, cause, before, now) in self._walk(state, block, evidence):
            evidence.notes.append(Note(row, self._words(tag, cause, before, now), self.subjects[tag]))
        keep_strongest(evidence.parts, evidence.raw)

    def _parts(self, block: Block) -> Array:
        """Each tag's own evidence, before it is shared out."""
        state, parts = self.start(), []
        for first in range(0, len(block.time), size := block_rows(len(self.subjects))):
            rows = block.cut(first, first + size)
            evidence = Evidence.blank(len(rows.time), len(self.subjects))
            self._walk(state, rows, evidence)
            parts.append(evidence.parts)
        return np.concatenate(parts)

    def _walk(self, state: State, block: Block, evidence: Evidence) -> Iterator[tuple[int, list[int]]]:
        tables = self.columns, self.firsts, self.states, self.changes, self.surprises, self.usual
        worst = _walk(block.values, tables, self.novelty, self.widths, state["memory"], *evidence[1:4])
        return ((row, worst[row].tolist()) for row in worst[:, 1].nonzero()[0].tolist())

    def _words(self, tag: int, cause: int, before: int, now: int) -> str:
        name = self.subjects[tag]
        if cause == _CHANGE:
            return f"{name} went from {self.labels[before]} to {self.labels[now]}, which is unlike training"
        state = now if cause == _LONG else before
        usual = duration(np.expm1(self.states[state, _USUAL]) * self.step_length)
        wrong = f"stayed in {self.labels[state]} too long" if cause == _LONG else f"left {self.labels[state]} too soon"
        return f"{name} {wrong}: it usually lasts {usual}"


def _state_columns(settings: MarkovSettings, training: Training) -> list[int]:
    schema, columns = training.schema, []
    for column in schema.select(settings.tags) if settings.tags else range(len(schema.tags)):
        tag, readings = schema.tags[column], training.rows.values[:, column]
        values = len(np.unique(readings[~np.isnan(readings)]))
        if settings.tags and not tag.states and values > MOST_VALUES:
            raise InputError(f"{tag.name} has {values:,} values, so it is no state. Watch it with arma or mlp.")
        if values and not tag.context and (settings.tags or tag.states or (values <= FEW_VALUES and not tag.counter)):
            columns.append(column)
    if not columns:
        raise InputError(f"No tag is text or has at most {FEW_VALUES} values. Name the states in `tags`.")
    return columns


def _label(schema: Schema, column: int, value: float) -> str:
    states = schema.tags[column].states
    return states[int(value)] if value < len(states) and states else number(value, 1)


def _chain(readings: Array) -> tuple[Array, Array, Array, float]:
    """One tag's states, changes (from, to), their evidence, and commonest value. NaN is around each stretch."""
    marked = np.nan_to_num(readings, nan=np.inf)
    starts = np.flatnonzero(np.append(True, marked[1:] != marked[:-1]))
    values, stays = np.unique(marked[starts], return_inverse=True)
    lengths, missing = np.diff(starts, append=len(readings)), len(values) - 1
    whole = (np.roll(stays, 1) != missing) & (np.roll(stays, -1) != missing)
    pairs = np.column_stack([stays[:-1], stays[1:]])
    changes, counts = np.unique(pairs[(pairs != missing).all(axis=1)], axis=0, return_counts=True)
    exits = np.bincount(changes[:, 0], counts, missing)
    once = np.bincount(changes[:, 0], counts == 1, missing)
    states = np.full((missing, 6), np.nan)
    states[:, _VALUE] = states[:, _NEXT] = values[:-1]
    likeliest = changes[np.argsort(counts, kind="stable")]
    states[likeliest[:, 0], _NEXT] = values[likeliest[:, 1]]
    # Good and Turing: a new change is about as likely as all those seen once. Never having happened weighs fourfold.
    states[:, _NEW_CHANGE] = 8 * np.log((exits + 1) / (once + 0.5))
    for state in np.flatnonzero(np.bincount(stays, whole)[:-1] >= _LEAST_STAYS):
        dwells, complete = np.log1p(lengths[stays == state]), np.log1p(lengths[(stays == state) & whole])
        usual, room = np.median(complete), 1 + _LEAST_STAYS / len(complete)
        slack = 0.1 + np.log1p(np.exp(-usual))  # a tenth, and one row
        low, high = (usual - complete.min()) * room + slack, (dwells.max() - usual) * room + slack
        states[state, _SHORTEST:] = usual - low, usual, usual + high
    usual = values[np.argmax(np.bincount(stays, lengths)[:-1])] if missing else np.nan
    return states, changes, 2 * np.log(exits[changes[:, 0]] / counts), usual


@kernel
def _find(table: Array, first: int, stop: int, wanted: float) -> int:
    """The place of a value in a sorted part of the table, or -1."""
    while first < stop:
        middle = (first + stop) // 2
        if table[middle] == wanted:
            return middle
        first, stop = (middle + 1, stop) if table[middle] < wanted else (first, middle)
    return -1


@kernel
def _dwell_evidence(state: Array, rows: float, edge: int) -> float:
    beyond = (np.log1p(rows) - state[_USUAL]) / (state[edge] - state[_USUAL])
    return EDGE * beyond**2 if beyond > 0 else 0.0


@kernel
def _walk(
    values: Array,
    tables: tuple,
    novelty: Array,
    widths: Array,
    memory: Array,
    parts: Array,
    bands: Array,
    symptoms: Array,
) -> Array:
    """Fill the evidence. Returns for each row the worst tag, its cause (_FINE if it needs no note) and two states."""
    columns, firsts, states, changes, surprises, usual = tables
    worst = np.zeros((len(values), 4), np.int64)
    for row in range(len(values)):
        most, weight = WORTH_A_NOTE, _FIRST_OUT
        for tag in range(len(columns)):
            weight = 1.0 if memory[_NOVEL, tag] > 0 else weight
        for tag, column in enumerate(columns):
            reading, now = values[row, column], int(memory[_NOW, tag])
            if now < 0 or reading != states[now, _VALUE]:
                before, now = now, _find(states[:, _VALUE], firsts[tag], firsts[tag + 1], reading)
                unlikely = hasty = 0.0
                if before >= 0 and now >= 0:
                    change = _find(changes, 0, len(changes), before * len(states) + now)
                    unlikely = surprises[change] if change >= 0 else states[before, _NEW_CHANGE]
                    if memory[_BEFORE, tag] >= 0:  # its start was seen
                        hasty = _dwell_evidence(states[before], memory[_DWELL, tag], _SHORTEST)
                memory[_NOW, tag], memory[_DWELL, tag], memory[_BEFORE, tag] = now, 0, before
                memory[_ECHOED, tag], memory[_CAUSE, tag] = (
                    max(unlikely, hasty),
                    _SHORT if hasty > unlikely else _CHANGE,
                )
            memory[_DWELL, tag] += 1
            part, expected, cause = novelty[tag], usual[tag], _FINE
            before = int(memory[_BEFORE, tag])
            if now >= 0:
                part, cause = _dwell_evidence(states[now], memory[_DWELL, tag], _LONGEST), _LONG
                expected = states[now, _NEXT] if part > EDGE else reading
                if memory[_DWELL, tag] <= _ECHO and memory[_ECHOED, tag] > part:
                    part, cause = memory[_ECHOED, tag], int(memory[_CAUSE, tag])
                    expected = states[before, _NEXT if cause == _CHANGE else _VALUE] if part > EDGE else reading
                part, memory[_NOVEL, tag] = min(part / widths[tag], CEILING), -1
            elif np.isnan(reading) or firsts[tag] == firsts[tag + 1]:
                part = np.nan
            elif part >= NEVER_SEEN:
                memory[_NOVEL, tag] = memory[_NOVEL, tag] if memory[_NOVEL, tag] > 0 else weight
                part *= memory[_NOVEL, tag]
            parts[row, tag], symptoms[row, tag] = part, _UNSEEN if now < 0 and part > 0 else 0
            bands[row, tag, 0] = reading
            bands[row, tag, 1] = bands[row, tag, 2] = bands[row, tag, 3] = expected
            if part > most:
                most = part
                worst[row, 0], worst[row, 1], worst[row, 2], worst[row, 3] = tag, cause, before, now
    return worst
