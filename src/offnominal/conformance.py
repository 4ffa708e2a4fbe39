"""The checks that every detector must pass, built in or not. Each takes a Case and raises AssertionError.

@pytest.mark.parametrize("check", conformance.CHECKS)
def test_conforms(check):
    check(CASE)
"""

import tempfile
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from offnominal.alarms.events import Event
from offnominal.config import Choices, Config
from offnominal.detectors.protocol import judge
from offnominal.model import Model, fit, load
from offnominal.result import Result


@dataclass(frozen=True)
class Case:
    train: pl.DataFrame  # regularly sampled and normal
    test: pl.DataFrame  # a few hundred rows, with a fault that the detector catches
    config: str  # TOML
    train_logs: pl.DataFrame | None = None  # time and message, on the same clock
    test_logs: pl.DataFrame | None = None
    factors: Mapping[str, float] | None = None  # the change of units to try; by default every numeric tag times 1024
    rescaled_config: str | None = None  # the config in those units, if it holds any
    tolerance: float = 0.02  # on the score, when units change

    @cached_property
    def model(self) -> Model:
        return fit(self.train, Config(Choices.model_validate(tomllib.loads(self.config))), logs=self.train_logs)

    @cached_property
    def result(self) -> Result:
        return self.model.detect(self.test, self.test_logs)

    def rows(self, first: int, stop: int) -> tuple[pl.DataFrame, pl.DataFrame | None]:
        """Some test rows, with the log lines that belong to them."""
        time, logs = self.test["time"], self.test_logs
        if logs is not None:
            logs = logs.filter(pl.col("time") > time[first - 1]) if first else logs
            logs = logs.filter(pl.col("time") <= time[stop - 1]) if stop < len(time) else logs
        return self.test[first:stop], logs


def normal_plant(rows: int, seed: int) -> pl.DataFrame:
    """Four tags that follow one wandering load, a row a second: enough for a Case of most detectors."""
    random = np.random.default_rng(seed)
    load = np.convolve(random.normal(size=rows + 39), np.hanning(40), "valid") / 4
    gains = {"amps": (30, 3), "flow": (120, 10), "level": (2, -0.2), "pressure": (6, 0.5)}
    tags = {name: mean + gain * (load + 0.05 * random.normal(size=rows)) for name, (mean, gain) in gains.items()}
    time = np.datetime64("2024-01-01", "us") + np.timedelta64(seed, "D") + np.arange(rows) * np.timedelta64(1, "s")
    return pl.DataFrame({"time": time} | tags)


def catches_the_fault(case: Case) -> None:
    """Without this, the other checks could pass on silence."""
    assert_equal(case.result.scores["alarm"].any(), True, "the test rows raise no alarm")
    assert_equal(case.result.scores["alarm"].all(), False, "every test row is in alarm")


def parts_add_up(case: Case) -> None:
    _, block = case.result.replay(case.test["time"][0], None)
    for detector in case.model.detectors.values():
        evidence = judge(detector, block)
        judged = ~np.isnan(evidence.raw)
        assert_equal(bool((evidence.parts >= 0).all()), True, "a part is negative or NaN")
        assert_allclose(evidence.parts.sum(axis=1)[judged], evidence.raw[judged], rtol=1e-4, atol=1e-9)


