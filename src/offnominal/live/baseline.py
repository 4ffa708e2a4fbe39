"""A new baseline for a few tags, after an overhaul.

The training readings of those tags are restated as they would have read with the new equipment: another offset, gain
and noise against the other tags. No new row is learned, so a short spell is enough and every other tag keeps its past.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.ndimage import uniform_filter1d

from offnominal.arrays import Array
from offnominal.data.schema import Schema
from offnominal.errors import InputError
from offnominal.words import count, number

LEAST_ROWS = 30
_FEW_LEVELS = 6  # a tag with no more than these is a switch or a mode
_MOST_ROWS = 100_000  # to regress on
_SMOOTH_ROWS = 9
_TRUSTED = 0.75  # of the rows; the rest may be of faults that no one has marked
_EVIDENT_GAIN, _EVIDENT_NOISE = 0.02, 1.25


def rebaseline(
    training: pl.DataFrame, learned: Array, recent: pl.DataFrame, tags: Sequence[str], schema: Schema
) -> tuple[pl.DataFrame, list[str]]:
    """The restated training, and a sentence for each tag. `learned` marks the rows that the model was fitted on."""
    numeric = [tag.name for tag in schema.tags if not (tag.states or tag.counter)]
    numeric = [tag for tag in numeric if training.schema.get(tag) == recent.schema.get(tag) == pl.Float64]
    others = [tag for tag in numeric if tag not in tags and recent[tag].is_finite().any()]
    old, new = _standardised(training, recent, others)
    sentences = []
    for tag in tags:
        if tag not in numeric or 1 < training[tag].n_unique() <= _FEW_LEVELS:
            sentences.append(f"{tag} keeps its baseline: it is a state or a counter, or is not in the new data.")
            continue
        before, after = training[tag].to_numpy(), recent[tag].to_numpy()
        known, fresh = np.flatnonzero(np.isfinite(before) & learned), np.isfinite(after)
        if fresh.sum() < LEAST_ROWS:
            raise InputError(
                f"{tag} has {count(int(fresh.sum()), 'good reading')} since then, and a baseline needs {LEAST_ROWS}. "
                "Wait for more, or give an earlier --since."
            )
        sample = known[:: len(known) // _MOST_ROWS + 1]
        inputs, level = old[sample], before[sample].mean()
        ridge = 1e-4 * len(sample) * np.eye(old.shape[1])
        weights = np.linalg.solve(inputs.T @ inputs + ridge, inputs.T @ (before[sample] - level))
        expected, expected_now, after = old @ weights + level, new[fresh] @ weights + level, after[fresh]

        gain = _gain(expected_now, after, expected[known].std())
        residual, residual_now = before - expected, after - gain * expected_now
        usual_noise = _noise(residual[known])
        noise = _noise(residual_now) / usual_noise if usual_noise > 1e-6 * before[known].std() else 1.0
        noise = 1.0 if 1 / _EVIDENT_NOISE < noise < _EVIDENT_NOISE else noise
        present = np.isfinite(residual)
        slow = residual.copy()
        slow[present] = uniform_filter1d(residual[present], _SMOOTH_ROWS)
        offset = np.median(residual_now) - np.median(residual[known])
        restated = gain * expected + offset + slow + noise * (residual - slow)
        training = training.with_columns(pl.Series(tag, restated).set(training[tag].is_null(), None))

        shift = float(np.mean(restated[known] - before[known]))
        changes = [f"it reads {number(abs(shift))} {schema.unit(tag)}".strip() + (" higher" if shift > 0 else " lower")]
        changes += [
            f"{name} is {number(ratio)} times what it was"
            for name, ratio in (("its gain", gain), ("its noise", noise))
            if ratio != 1
        ]
        sentences.append(f"{tag} has a new baseline: {'; '.join(changes)}.")
    return training, sentences


def _standardised(training: pl.DataFrame, recent: pl.DataFrame, tags: list[str]) -> tuple[Array, Array]:
    """Both as matrices in the units of training's spread, with readings held over the holes."""
    old, new = np.zeros((training.height, len(tags) + 1)), np.zeros((recent.height, len(tags) + 1))
    old[:, -1] = new[:, -1] = 1
    for column, tag in enumerate(tags):
        before, after = (
            frame[tag].fill_nan(None).forward_fill().backward_fill().to_numpy() for frame in (training, recent)
        )
        if before.std() > 0:
            old[:, column], new[:, column] = ((values - before.mean()) / before.std() for values in (before, after))
    return old, new


def _noise(residual: Array) -> float:
    changes = np.sort(np.abs(np.diff(residual)))
    return float(changes[: int(_TRUSTED * len(changes)) + 1].mean())


def _gain(expected: Array, observed: Array, usual_spread: float) -> float:
    """1, unless the plant has moved enough, and the tag follows closely enough, to show otherwise."""
    slope = 1.0
    for _ in range(10):  # least trimmed squares
        residual = observed - slope * expected
        misfit = np.abs(residual - np.median(residual))
        trusted = misfit <= np.quantile(misfit, _TRUSTED)
        x, y = expected[trusted] - expected[trusted].mean(), observed[trusted]
        if x.std() <= 0.3 * usual_spread or not y.std():
            return 1.0
        slope = float(x @ y / (x @ x))
    return slope if abs(slope - 1) > _EVIDENT_GAIN and np.corrcoef(x, y)[0, 1] ** 2 >= 0.8 else 1.0
