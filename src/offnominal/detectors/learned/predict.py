"""Row by row: what each tag should read, by three predictors, and how far each of them can be trusted."""

import numpy as np

from offnominal.arrays import Array, vector_kernel
from offnominal.detectors.learned.habits import HIGH, IS_STATE, LOW, REST, REST_ROWS, STEP, STILL_ROWS, STRIDE
from offnominal.detectors.learned.sheet import (
    ERROR,
    FILLED,
    OTHERS,
    OUTSIDE,
    OVERDUE,
    OWN,
    PAST,
    PREDICTORS,
    READ,
    SHEET,
    TINY,
    TRUST,
)
from offnominal.words import DAY

# The rows of the memory. A doubt is a variance. What is _KEPT has an estimate in place of a distrusted reading.
_SEEN, _DOUBT, _SEEN_BEFORE, _DOUBT_BEFORE, _KEPT, _KEPT_DOUBT, _EXPECTED, _LEAN, _LAST, _RESOLUTION, _RUN = range(11)
_NOW, _NOW_DOUBT, _ROUNDING = range(3)  # the rows of the work on one row
HOURS, CALENDAR = 24, 2 * 24 + 7  # inputs for the hour; and for that, the weekend's hour and the weekday

F = np.float32
_UNKNOWN = 4.0  # the doubt about rows before the first
_COARSEST = 3.0  # standard units to which a tag's readings may have been rounded since training
_STRAY, _MOST_STRAY = 0.25, 1.0  # an input outside its range is doubted by this share of the distance, up to a point
_DISTRUST = 8.0  # spreads of error at which a tag stops feeding the others
_LEANING, _LEAN_ROWS = 2.5, 16  # or of a lasting error, over about these rows
_ALONE = 1.8  # if it is this many times any other tag's
_MOST_REPAIRS = 6
_UNSEEN_ROWS = 7.0  # a state never seen alarms after this many rows at the latest
JUMP = PREDICTORS  # the row of `spread` with the size from which a move may be a change of mode


def blank_memory(tags: int) -> Array:
    memory = np.zeros((_RUN + 1, tags), np.float32)
    memory[[_DOUBT, _DOUBT_BEFORE, _KEPT_DOUBT]], memory[_LAST], memory[_RESOLUTION] = _UNKNOWN, np.nan, _COARSEST
    return memory


