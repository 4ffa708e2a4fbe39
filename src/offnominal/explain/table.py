"""The rows that a rule list is learned from: what the suspects did, and whether the alarm was on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from offnominal.alarms.events import Event
from offnominal.arrays import Array
from offnominal.explain.function import RECENT_ROWS, Feature
from offnominal.explain.scene import Scene
from offnominal.explain.staging import Stage
from offnominal.pipeline.findings import Window

_MOST_LEADERS = 3
_LONGEST_STILL = 64  # rows; any longer, and the count would serve the forest as a clock


def run_table(
    stage: Stage, scene: Scene, event: Event | None, leaders: Sequence[str]
) -> tuple[list[Feature], Array, Array]:
    """Features, their (rows, features) values over the run, and whether the target alarmed."""
    alarm, rows = _alarms(stage, event, leaders)
    features, columns = zip(*_columns(stage, scene, leaders[:_MOST_LEADERS]))
    return list(features), np.column_stack([column[rows] for column in columns]), alarm[rows]


def _alarms(stage: Stage, event: Event | None, leaders: Sequence[str]) -> tuple[Array, Array]:
    """Whether each row alarmed, and whether it counts. Other tags' alarms do not: these cannot account for them."""
    target, result, judged = stage.target, stage.result, ~np.isnan(stage.score)
    if target.subject is not None:
        trend = result.trend(target.ensemble.subjects[target.subject], target.ensemble.names[0])
        observed, _, low, high = trend.drop("time").to_numpy().T
        return (observed < low) | (observed > high), judged
    if not target.fused:
        return result.detector_scores()[target.ensemble.names[0]].to_numpy() > 1, judged
    alike = np.full(len(judged), event is None)
    for other in result.alarms if event else ():
        if event and other.suspects[0].tag in (event.suspects[0].tag, *leaders):
            first, last = stage.rows(other)
            alike[first : last + 1] = True
    return stage.alarm, judged & (alike | ~stage.alarm)


def _columns(stage: Stage, scene: Scene, leaders: Sequence[str]) -> Iterator[tuple[Feature, Array]]:
    """Each suspect's reading and residual. The leaders add their recent past, where a drift, noise or freeze shows."""
    result, ensemble = stage.result, stage.target.ensemble
    readings = np.concatenate(
        [np.column_stack([dial.readings(block) for dial in scene.dials]) for block in result.blocks()]
    )
    sources = dict(zip(ensemble.subjects, scene.replay.judge(scene.replay.block).sources[-1].tolist()))
    measured = [each.name for each in scene.features if each.name in sources and not (each.levels or each.noun)]
    trends = dict(zip(measured, result.trends([Window(tag, ensemble.names[sources[tag]]) for tag in measured])))
    for feature, reading in zip(scene.features, readings.T):
        levels = tuple(np.unique(reading[~np.isnan(reading)]).tolist()) if feature.levels else ()
        yield replace(feature, levels=levels), reading
        if feature.name in leaders:
            yield Feature(feature.name, noun="row", aspect="stillness"), _stillness(reading)
        if feature.name not in trends:
            continue
        residual = (trends[feature.name]["observed"] - trends[feature.name]["expected"]).fill_nan(None)
        feature = replace(feature, spread=0.0)
        yield replace(feature, aspect="residual"), residual.to_numpy()
        if feature.name in leaders:
            yield replace(feature, aspect="mean residual"), _recent(residual)
            yield replace(feature, aspect="mean distance"), _recent(residual.abs())


def _recent(values: pl.Series) -> Array:
    return values.rolling_mean(RECENT_ROWS, min_samples=1).to_numpy()


def _stillness(reading: Array) -> Array:
    row = np.arange(len(reading))
    changed_at = np.maximum.accumulate(np.where(np.diff(reading, prepend=np.nan) == 0, 0, row))
    return np.minimum(row - changed_at, _LONGEST_STILL)
