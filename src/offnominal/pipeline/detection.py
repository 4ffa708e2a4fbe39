"""Driving a stream over closed rows, and keeping the scores, the events and what the user should know."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from offnominal.arrays import Array, kernel
from offnominal.data.clock import Clock
from offnominal.data.periods import Periods
from offnominal.data.table import Table
from offnominal.detectors.protocol import Symptom
from offnominal.errors import InputError, nearest
from offnominal.pipeline.checkpoints import Checkpoints
from offnominal.pipeline.gathering import run_lengths
from offnominal.pipeline.knowledge import Knowledge
from offnominal.pipeline.stream import Closing, Stream
from offnominal.progress import track
from offnominal.words import SECOND, count, duration, listing

_MOST_NOTES = 10
_EXTRAPOLATING = int(Symptom.EXTRAPOLATING)


def check_clock(knowledge: Knowledge, table: Table) -> None:
    """Refuse times that could only be matched to the model's by a guess."""
    schema = knowledge.layout
    if schema.zone and not table.zone:
        raise InputError(
            f"{table.name}: these times have no time zone, and the model's have ({schema.zone}). "
            "Say which they are in with --timezone (timezone=)."
        )
    if table.zone and not schema.zone:
        raise InputError(
            f"{table.name}: these times have a time zone, and the model's have none. "
            "Fit again with --timezone (timezone=) to say which the training times are in."
        )


def in_own_spelling(knowledge: Knowledge, table: Table) -> Table:
    """The table with its tags in the model's letter case."""

    def chunks() -> Iterator[pl.DataFrame]:
        for chunk in table.chunks():
            own = knowledge.layout.respelled(chunk.columns[1:])
            yield chunk.rename(own) if own else chunk

    return replace(table, chunks=chunks)


def checked_tags(knowledge: Knowledge, table: Table, notices: list[str]) -> Table:
    """The table, refused if it shares no tag with the model. Once it is read, `notices` says how it differs."""
    names, step = knowledge.layout.names, knowledge.layout.step

    def chunks() -> Iterator[pl.DataFrame]:
        unread, spacing = set(names), 0
        for chunk in table.chunks():
            if names and table.lines is None and set(names).isdisjoint(chunk.columns):
                hint = nearest(names[0], chunk.columns[1:])
                raise InputError(
                    f"{table.name} has no tag in common with the model. "
                    f"It has {listing(chunk.columns[1:], 4) or 'none'}, "
                    f"and the model watches {listing(names, 4)}.{hint}"
                )
            unread -= {name for name in unread.intersection(chunk.columns) if chunk[name].null_count() < chunk.height}
            if not spacing and chunk.height > 1:
                spacing = int(np.median(np.diff(chunk["time"].to_physical().head(1000))))
            yield chunk
        if spacing > 1.5 * step and any(tag.fresh_share > 0.9 for tag in knowledge.layout.tags):
            notices.append(
                f"Rows are {duration(spacing)} apart, and were {duration(step)} apart in training. "
                "A model fitted with that longer --step judges such data better."
            )
        if unread:
            notices.append(f"Missing from the data, and so not watched: {listing(sorted(unread), 12)}.")

    return replace(table, chunks=chunks)


@kernel
def _count_extrapolating(symptoms: Array, counts: Array) -> None:
    for row in range(len(symptoms)):
        for subject in range(len(counts)):
            counts[subject] += symptoms[row, subject] == _EXTRAPOLATING


def drive(
    stream: Stream, closing: Closing, knowledge: Knowledge, table: Table, checkpoints: Checkpoints
) -> tuple[pl.DataFrame, list[str]]:
    """The scores of the rows that close, and notices about them."""
    clock, late = Clock(knowledge.layout.zone, table.runs), stream.feed.aligner.late
    times, scores, alarms, stops = ([np.empty(0, kind)] for kind in (np.int64, np.float64, bool, bool))
    extrapolating = np.zeros(len(stream.ensemble.subjects), np.int64)
    notes: dict[str, str] = {}
    for piece in track(stream.pieces(closing), "Scoring"):
        rows = len(piece.block.time)
        times.append(piece.block.time.copy())
        stops.append(np.full(rows, piece.stopped))
        if piece.stopped:
            scores.append(np.full(rows, np.nan))
            alarms.append(np.zeros(rows, bool))
            continue
        checkpoints.offer(piece.block.time.item(0), stream.detectors)
        judged, alarm = stream.step(piece)
        scores.append(judged.score.copy())
        alarms.append(alarm.copy())
        _count_extrapolating(judged.symptoms, extrapolating)
        for note in judged.notes:
            if note.notice and len(notes) < _MOST_NOTES:
                notes.setdefault(note.text, clock.text(clock.moment(piece.block.time[note.row])))

    time = _drain(times)
    trained = _trained(knowledge, table, time).holds(time)
    columns = {"score": _drain(scores), "alarm": _drain(alarms), "trained": trained, "stopped": _drain(stops)}
    frame = pl.DataFrame({"time": clock.series(time)} | columns)
    if table.runs:
        origins = np.array([run.origin for run in table.runs])
        run = np.maximum(np.searchsorted(origins, time, "right") - 1, 0)
        names = pl.Series([run.name for run in table.runs])
        frame = frame.with_columns(run=names.gather(run), seconds=(time - origins[run]) / SECOND)

    notices = [f"{text.rstrip('.')} (first at {when})." for text, when in notes.items()]
    if trained.any():
        notices.append(
            f"The model was trained on {count(int(trained.sum()), 'row')} here. Silence there proves nothing."
        )
    if gaps := int(np.count_nonzero(np.diff(time) > knowledge.layout.gap)) * (not table.runs):
        notices.append(f"Judging started afresh after {count(gaps, 'gap')} of over {duration(knowledge.layout.gap)}.")
    if stream.feed.aligner.late > late:
        notices.append(f"{count(stream.feed.aligner.late - late, 'stamp')} came late, and changed no closed row.")
    if outside := [name for name, rows in zip(stream.ensemble.subjects, extrapolating) if rows > len(time) / 100]:
        notices.append(f"The model is extrapolating: {listing(outside)} ran outside the range seen in training.")
    return frame, notices


def _drain(pieces: list[Array]) -> Array:
    whole = np.concatenate(pieces)
    pieces.clear()
    return whole


def _trained(knowledge: Knowledge, table: Table, time: Array) -> Periods:
    if not table.runs:
        return knowledge.trained
    origins = {run.name: run.origin for run in table.runs}
    same = set(knowledge.provenance.runs).intersection(run_lengths(table, time))
    return Periods.of((origins[name], origins[name] + length) for name, length in same)
