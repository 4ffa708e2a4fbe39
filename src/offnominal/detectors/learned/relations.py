"""Ridge regressions for the three predictors, fitted once on all the training and once without each fold."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from offnominal.arrays import Array
from offnominal.detectors.learned.habits import STEP, Habits
from offnominal.detectors.learned.modes import find_modes, steering
from offnominal.detectors.learned.predict import design, predict
from offnominal.detectors.learned.sheet import OWN
from offnominal.records import Record

_RIDGE = 0.01
_CALENDAR_RIDGE = 1e-4
_JUMP = 5.0  # spreads
_UNDONE, _SPIKES = 0.3, 0.15  # a tag spikes if the next row takes this much back, after this share of its jumps
_GAIN = 0.8  # a richer model must cut a tag's held-out squared error to this share
_BORROWED_ROWS = 15  # what a mode learns from the plant as a whole
FINEST = 0.01  # standard units: no prediction is held to be better than this


class Relations(Record):
    calendar: int  # how many inputs it has
    centres: Array  # (modes, tags)
    own: Array  # (4, tags) a constant, the weights of the last two rows, and the constant of `past`
    past: Array  # (tags, tags) what each tag's last row adds to that
    others: Array  # (modes, inputs, tags)
    spread: Array  # (4, tags) each predictor's error on held-out rows, and JUMP

    @cached_property
    def _arguments(self) -> tuple[Array, Array, Array, Array, Array, int]:
        return self.centres, self.own, self.past, self.others, self.spread, self.calendar

    def sheet(self, z: Array, wall: Array, habits: Habits, memory: Array) -> Array:
        return predict(z, wall, habits.table, habits.levels, *self._arguments, memory)


class Examples(NamedTuple):
    """Training rows that lack nothing."""

    lags: Array  # (3, rows, tags) the row, and the two before it
    wall: Array
    folds: Array  # each row's
    known: Array  # the share of each tag's values that are readings; the estimates among them show no error


def relate(examples: Examples, folds: int, habits: Habits, calendar: int) -> list[Relations]:
    """The relations without each fold in turn, and last with all of them."""
    own, past, own_error, past_error = _dynamics(examples, folds)
    centres, others, others_error = _statics(examples, folds, habits, calendar)
    spread = np.sqrt(np.maximum([own_error, past_error, others_error], 0) / np.maximum(examples.known, 0.05))
    spread = np.maximum(spread, np.maximum(habits.table[STEP] / 4, FINEST))
    spread = np.vstack([spread, _jumps(examples.lags, spread[OWN])])
    fields = {"own": own, "past": past, "others": others}
    return [
        Relations(
            calendar=calendar,
            centres=centres,
            spread=spread.astype(np.float32),
            **{name: np.ascontiguousarray(array[fit], np.float32) for name, array in fields.items()},
        )
        for fit in range(folds + 1)
    ]


def _jumps(lags: Array, spread: Array) -> Array:
    """How large a move is out of the ordinary, for tags that jump and stay there; infinite for those that spike."""
    then, next_ = lags[1] - lags[2], lags[0] - lags[1]
    jumped = np.abs(then) > _JUMP * spread
    undone = np.count_nonzero(jumped & (next_ * then < -_UNDONE * then**2), axis=0)
    return np.where(undone < _SPIKES * np.count_nonzero(jumped, axis=0), 3 * spread, np.inf)


def _gram(inputs: Array) -> Array:
    return (inputs.T @ inputs).astype(float)


def _kept(grams: Array) -> Array:
    """From each fold's sums to those of all rows but that fold's, and last of all rows."""
    kept = np.repeat(grams.sum(axis=0, keepdims=True), len(grams) + 1, axis=0)
    kept[:-1] -= grams
    return kept


def _moments(grams: Array, ridge: Array) -> Array:
    """Mean products with the ridge added, given that the first input is 1."""
    moments = grams / np.maximum(grams[..., :1, :1], 1)
    moments += np.diag(ridge)
    moments[..., 0, 0] = 1
    return moments


def _squared_error(grams: Array, errors: Array) -> Array:
    """Summed over all leading axes; `errors` holds the weights that turn the inputs into each tag's error."""
    return ((grams @ errors) * errors).reshape(-1, errors.shape[-1]).sum(axis=0)


