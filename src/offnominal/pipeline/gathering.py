"""Training rows out of a table, and the sample of them that a model keeps. Both are bounded."""

import numpy as np
import polars as pl

from offnominal.arrays import Array, spans
from offnominal.data.block import Block, join
from offnominal.data.feed import Feed
from offnominal.data.schema import Schema
from offnominal.data.table import Table
from offnominal.detectors.protocol import block_rows
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.pipeline.gate import Gate, Mode
from offnominal.pipeline.knowledge import Sample
from offnominal.progress import track
from offnominal.words import count, duration

LEAST_ROWS = 10
MOST_CELLS, MOST_ROWS = 40_000_000, 3_000_000  # longer training is sampled
_WINDOWS = 40  # in this many unbroken windows, spread evenly
_SAMPLE_WINDOWS, _SAMPLE_WINDOW_ROWS, _SAMPLE_CELLS, _SAMPLE_SCORES = 16, 256, 250_000, 200_000


def gather(table: Table, schema: Schema, gate: Gate, expected_rows: int) -> tuple[Training, list[str]]:
    """The rows that the gate lets through, and what the user should know about them."""
    tags = len(schema.tags)
    most = min(MOST_CELLS // max(tags, 1), MOST_ROWS)
    room = min(most, 2 * expected_rows + 1000)
    window = most // (_WINDOWS + 1) if expected_rows > most else room
    period = expected_rows // _WINDOWS if expected_rows > most else room
    rows = Block(np.empty(room, np.int64), np.empty((room, tags)), np.empty((room, tags), np.uint8))
    lines, starts, filled, passed, stopped = [], [], 0, 0, 0

    size = block_rows(tags)
    for closed in track(Feed(schema, size).table(table, final=True), "Aligning", expected_rows // size + 1):
        for block, begins, mode in gate.cut(closed.block, closed.begins) if closed else ():
            stopped += len(block.time) * (mode == Mode.STOPPED)
            if mode != Mode.JUDGED:
                continue
            places = (passed + np.arange(len(block.time))) % period
            passed += len(block.time)
            for first, stop in spans(places < window):
                piece = block.cut(first, min(stop, first + room - filled))
                if len(piece.time) and ((begins and first == 0) or places[first] == 0):
                    starts.append(filled)
                for into, array in zip(rows[:3], piece[:3]):
                    into[filled : filled + len(array)] = array
                if piece.lines is not None:
                    lines.append(piece.lines.with_columns(pl.col("row") + filled))
                filled += len(piece.time)

    if filled < LEAST_ROWS:
        cause = " while the plant is running" if stopped else ""
        raise InputError(
            f"{table.name}: {count(filled, 'row')}{cause} is too few to learn from. "
            f"Give at least {LEAST_ROWS}, and better some thousands."
        )
    notices = [f"{duration(stopped * schema.step)} of stopped or settling time was left out."] if stopped else []
    if filled < passed:
        notices.append(f"Of {count(passed, 'row')}, {filled:,} were learned from, in windows spread over the whole.")
    rows = rows.cut(0, filled)._replace(lines=pl.concat(lines, rechunk=True) if lines else None)
    return Training.of(schema, rows, tuple(zip(starts, [*starts[1:], filled]))), notices


def run_lengths(table: Table, time: Array) -> tuple[tuple[str, int], ...]:
    """The name and last microsecond of each run that has rows. Together they tell a run again."""
    edges = np.searchsorted(time, [run.origin for run in table.runs]).tolist()
    return tuple(
        (run.name, int(time[stop - 1]) - run.origin)
        for run, first, stop in zip(table.runs, edges, [*edges[1:], len(time)])
        if first < stop
    )


def sample_of(training: Training, scores: Array, abnormal: Array) -> Sample:
    tags = max(len(training.schema.tags), 1)
    length = max(min(_SAMPLE_WINDOW_ROWS, _SAMPLE_CELLS // (4 * tags)), 16)
    pieces = [(row, min(row + length, stop)) for first, stop in training.spans for row in range(first, stop, length)]
    longest = max(stop - first for first, stop in pieces)
    pieces = [(first, stop) for first, stop in pieces if 2 * (stop - first) >= longest]
    pieces = [(first, stop) for first, stop in pieces if not abnormal[first:stop].any()] or pieces
    wanted = min(_SAMPLE_WINDOWS, max(_SAMPLE_CELLS // (length * tags), 1))
    windows = [training.rows._replace(lines=None).cut(*pieces[index]) for index in _spread(len(pieces), wanted)]
    rows = join(windows)

    together = np.flatnonzero(~np.isnan(scores).all(axis=1))
    chunks = np.array_split(together, max(len(together) // 500, 1))
    kept = np.concatenate(
        [chunks[index] for index in _spread(len(chunks), max(_SAMPLE_SCORES // 500 // scores.shape[1], 4))]
    )
    return Sample(
        time=rows.time,
        values=rows.values,
        quality=rows.quality,
        edges=np.cumsum([0] + [len(window.time) for window in windows]),
        scores=scores[kept].astype(np.float32),
    )


def _spread(total: int, wanted: int) -> list[int]:
    return np.unique(np.linspace(0, total - 1, wanted).round().astype(int)).tolist()
