"""Numbers, durations and lists as people write them."""

import math
import re
import unicodedata
from collections.abc import Sequence

from offnominal.errors import InputError

SECOND = 1_000_000  # times and durations are whole microseconds throughout
DAY = 86_400 * SECOND

_UNITS = {
    "year": 365 * DAY,
    "month": 30 * DAY,
    "week": 7 * DAY,
    "day": DAY,
    "hour": 3600 * SECOND,
    "minute": 60 * SECOND,
    "second": SECOND,
    "millisecond": 1000,
}
_SHORT = {"y": "year", "w": "week", "d": "day", "h": "hour", "hr": "hour", "m": "minute", "min": "minute"}
_SHORT |= {"s": "second", "sec": "second", "ms": "millisecond"}


def parse_duration(text: str) -> int:
    """Microseconds in "10min", "1.5 h" or "week"."""
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)?\s*([a-z]+)\s*", text.lower())
    word = match[2] if match else ""
    unit = _UNITS.get(_SHORT.get(word) or _SHORT.get(word.removesuffix("s"), word.removesuffix("s")))
    if not match or not unit or float(match[1] or 1) * unit > 1000 * _UNITS["year"]:
        raise InputError(f'"{text}" is not a duration. Write a number and a unit, such as 500ms, 30s, 10min, 2h or 1d.')
    return round(float(match[1] or 1) * unit)


def duration(microseconds: float) -> str:
    """A duration in its largest handy unit, such as "90 seconds" or "3.5 days"."""
    for name in ("year", "day", "hour", "minute", "second"):
        if microseconds >= 2 * _UNITS[name] or microseconds == _UNITS[name]:
            break
    else:
        name = "second" if microseconds >= SECOND else "millisecond"
    return count(float(f"{microseconds / _UNITS[name]:.3g}"), name)


def count(amount: float, noun: str) -> str:
    """An amount with its noun, such as "1 tag" or "4,177 rows"."""
    return f"{amount:,.12g} {noun}{'' if amount == 1 else 's'}"


def number(value: float, spread: float = 0.0) -> str:
    """A reading to three figures, or to as many more as it takes to show a difference of `spread`."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    finest = min(abs(value) / 100, spread / 10 if spread > 0 else math.inf)
    decimals = max(0, -math.floor(math.log10(max(finest, abs(value) * 1e-9))))
    if decimals > 9 or abs(value) >= 1e12:
        return f"{value:.4g}"
    text = f"{value:.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def folded(name: str) -> str:
    """What is left of a name when letter case, the width of letters and a final full stop do not count."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def listing(names: Sequence[str], most: int = 5) -> str:
    """Names in a sentence: "A, B and C", or "A, B and 7 more"."""
    shown = list(names) if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
