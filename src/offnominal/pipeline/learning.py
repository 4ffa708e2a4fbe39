"""Fitting: survey the table, align it, fit each detector, and calibrate on held-out time."""

from dataclasses import replace
from importlib.metadata import version

import numpy as np

from offnominal.arrays import Array
from offnominal.config import Config, Entry, Fusion
from offnominal.data.clock import Clock
from offnominal.data.periods import Periods, period_text
from offnominal.data.survey import survey
from offnominal.data.table import Table
from offnominal.detectors.kinds import detector_type
from offnominal.detectors.training import Training
from offnominal.errors import InputError
from offnominal.fusion.calibration import Budget, abnormal_spans, choose_limit, vouched_rows
from offnominal.fusion.ensemble import Ensemble, Member
from offnominal.fusion.tree import Tree, score_of
from offnominal.pipeline.gate import Gate
from offnominal.pipeline.gathering import gather, run_lengths, sample_of
from offnominal.pipeline.knowledge import Knowledge, Provenance
from offnominal.progress import track
from offnominal.words import duration, parse_duration

_MOST_ABNORMAL = 10
_ROOT_FLOOR = 0.04  # a tree that averages may have a limit well under its detectors' own


def learn(table: Table, config: Config, paths: tuple[str, ...] = ()) -> Knowledge:
    choices, clock = config.choices, Clock(table.zone, table.runs)
    budget = Budget.parse(choices.false_alarms) if choices.false_alarms else None
    if choices.settle and not choices.running:
        raise InputError("--settle is the wait after each start, so it needs --running to say when the plant runs.")
    step = parse_duration(choices.step) if choices.step else None
    if step == 0:
        raise InputError(f'A step of "{choices.step}" is no time at all. Give a longer one, such as 1s.')
    excluded = Periods.parse(choices.exclude, clock, table.options)
    if choices.normal:
        excluded |= ~Periods.parse(choices.normal, clock, table.options)

    schema, left_out, constant, expected_rows, span = survey(table, choices.ignore, choices.context, excluded, step)
    entries = list(config.entries(schema, logs=table.lines is not None))
    names = [entry.name for entry in entries]
    if not entries:
        raise InputError(f"{config.place}: no detector is left, since `each` matches only context tags.")
    if choices.fusion.tree is not None:
        Tree.parse(choices.fusion.tree, names)  # refuse a typo before the long work
    gate = Gate(schema, choices.running, parse_duration(choices.settle) if choices.settle else 0, excluded)
    training, notices = gather(table, schema, gate, expected_rows)
    for period in (*choices.exclude, *choices.normal):
        if not Periods.parse([period], clock, table.options).touches(*span):
            notices.append(f'The period "{period}" lies outside the data, which covers {period_text(*span, clock)}.')

    per_row = budget.per_row(schema.step) if budget else None
    training = replace(training, thorough=budget is not None)
    fitted = [_fit(entry, training, per_row and per_row / len(entries)) for entry in track(entries, "Fitting")]
    scores = np.column_stack([score for _, score in fitted])
    ensemble = fuse(tuple(member for member, _ in fitted), choices.fusion, scores, per_row)
    score = ensemble.combine(scores)[0]
    held_out = int(np.count_nonzero(~np.isnan(score))) * schema.step
    if budget and budget.events * held_out < budget.period:
        notices.append(
            f"{duration(held_out)} of held-out training cannot prove a budget of {choices.false_alarms}, "
            "so the limit errs on the quiet side."
        )

    time = training.rows.time
    abnormal = [(at + first, at + stop) for at, end in training.spans for first, stop in abnormal_spans(score[at:end])]
    worst = sorted(abnormal, key=lambda span: -np.nansum(score[span[0] : span[1]]))[:_MOST_ABNORMAL]
    provenance = Provenance(
        version=version("offnominal"),
        name=table.name,
        paths=paths,
        start=clock.text(clock.moment(time[0])),
        end=clock.text(clock.moment(time[-1])),
        rows=len(time),
        stretches=len(training.spans),
        trained=Periods.of((time[first], time[stop - 1]) for first, stop in training.spans if not table.runs).edges,
        runs=run_lengths(table, time),
        left_out=left_out,
        constant=tuple(constant),
        abnormal=tuple(period_text(time[first], time[stop - 1], clock) for first, stop in sorted(worst)),
        vouched=vouched_rows(score) * schema.step,
        notices=(*table.notices, *notices),
    )
    return Knowledge(
        layout=schema,
        options=table.options,
        choices=choices,
        ensemble=ensemble,
        sample=sample_of(training, scores, score > 1),
        provenance=provenance,
    )


def fuse(members: tuple[Member, ...], fusion: Fusion, scores: Array, per_row: float | None) -> Ensemble:
    """The detectors under a tree, its root calibrated on their held-out scores (rows, detectors)."""
    ensemble = Ensemble(members=members, tree_text=fusion.tree)
    if fusion.threshold is not None:
        limit = float(score_of(np.array([fusion.threshold]))[0])
    elif ensemble.tree.is_max:
        return ensemble
    else:
        # Rows that a detector was fitted on would show the tree without it.
        judged = ~np.isnan(scores)
        together = judged.sum(axis=1) >= np.quantile(judged.sum(axis=1), 0.9)
        limit = choose_limit(ensemble.tree.combine(scores[together])[0] ** 2, _ROOT_FLOOR, per_row) ** 0.5
    return Ensemble(members=members, tree_text=fusion.tree, root_limit=limit)


def _fit(entry: Entry, training: Training, per_row: float | None) -> tuple[Member, Array]:
    try:
        fitted = detector_type(entry.kind).fit(entry.settings, training)
    except InputError as error:
        raise InputError(f'Detector "{entry.name}": {error}') from None
    raw = fitted.held_out
    if per_row is None:  # novelty has no size, so one held-out novelty must not lift the limit above all later ones
        limit = min(choose_limit(np.where(raw > fitted.ceiling, np.nan, raw), fitted.floor), fitted.ceiling)
    else:
        limit = choose_limit(raw, fitted.floor, per_row)
    limit = fitted.own_limit or limit
    member = Member(
        name=entry.name,
        kind=entry.kind,
        detector=fitted.detector,
        limit=limit,
        own_limit=fitted.own_limit is not None,
        remarks=tuple(fitted.remarks),
    )
    return member, np.sqrt(raw / limit)