def is_causal(case: Case) -> None:
    for stop in (len(case.test) // 3, len(case.test) - 7):
        early = case.model.monitor().update(*case.rows(0, stop))
        _same_scores([early.scores], case.result.scores[:stop])


def any_cutting_gives_the_same(case: Case) -> None:
    monitor = case.model.monitor()
    _same_results([monitor.update(*case.rows(*cut)) for cut in _cuts(len(case.test), 30)], case.result)


def restored_state_gives_the_same(case: Case) -> None:
    state, results = None, []
    for cut in _cuts(len(case.test), 6):
        monitor = _reloaded(case.model).monitor(state)
        results.append(monitor.update(*case.rows(*cut)))
        state = monitor.dump()
    _same_results(results, case.result)


def column_order_is_free(case: Case) -> None:
    """Tags are stored by name, so this reverses the names' order too where the config names none."""
    names = sorted(case.train.columns[1:])
    unnamed = not any(name in case.config for name in names)
    renamed = {name: f"{len(names) - place:04} {name}" if unnamed else name for place, name in enumerate(names)}
    train, test = (frame.select("time", *names[::-1]).rename(renamed) for frame in (case.train, case.test))
    _same_scores([replace(case, train=train, test=test).result.scores], case.result.scores, case.tolerance)


def units_change_nothing(case: Case) -> None:
    factors = case.factors or {name: 1024 for name, kind in case.train.schema.items() if kind.is_float()}
    scaled = [pl.col(name) * factor for name, factor in factors.items()]
    train, test = case.train.with_columns(scaled), case.test.with_columns(scaled)
    other = replace(case, train=train, test=test, config=case.rescaled_config or case.config)
    _same_scores([other.result.scores], case.result.scores, case.tolerance)


def missing_is_not_zero(case: Case) -> None:
    """Bad readings in healthy time raise no alarm, and leave nothing behind that stops the judging."""
    rows = min(len(case.train), 600)
    for name in [name for name, kind in case.train.schema.items() if kind.is_float()][:6]:
        row = pl.int_range(rows)
        bad = row.is_between(rows // 4, rows // 2) | ((row % 17 == 0) & (row < rows // 2))
        healthy = replace(case, test=case.train, test_logs=case.train_logs).rows(0, rows)
        clean = case.model.detect(*healthy).scores
        holed = case.model.detect(
            healthy[0].with_columns(pl.when(bad).then(np.nan).otherwise(name).alias(name)), healthy[1]
        )
        extra = holed.scores["alarm"].to_numpy().sum() - clean["alarm"].to_numpy().sum()
        assert_equal(extra <= rows // 100, True, f"bad readings of {name} raise an alarm")
        assert_equal(np.isnan(holed.scores["score"][-1]), np.isnan(clean["score"][-1]), f"{name} spoils the state")


def nothing_reaches_across_a_gap(case: Case) -> None:
    later = pl.col("time") + timedelta(days=7 * 520)  # whole weeks, so that the hour and weekday stay
    logs = None if case.test_logs is None else pl.concat([case.test_logs, case.test_logs.with_columns(later)])
    twice = case.model.detect(pl.concat([case.test, case.test.with_columns(later)]), logs).scores
    before, after = twice["score"][: len(case.test)], twice["score"][len(case.test) :]
    assert_allclose(after, before, rtol=1e-4, atol=1e-4)


def saving_changes_nothing(case: Case) -> None:
    _same_results([_reloaded(case.model).detect(case.test, case.test_logs)], case.result)


def every_run_is_the_same(case: Case) -> None:
    _same_results([replace(case).result], case.result)


CHECKS: tuple[Callable[[Case], None], ...] = (
    catches_the_fault,
    parts_add_up,
    is_causal,
    any_cutting_gives_the_same,
    restored_state_gives_the_same,
    column_order_is_free,
    units_change_nothing,
    missing_is_not_zero,
    nothing_reaches_across_a_gap,
    saving_changes_nothing,
    every_run_is_the_same,
)


def _cuts(rows: int, pieces: int) -> list[tuple[int, int]]:
    edges = sorted({0, 1, 2, rows, *np.random.default_rng(0).integers(3, rows, pieces).tolist()})
    return list(zip(edges, edges[1:]))


def _reloaded(model: Model) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "saved.model")
        return load(Path(folder) / "saved.model")


def _same_scores(pieces: Sequence[pl.DataFrame], whole: pl.DataFrame, tolerance: float = 1e-4) -> None:
    scores = pl.concat(pieces)
    assert_array_equal(scores["time"], whole["time"])
    assert_allclose(scores["score"], whole["score"], rtol=tolerance, atol=tolerance)


def _same_results(pieces: Sequence[Result], whole: Result) -> None:
    def outline(event: Event) -> tuple[object, ...]:
        return (
            event.id,
            event.start,
            event.end,
            event.kind,
            event.notes,
            [suspect.tag for suspect in event.suspects[:1]],
        )

    _same_scores([piece.scores for piece in pieces], whole.scores)
    assert_array_equal(pl.concat([piece.scores["alarm"] for piece in pieces]), whole.scores["alarm"])
    latest = {event.id: outline(event) for piece in pieces for event in piece.events}
    assert_equal(sorted(latest.values()), [outline(event) for event in whole.events])