def _dynamics(examples: Examples, folds: int) -> tuple[Array, Array, Array, Array]:
    """Each tag on its own last two rows; then what is left, on the last row of all tags."""
    _, rows, tags = examples.lags.shape
    inputs = np.hstack([np.ones((rows, 1), np.float32), *examples.lags[[1, 2, 0]]])
    grams = np.array([_gram(inputs[examples.folds == fold]) for fold in range(folds)])
    moments = _moments(_kept(grams), np.r_[0, np.full(2 * tags, _RIDGE), np.zeros(tags)])
    tag = np.arange(tags)
    places, target = np.c_[0 * tag, 1 + tag, 1 + tags + tag], 1 + 2 * tags + tag
    own = np.linalg.solve(
        moments[:, places[:, :, None], places[:, None, :]], moments[:, places, target[:, None], None]
    )[..., 0]
    errors = np.zeros((folds + 1, 1 + 3 * tags, tags))
    errors[:, places, tag[:, None]], errors[:, target, tag] = -own, 1
    own_error = _squared_error(grams, errors[:-1])
    last = slice(1 + tags)
    past = np.linalg.solve(moments[:, last, last], moments[:, last] @ errors)
    errors[:, last] -= past
    past_error = _squared_error(grams, errors[:-1])
    own = np.concatenate([own.transpose(0, 2, 1), past[:, :1]], axis=1)
    return own, past[:, 1:], own_error / max(rows, 1), past_error / max(rows, 1)


def _statics(examples: Examples, folds: int, habits: Habits, calendar: int) -> tuple[Array, Array, Array]:
    """Each tag on the others now: by a line, or where it pays with the calendar, bends, or a model for each mode."""
    now = examples.lags[0]
    rows, tags = now.shape
    centres, straight = find_modes(now), 1 + tags
    inputs, modes = np.empty((rows, straight + calendar + tags), np.float32), np.empty(rows, np.int64)
    design(now, examples.wall, habits.table, calendar, centres, inputs, modes)
    grams = np.array([
        [_gram(inputs[(examples.folds == fold) & (modes == mode)]) for mode in range(len(centres))]
        for fold in range(folds)
    ])  # fmt: skip
    pooled = grams.sum(axis=1, keepdims=True)
    ridge = np.r_[0, np.full(tags, _RIDGE), np.full(calendar, _CALENDAR_RIDGE), np.full(tags, _RIDGE)]
    sizes = dict.fromkeys([straight, straight + calendar, len(ridge)])
    overall = _kept(pooled)
    candidates = [(pooled, overall, size) for size in sizes]
    if len(centres) > 1:
        by_mode = _borrowing(_kept(grams))
        candidates += [(grams, by_mode, size) for size in (straight, len(ridge))]

    weights, least = np.zeros((folds + 1, len(centres), len(ridge), tags)), np.full(tags, np.inf)
    used_modes = used_inputs = 1
    steers = steering(now, centres)
    for held, kept, size in candidates:
        errors = _each_from_the_rest(_moments(kept[..., :size, :size], ridge[:size]), tags, size == len(ridge))
        error = _squared_error(held[..., :size, :size], errors[:-1]) / max(rows, 1) + FINEST**2
        if (better := (error < _GAIN * least) & ~(steers & (held is grams))).any():
            errors[..., 1:straight, :] -= np.eye(tags)
            weights[..., better], least[better] = 0, error[better]
            weights[..., :size, better] = -errors[..., better]
            used_modes, used_inputs = max(used_modes, held.shape[1]), max(used_inputs, size)
    return centres[:used_modes], weights[:, :used_modes, :used_inputs], least - FINEST**2


def _borrowing(grams: Array) -> Array:
    """Each mode's sums (fits, modes, inputs, inputs), drawn towards the slopes of the whole plant."""
    whole = grams.sum(axis=1, keepdims=True)
    whole /= np.maximum(whole[..., :1, :1], 1)
    slopes = whole - whole[..., :1] * whole[..., :1, :]
    drawn = np.where(grams[..., :1, :1] > _BORROWED_ROWS, _BORROWED_ROWS * slopes, _BORROWED_ROWS * whole)
    drawn += grams
    return drawn


def _each_from_the_rest(moments: Array, tags: int, bends: bool) -> Array:
    """The weights that give each tag's error when it is regressed on every input but itself and its bend."""
    precision, own = np.linalg.inv(moments), np.arange(1, 1 + tags)
    errors = precision[..., own]
    if bends:
        bend = np.arange(-tags, 0)
        errors -= precision[..., bend] * (precision[..., own, bend] / precision[..., bend, bend])[..., None, :]
    return errors / errors[..., own, own - 1][..., None, :]
