"""From errors to evidence: running means of their size and sign, each scaled by what held-out training showed."""

import numpy as np

from offnominal.arrays import Array, vector_kernel
from offnominal.detectors.learned.habits import IS_STATE
from offnominal.detectors.learned.sheet import (
    ERROR,
    LEADER,
    OTHERS,
    OUTSIDE,
    OVERDUE,
    OWN,
    PART,
    PAST,
    TINY,
    TOTAL,
    TRUST,
    WORST,
)
from offnominal.detectors.protocol import EXPECTED, HIGH, LOW, OBSERVED, Symptom

SIZE, BIAS, CALM = range(3)  # a channel asks if errors are larger than usual, lean to one side, or are smaller
CHANNELS = np.array([  # predictor, question, window in rows
    (OWN, SIZE, 4), (OWN, SIZE, 16), (OWN, CALM, 64),
    (PAST, SIZE, 4),
    (OTHERS, SIZE, 4), (OTHERS, SIZE, 16), (OTHERS, BIAS, 4), (OTHERS, BIAS, 128), (OTHERS, SIZE, 128),
])  # fmt: skip
WEIGHTS = np.array([1, 1, 0.7, 1, 1, 0.7, 1.3, 1, 0.8])  # of the channels' z-scores
_SIZE_OF_OWN, _SIZE_OF_OTHERS, _QUICK_BIAS, SLOW_BIAS, _NOISE = 1, 4, 6, 7, -1
USUAL, RELEASE, UP, DOWN = range(4)  # the first axis of a gauge, which is (4, channels, tags)
# The places of a blend: the weight of all channels; the size at which one is far off, and its weight beyond that;
# evidence that is sure to alarm; and the evidence of the whole group that is high, and typical, in normal time.
CROWD, FAR, ALONE, CERTAIN, SHARE, TYPICAL, BLEND = range(7)
_LATELY = len(CHANNELS)  # the last row of a level is each tag's evidence of late

F = np.float32
_QUICK_ROWS = 4  # a longer window asks how lasting an error is, so a spike adds little to it
_LINGER, _LATELY_ROWS = 1.5, 64
_MOST_OVERDUE = 1.15  # a standstill's evidence stops growing here
_BAND = 3.5  # spreads
_BEYOND = 0.1  # standard units, on top of its noise, by which a tag leaves its range before that is worth telling
_WELL_KNOWN = 0.7  # standard units: with less error than this, the other tags can tell that a sensor lies


def blank_level(gauge: Array, blend: Array) -> Array:
    level = np.zeros((_LATELY + 1, gauge.shape[2]), np.float32)
    level[_LATELY] = blend[TYPICAL] / gauge.shape[2]
    return level


@vector_kernel
def weigh(sheet: Array, gauge: Array, blend: Array, level: Array, trace: Array) -> None:
    """Fill in the sheet from TOTAL on. `level` is the channels' state, and `trace` takes it if it has rows."""
    rows, _, tags = sheet.shape
    total, worst, leader = np.empty(tags, np.float32), np.empty(tags, np.float32), np.empty(tags, np.float32)
    crowd, far, alone, certain = blend[CROWD], blend[FAR], blend[ALONE], blend[CERTAIN]
    for row in range(rows):
        for tag in range(tags):
            total[tag] = worst[tag] = leader[tag] = 0
        for c in range(len(CHANNELS)):
            predictor, signed, rate = CHANNELS[c, 0], CHANNELS[c, 1] == BIAS, F(1 / CHANNELS[c, 2])
            most_taken = F(1 if CHANNELS[c, 2] > _QUICK_ROWS else 1e9)
            for tag in range(tags):
                error, before, usual = sheet[row, ERROR + predictor, tag], level[c, tag], gauge[USUAL, c, tag]
                excess = (error if signed else abs(error) - usual) * sheet[row, TRUST + predictor, tag]
                # A mean may not stand far above the present, so that evidence ends when its fault does.
                bound, reach = gauge[RELEASE, c, tag] + abs(excess), gauge[RELEASE, c, tag] * most_taken
                mean = min(max(before + rate * (min(max(excess, -reach), reach) + F(TINY) - before), -bound), bound)
                level[c, tag] = before if np.isnan(error) else mean
            for tag in range(tags if c == SLOW_BIAS else 0):
                bound = gauge[RELEASE, c, tag] / F(4) + abs(level[_QUICK_BIAS, tag])
                level[c, tag] += (min(max(level[c, tag], -bound), bound) - level[c, tag]) / F(4)
            for tag in range(tags):
                square = max(level[c, tag] * gauge[UP, c, tag], -level[c, tag] * gauge[DOWN, c, tag]) ** 2
                most, led = worst[tag], leader[tag]
                total[tag] += square
                worst[tag], leader[tag] = max(most, square), F(c) if square > most else led
            for tag in range(tags if len(trace) else 0):
                trace[row, c, tag] = F(0) if np.isnan(sheet[row, ERROR, tag]) else level[c, tag]
        for tag in range(tags):  # errors that are large, new on each row and lean to neither side are noise
            size = level[_SIZE_OF_OTHERS, tag] + gauge[USUAL, _SIZE_OF_OTHERS, tag]
            lasting, sudden = level[_SIZE_OF_OWN, tag], level[_SIZE_OF_OWN - 1, tag]
            large = (lasting * gauge[UP, _SIZE_OF_OWN, tag] > 4) & (sudden < F(3) * lasting) & (size > lasting)
            sheet[row, LEADER, tag] = (
                F(_NOISE) if large & (abs(level[_QUICK_BIAS, tag]) < F(0.7) * size) else leader[tag]
            )
        for tag in range(tags):
            sheet[row, TOTAL, tag], sheet[row, WORST, tag] = total[tag], worst[tag]
        now, lately = F(0), F(0)
        for tag in range(tags):  # many tags a little off count, and so does one that is far off
            part = crowd * total[tag] + alone * max(worst[tag] - far, F(0))
            total[tag] = max(part, certain * min(abs(sheet[row, OVERDUE, tag]), F(_MOST_OVERDUE)) ** 8)
        for tag in range(tags):
            now, lately = now + total[tag], lately + level[_LATELY, tag]
        # Trouble that comes and goes keeps the evidence raised in between, though never as far as the limit.
        kept, topping = (
            blend[SHARE] / max(now, blend[SHARE], F(TINY)),
            max(F(_LINGER) - now / (lately + F(TINY)), F(0)),
        )
        for tag in range(tags):
            before = level[_LATELY, tag]
            sheet[row, PART, tag] = total[tag] + topping * before
            level[_LATELY, tag] = before + (kept * total[tag] + F(TINY) - before) / F(_LATELY_ROWS)


