"""Evaluating fitted models on labelled data."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from offnominal.arrays import Array
from offnominal.data.table import Table
from offnominal.errors import InputError
from offnominal.evaluate.entries import Entry
from offnominal.evaluate.evaluation import Evaluation
from offnominal.evaluate.labels import read_labels
from offnominal.evaluate.ranges import VUS_WINDOW
from offnominal.evaluate.rows import Rows
from offnominal.evaluate.thresholds import ThresholdTable, round_limits, score_limits, threshold_table
from offnominal.model import Model
from offnominal.pipeline.findings import Window
from offnominal.pipeline.sources import Source
from offnominal.result import Result
from offnominal.words import count

_MOST_RESIDUALS = 3


def evaluate(
    model: Model | Mapping[str, Model], data: Source, labels: Any, *, logs: Source = None,
    label_column: str | None = None, abnormal: Any = (), residual: str | None = None, limits: Sequence[float] = (),
    vus_window: int = VUS_WINDOW, min_max: bool = False, **reading: str | None,
) -> Evaluation:  # fmt: skip
    """Judge a model, or a dict of them by name, on paths or a frame. `labels` is a column, a file, a frame or an array.

    `limits` are for the threshold table: of the score, or in the plant's units if `residual` names a tag.
    """
    limits = list(limits)
    entries: list[Entry] = []
    notices: list[str] = []
    baselines, tables, starts = [], [], []
    for name, each in (model if isinstance(model, Mapping) else {"The model": model}).items():
        table = each.monitor().read(data, logs, **reading)
        found = read_labels(labels, Rows.of(table), label_column, abnormal)
        result = each.detect(found.hidden_from(table, each.knowledge, notices))
        notices += result.notices
        if found.keys is not None:
            entries.append(_by_key(name, result, table, found.keys, notices))
            continue

        stamps, schema = result.scores["time"].to_physical().to_numpy(), result.schema
        kept = found.covered(stamps, table.name, notices, schema.slack, schema.step)
        truth = found.on(stamps, schema.slack)[kept]
        score, alarm = (result.scores[column].to_numpy()[kept] for column in ("score", "alarm"))
        entry = Entry(name, truth, alarm, score - 1, schema.step, breaks=found.breaks(stamps[kept], schema.step))
        entries.append(entry)
        if len(entries) == 1:
            starts = [result.clock.text(result.clock.moment(stamp)) for stamp in stamps[kept][entry.firsts()]]
            tried = limits if limits and not residual else score_limits(truth, score, 1.0)
            tables = [threshold_table("the score", "", entry, tried, [score > limit for limit in tried])]
            tables += _residual_tables(result, kept, entry, residual, limits if residual else ())
            if schema.tags:
                z = _z_scores(result)[kept]
                baselines.append(replace(entry, name="largest z-score", alarm=z > 1, margin=z - 1))
    return Evaluation(entries, baselines, tables, starts, notices, vus_window, min_max)


def _by_key(name: str, result: Result, table: Table, labels: dict[str, bool], notices: list[str]) -> Entry:
    """A key alarms if an event names it, and its score is that event's peak."""
    present = [] if table.lines is None else table.lines["key"].drop_nulls().unique(maintain_order=True).to_list()
    keys = [key for key in present if key in labels]
    if not keys:
        raise InputError("No labelled key is in the log. The log detector's `group_by` says what its keys are.")
    if len(keys) < len(present):
        notices.append(f"Left out for want of a label: {count(len(present) - len(keys), 'key')}.")
    peaks = {key: event.peak for event in sorted(result.alarms, key=lambda event: event.peak) for key in event.keys}
    truth, score = np.array([labels[key] for key in keys]), np.array([peaks.get(key, 0.0) for key in keys])
    return Entry(name, truth, score > 0, score - 1, by_key=True)


def _residual_tables(
    result: Result, kept: Array, entry: Entry, tag: str | None, limits: Sequence[float]
) -> list[ThresholdTable]:
    """Tables in plant units: for the tag asked for, else for those that filters measure, else the likeliest suspect."""
    measured = [
        Window(subject, member.name)
        for member in result.knowledge.ensemble.members
        for subject in member.detector.subjects
        if member.kind == "kalman" and tag in (None, subject)
    ]
    numeric = {tag.name for tag in result.schema.tags if not tag.states}
    leaders = Counter(event.suspects[0].tag for event in result.alarms if event.suspects[0].tag in numeric)
    windows = measured[:_MOST_RESIDUALS] or [
        Window(name) for name in ([tag] if tag else [*dict(leaders.most_common(1))])
    ]
    tables = []
    for window, trend in zip(windows, result.trends(windows)):
        residual = (trend["observed"] - trend["expected"]).abs().to_numpy()[kept]
        tried = limits or round_limits(entry.truth, residual)
        of, unit = f"the residual of {window.tag}", result.schema.unit(str(window.tag))
        tables.append(threshold_table(of, unit, entry, tried, [residual > limit for limit in tried]))
    return tables


def _z_scores(result: Result) -> Array:
    """Each row's largest z-score, over the largest in the model's sample of training. Constant tags have none."""
    normal = np.ma.masked_invalid(result.knowledge.sample.values)
    centre = normal.mean(axis=0).filled(np.nan)
    deviation = np.where(np.ma.ptp(normal, axis=0).filled(0) > 0, normal.std(axis=0).filled(1), np.inf)

    def largest(values: Array) -> Array:
        return np.fmax.reduce(np.abs(values - centre) / deviation, axis=1)

    limit = np.fmax.reduce(largest(result.knowledge.sample.values), initial=1.0)
    return np.concatenate([largest(block.values) for block in result.blocks()]) / limit