@vector_kernel
def _inputs(now: Array, wall: int, habits: Array, calendar: int, out: Array) -> None:
    """As far as `out` has room: 1, the tags, the calendar, and the bends (each tag's distance from its mean)."""
    tags = len(now)
    out[0] = 1
    for tag in range(tags):
        out[1 + tag] = now[tag]
    first = 1 + tags
    if calendar and len(out) > first:
        for place in range(first, first + calendar):
            out[place] = 0
        hour, weekday = wall % DAY * HOURS / DAY, (wall // DAY + 3) % 7
        for block in range(1 + (calendar > HOURS and weekday >= 5)):
            out[first + block * HOURS + int(hour)] = 1 - hour % 1
            out[first + block * HOURS + (int(hour) + 1) % HOURS] = hour % 1
        if calendar > HOURS:
            out[first + 2 * HOURS + weekday] = 1
    bends = out[first + calendar :]
    for tag in range(len(bends)):
        bends[tag] = abs(min(max(now[tag], habits[LOW, tag]), habits[HIGH, tag]))


@vector_kernel
def _nearest(now: Array, centres: Array) -> int:
    mode, least = 0, F(np.inf)
    for candidate in range(len(centres) if len(centres) > 1 else 0):
        distance = F(0)
        for tag in range(len(now)):
            distance += min((now[tag] - centres[candidate, tag]) ** 2, F(9))  # one wild tag cannot pick the mode
        if distance < least:
            mode, least = candidate, distance
    return mode


@vector_kernel
def design(z: Array, wall: Array, habits: Array, calendar: int, centres: Array, inputs: Array, modes: Array) -> None:
    """Fill in the inputs and the mode of rows that lack nothing."""
    for row in range(len(z)):
        _inputs(z[row], wall[row], habits, calendar, inputs[row])
        modes[row] = _nearest(z[row], centres)


@vector_kernel
def _add_product(inputs: Array, weights: Array, out: Array) -> None:
    whole = len(inputs) // 8 * 8
    for k in range(0, whole, 8):  # eight at a time, because storing `out` is what costs
        a, b, c, d = inputs[k], inputs[k + 1], inputs[k + 2], inputs[k + 3]
        e, f, g, h = inputs[k + 4], inputs[k + 5], inputs[k + 6], inputs[k + 7]
        w = weights[k : k + 8]
        for j in range(len(out)):
            out[j] += (
                a * w[0, j]
                + b * w[1, j]
                + c * w[2, j]
                + d * w[3, j]
                + e * w[4, j]
                + f * w[5, j]
                + g * w[6, j]
                + h * w[7, j]
            )
    for k in range(whole, len(inputs)):
        a = inputs[k]
        for j in range(len(out)):
            out[j] += a * weights[k, j]


@vector_kernel
def _add_doubt(doubts: Array, weights: Array, out: Array) -> None:
    doubted = F(0)
    for k in range(len(doubts)):
        doubted += doubts[k]
    for k in range(len(doubts) if doubted else 0):
        doubt = doubts[k]
        if doubt > 0:
            for j in range(len(out)):
                out[j] += doubt * weights[k, j] ** 2


@vector_kernel
def _replace(tag: int, value: float, habits: Array, calendar: int, weights: Array, work: Array, out: Array) -> None:
    """Give one input another value, and bring what is expected of the other tags up to date."""
    low, high, old = habits[LOW, tag], habits[HIGH, tag], work[_NOW, tag]
    change, bent = value - old, abs(min(max(value, low), high)) - abs(min(max(old, low), high))
    bend = 1 + out.shape[1] + calendar + tag
    if bend >= len(weights):
        bend, bent = 0, F(0)
    work[_NOW, tag] = value
    for j in range(out.shape[1]):
        out[OTHERS, j] += change * weights[1 + tag, j] + bent * weights[bend, j]


@vector_kernel
def _watch_readings(z: Array, habits: Array, levels: Array, memory: Array, out: Array, rounding: Array) -> None:
    """Follow each tag's resolution, its standstills and its stays in unseen states."""
    for tag in range(len(z)):
        change, run, resolution = abs(z[tag] - memory[_LAST, tag]), memory[_RUN, tag], memory[_RESOLUTION, tag]
        moved = (change > 0) & (habits[IS_STATE, tag] == 0)
        memory[_RESOLUTION, tag] = change if moved & (change < resolution) else resolution
        memory[_RUN, tag] = F(0) if moved else run + F(change >= 0)
    for tag in range(len(z)):
        value, last = z[tag], memory[_LAST, tag]
        memory[_LAST, tag], out[READ, tag] = last if np.isnan(value) else value, value
    for tag in range(len(z)):
        resolution, stride = memory[_RESOLUTION, tag], habits[STRIDE, tag]
        rounded = (stride > 0) & (resolution > F(2) * habits[STEP, tag]) & (resolution > stride / F(4))
        rounding[tag] = resolution * resolution / F(12) if rounded else F(0)
    for tag in range(len(z)):
        at_rest, elsewhere = habits[REST_ROWS, tag], habits[STILL_ROWS, tag]
        strides = max(memory[_RESOLUTION, tag] / habits[STRIDE, tag], F(1))
        patience = at_rest if memory[_LAST, tag] == habits[REST, tag] else elsewhere
        out[OVERDUE, tag] = memory[_RUN, tag] / (patience * (strides * strides if rounding[tag] > 0 else F(1)))
    for tag in range(len(z)):
        if habits[IS_STATE, tag]:
            value, step = z[tag], habits[STEP, tag]
            for level in range(levels.shape[1]):
                if abs(value - levels[tag, level]) < step / 4:
                    memory[_RUN, tag] = 0
                    break
            out[OVERDUE, tag] = -memory[_RUN, tag] / _UNSEEN_ROWS
            if not np.isnan(value):  # a new state has no distance from the old ones
                out[READ, tag] = min(max(value, habits[LOW, tag] - step), habits[HIGH, tag] + step)


@vector_kernel
def _forecast(own: Array, past: Array, memory: Array, work: Array, out: Array) -> None:
    """Expect each tag from the rows before."""
    tags = past.shape[1]
    for tag in range(tags):
        expected = own[0, tag] + own[1, tag] * memory[_SEEN, tag] + own[2, tag] * memory[_SEEN_BEFORE, tag]
        out[OWN, tag], out[PAST, tag] = expected, expected + own[3, tag]
    for tag in range(tags):
        a, b = own[1, tag], own[2, tag]
        doubt = work[_ROUNDING, tag] + a * a * memory[_DOUBT, tag] + b * b * memory[_DOUBT_BEFORE, tag]
        out[TRUST + OWN, tag] = out[TRUST + PAST, tag] = doubt
    _add_product(memory[_KEPT], past, out[PAST])
    _add_doubt(memory[_KEPT_DOUBT], past, out[TRUST + PAST])


@vector_kernel
def _fill(habits: Array, calendar: int, weights: Array, spread: Array, memory: Array, work: Array, out: Array) -> None:
    """Estimate each missing reading, between its forecast and what the other tags say.

    Doubts add as deviations here, since missing tags stray together and one row's straying goes on in the next.
    """
    hearsay = out[TRUST + OTHERS]
    for tag in range(len(hearsay)):
        hearsay[tag] = 0
    for tag in range(len(hearsay)):
        if np.isnan(out[READ, tag]):
            strayed = min(np.sqrt(memory[_DOUBT, tag]) + spread[PAST, tag], F(1))
            work[_NOW_DOUBT, tag] = strayed * strayed
            for j in range(len(hearsay)):
                hearsay[j] += strayed * abs(weights[1 + tag, j])
    for tag in range(len(hearsay)):
        if np.isnan(out[READ, tag]):
            forecast, drifted = work[_NOW, tag], work[_NOW_DOUBT, tag]
            said = min(max(out[OTHERS, tag], min(habits[LOW, tag], forecast)), max(habits[HIGH, tag], forecast))
            usual = spread[OTHERS, tag] ** 2
            share = F(1) if drifted >= usual else drifted / (drifted + usual)
            _replace(tag, forecast + share * (said - forecast), habits, calendar, weights, work, out)
            work[_NOW_DOUBT, tag] = min(drifted, usual + hearsay[tag] ** 2)


@vector_kernel
def _sharpen(habits: Array, calendar: int, weights: Array, spread: Array, work: Array, out: Array) -> None:
    """Where the other tags know a tag better than its rounding allows, they say where in its step it lies."""
    for tag in range(out.shape[1]):
        rounding, usual, read = work[_ROUNDING, tag], spread[OTHERS, tag] ** 2, out[READ, tag]
        if rounding > usual and not np.isnan(read):
            reach = np.sqrt(F(3) * rounding)
            _replace(tag, min(max(out[OTHERS, tag], read - reach), read + reach), habits, calendar, weights, work, out)
            work[_NOW_DOUBT, tag] = min(rounding, F(4) * usual)


@vector_kernel
def _leaning(leans: Array) -> int:
    """The one tag that has been off to the same side while the others were not; or -1."""
    tag, most, next_most = -1, F(0), F(0)
    for other in range(len(leans)):
        lean = abs(leans[other])
        next_most = max(next_most, min(lean, most))
        if lean > most:
            tag, most = other, lean
    return tag if most > _LEANING and most > _ALONE * next_most else -1


@vector_kernel
def _distrust(
    habits: Array, calendar: int, weights: Array, spread: Array, memory: Array, work: Array, out: Array
) -> None:
    """Replace, worst first, the readings that the other tags contradict, so that a fault stays with its own tag."""
    leaning = _leaning(memory[_LEAN])
    for _ in range(_MOST_REPAIRS):
        worst, largest = -1, 0.0
        for tag in range(out.shape[1]):
            off = (work[_NOW, tag] - out[OTHERS, tag]) ** 2 / (spread[OTHERS, tag] ** 2 + work[_ROUNDING, tag])
            if off > (1 if tag == leaning else _DISTRUST**2) and not np.isnan(out[READ, tag]):
                # Of two tags that contradict each other, the one that was wrong before, or that jumped, is at fault.
                jump = (work[_NOW, tag] - out[PAST, tag]) ** 2 / (spread[PAST, tag] ** 2 + out[TRUST + PAST, tag])
                claim = off * (3 if memory[_KEPT, tag] != memory[_SEEN_BEFORE, tag] else 1) + min(jump, off)
                if claim > largest:
                    worst, largest = tag, claim
        if worst < 0:
            break
        _replace(worst, out[OTHERS, worst], habits, calendar, weights, work, out)
        work[_NOW_DOUBT, worst] = spread[OTHERS, worst] ** 2


@vector_kernel
def _settle(habits: Array, weights: Array, spread: Array, memory: Array, work: Array, out: Array) -> None:
    """Remember the row, turn the doubts into trust, and shrink the errors by it."""
    tags = out.shape[1]
    for tag in range(tags):
        memory[_KEPT, tag], memory[_KEPT_DOUBT, tag] = work[_NOW, tag], work[_NOW_DOUBT, tag]
    for tag in range(tags):
        outside = max(max(habits[LOW, tag] - work[_NOW, tag], work[_NOW, tag] - habits[HIGH, tag]), F(0))
        work[_NOW_DOUBT, tag] += (F(_STRAY) * min(outside, F(_MOST_STRAY))) ** 2
        out[OUTSIDE, tag] = outside
    for tag in range(tags):  # a move that the other tags called for, as at a change of mode, is no surprise
        expected = out[OTHERS, tag]
        agrees = abs(out[READ, tag] - expected) < F(_DISTRUST) * spread[OTHERS, tag]
        called_for = max(abs(expected - memory[_EXPECTED, tag]) - spread[JUMP, tag], F(0))
        work[_NOW, tag], memory[_EXPECTED, tag] = called_for * called_for if agrees else F(0), expected
    for tag in range(tags):
        out[TRUST + OTHERS, tag] = work[_ROUNDING, tag]
    _add_doubt(work[_NOW_DOUBT], weights[1:], out[TRUST + OTHERS])
    for predictor in range(PREDICTORS):
        moves = F(predictor != OTHERS)
        for tag in range(tags):
            usual = spread[predictor, tag] ** 2
            out[TRUST + predictor, tag] = usual / (usual + out[TRUST + predictor, tag] + moves * work[_NOW, tag])
        for tag in range(tags):  # a state is right if it is the nearest one
            error, slack = out[READ, tag] - out[predictor, tag], habits[STEP, tag] * habits[IS_STATE, tag] / F(2)
            out[ERROR + predictor, tag] = (error - max(min(error, slack), -slack)) * np.sqrt(
                out[TRUST + predictor, tag]
            )
    for tag in range(tags):
        off, lean = out[ERROR + OTHERS, tag] / spread[OTHERS, tag], memory[_LEAN, tag]
        off = min(max(off, F(-_DISTRUST)), F(_DISTRUST))
        memory[_LEAN, tag] = lean if np.isnan(out[READ, tag]) else lean + (off + F(TINY) - lean) / F(_LEAN_ROWS)


@vector_kernel
def predict(
    z: Array,
    wall: Array,
    habits: Array,
    levels: Array,
    centres: Array,
    own: Array,
    past: Array,
    others: Array,
    spread: Array,
    calendar: int,
    memory: Array,
) -> Array:
    """A sheet, filled in as far as OUTSIDE. The loops are many and small because only such ones vectorise."""
    tags = z.shape[1]
    sheet = np.empty((len(z), SHEET, tags), np.float32)
    inputs, work = np.empty(others.shape[1], np.float32), np.empty((_ROUNDING + 1, tags), np.float32)
    now, rounding = work[_NOW], work[_ROUNDING]
    for row in range(len(z)):
        out = sheet[row]
        _watch_readings(z[row], habits, levels, memory, out, rounding)
        _forecast(own, past, memory, work, out)
        missing = coarse = np.int32(0)
        for tag in range(tags):
            seen, value = memory[_SEEN, tag], out[READ, tag]
            forecast = min(max(out[PAST, tag], min(habits[LOW, tag], seen)), max(habits[HIGH, tag], seen))
            now[tag] = forecast if np.isnan(value) else value
            missing |= np.int32(np.isnan(value))
        for tag in range(tags):
            out[OTHERS, tag], work[_NOW_DOUBT, tag] = 0, rounding[tag]
            coarse |= np.int32(rounding[tag] > spread[OTHERS, tag] ** 2)

        weights = others[_nearest(now, centres)]
        _inputs(now, wall[row], habits, calendar, inputs)
        _add_product(inputs, weights, out[OTHERS])
        if missing:
            _fill(habits, calendar, weights, spread, memory, work, out)
        if coarse:
            _sharpen(habits, calendar, weights, spread, work, out)
        for tag in range(tags):
            memory[_SEEN_BEFORE, tag], memory[_SEEN, tag] = memory[_SEEN, tag], now[tag]
        for tag in range(tags):
            memory[_DOUBT_BEFORE, tag], memory[_DOUBT, tag] = memory[_DOUBT, tag], work[_NOW_DOUBT, tag]
        contradicted = np.int32(0)
        for tag in range(tags):
            out[FILLED, tag] = now[tag]
            contradicted |= np.int32(abs(now[tag] - out[OTHERS, tag]) > F(_DISTRUST) * spread[OTHERS, tag])
            contradicted |= np.int32(abs(memory[_LEAN, tag]) > F(_LEANING))
        if contradicted:
            _distrust(habits, calendar, weights, spread, memory, work, out)
        _settle(habits, weights, spread, memory, work, out)
    return sheet