@vector_kernel
def tell(
    values: Array,
    sheet: Array,
    columns: Array,
    scaling: Array,
    habits: Array,
    spread: Array,
    states: Array,
    first: int,
    subjects: int,
    raw: Array,
    parts: Array,
    bands: Array,
    symptoms: Array,
) -> None:
    """Write the evidence of a group's subjects, from place `first` on, with their bands in plant units."""
    for row in range(len(values)):
        total, judged = 0.0, False
        for tag in range(subjects):
            place, observed = np.uint64(first + tag), values[row, np.uint64(columns[tag])]
            part = 0.0 if np.isnan(observed) else sheet[row, PART, tag]
            judged |= not np.isnan(observed)
            total += part
            predictor, symptom = OTHERS, Symptom.DEVIATING.value
            if part > 1:
                leader, overdue, state = int(sheet[row, LEADER, tag]), sheet[row, OVERDUE, tag], habits[IS_STATE, tag]
                if abs(overdue) > 0.8:
                    symptom = Symptom.FROZEN.value if overdue > 0 else Symptom.UNSEEN.value
                elif leader == _NOISE:
                    symptom = Symptom.DEVIATING.value if state else Symptom.NOISY.value
                elif CHANNELS[leader, 1] == CALM:
                    symptom = Symptom.QUIET.value
                else:
                    predictor = CHANNELS[leader, 0]
                    if spread[OTHERS, tag] < _WELL_KNOWN and abs(sheet[row, ERROR + OTHERS, tag]) > 0:
                        symptom = Symptom.FLIPPED.value if state else Symptom.LYING.value
            elif sheet[row, OUTSIDE, tag] > _BEYOND + spread[OWN, tag] and not habits[IS_STATE, tag]:
                symptom = Symptom.EXTRAPOLATING.value
            expected = scaling[0, tag] + scaling[1, tag] * sheet[row, predictor, tag]
            reach = _BAND * scaling[1, tag] * (spread[predictor, tag] / np.sqrt(sheet[row, TRUST + predictor, tag]))
            if habits[IS_STATE, tag]:
                nearest = states[tag, 0]
                for other in range(1, states.shape[1]):
                    nearest = (
                        states[tag, other] if abs(states[tag, other] - expected) < abs(nearest - expected) else nearest
                    )
                expected, reach = nearest, 0.0
            parts[row, place], symptoms[row, place] = part, symptom
            bands[row, place, OBSERVED], bands[row, place, EXPECTED] = observed, expected
            bands[row, place, LOW], bands[row, place, HIGH] = expected - reach, expected + reach
        if first == 0 or np.isnan(raw[row]):
            raw[row] = total if judged else np.nan
        else:
            raw[row] += total
