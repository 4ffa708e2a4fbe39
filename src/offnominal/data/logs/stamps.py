"""How times look in logs."""

import re
from datetime import datetime, timedelta

import polars as pl

from offnominal.data.reading.stamps import wall_times

CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_MONTH = "[A-Z][A-Za-z]{2}"
_DATE_THEN = r"(?:, |[\t ;,|_]| +|\"[;,]\")"
_MINUTE = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+|:\d{3})?)?"
STAMPS = {  # with the format of each, where the time reader could not tell it
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?(?:T|{_DATE_THEN}){_MINUTE}(?:Z| ?[+-]\d\d:?\d\d| [AP]M)?": None,
    rf"\d\d?[-/. ](?:\d\d?|{_MONTH})[-/. ]\d{{2,4}}{_DATE_THEN}{_MINUTE}(?: [AP]M)?": None,
    rf"{_MONTH} +\d\d?,? \d{{4}},? {CLOCK}(?: [AP]M)?": None,
    rf"(?:19|20)\d{{6}}[T _](?:{CLOCK}|\d{{6}}Z?)": None,
    r"\d{4}-\d\d-\d\d-\d\d\.\d\d\.\d\d(?:\.\d+)?": "%Y-%m-%d-%H.%M.%S%.f",
    rf"\d\d/{_MONTH}/\d{{4}}:\d\d:\d\d:\d\d [+-]\d{{4}}": "%d/%b/%Y:%H:%M:%S %z",
    rf"{_MONTH} {_MONTH} +\d\d? {CLOCK} \d{{4}}": "%a %b %d %H:%M:%S%.f %Y",
    rf"{_MONTH} +\d\d? {CLOCK}": "%b %d %H:%M:%S%.f",
    r"\d\d[01]\d[0-3]\d [0-2]\d[0-5]\d[0-5]\d": "%y%m%d %H%M%S",
    r"[12]\d{9}(?:\.\d+|\d{3})?": "epoch",
}
_CODES = dict.fromkeys("dmHIMSe", r"\d\d?") | dict.fromkeys("abBAp", r"\pL+") | {"Y": r"\d{4}", "y": r"\d\d"}
_CODES |= {".f": r"(?:[.,]\d+)?", "f": r"\d+", "j": r"\d{3}", "z": r"(?:Z|[+-]\d\d:?\d\d)"}


def literal(text: str) -> str:
    """The pattern of this text, with any amount of space for each space."""
    return r"\s+".join(map(pl.escape_regex, re.split(r"\s+", text)))


def pattern_of(time_format: str) -> str:
    """The pattern of times in a strptime format, or of a count such as `epoch`."""
    pieces = re.split(r"%-?(\.?\d?\w)", time_format)
    codes = [_CODES.get(re.sub(r"\d", "", code), r"\S+") for code in pieces[1::2]]
    return "".join(literal(text) + code for text, code in zip(pieces[::2], [*codes, ""])) if codes else r"[\d.]+"


def format_of(stamps: pl.Series) -> str | None:
    return next((form for stamp, form in STAMPS.items() if stamps.head(20).str.contains(f"^(?:{stamp})$").all()), None)


def tidy(stamps: pl.Series) -> pl.Series:
    """With a point before the fraction of a second, and a space between date and time."""
    return stamps.str.replace(r"(:\d\d),(\d)", "$1.$2").str.replace(r'(\d)"?[\t;,|]"?(\d\d?:)', "$1 $2")


def lacks_year(time_format: str | None) -> bool:
    return bool(time_format and "%" in time_format and not re.search("%[YyFDs]", time_format))


def with_year(stamps: pl.Series, time_format: str, written: datetime) -> pl.Series:
    """Put a year before each. The newest line gets the latest that is not after its file was written."""
    days = wall_times("2000 " + stamps, None, f"%Y {time_format}")["wall"].forward_fill().backward_fill()
    if days.has_nulls():
        return stamps
    years = (-days.dt.ordinal_day().diff().fill_null(0) / 366).round().cast(pl.Int64).cum_sum()
    years -= years.max()
    latest = written + timedelta(days=2)  # time zones, and clocks that are off
    year = latest.year - int((days.filter(years == 0) > latest.replace(year=2000)).any())
    leap_days = years.filter(days.dt.ordinal_day() == 60)
    year -= (year + leap_days[0]) % 4 if len(leap_days) else 0
    return ((years + year).cast(pl.String) + " " + stamps).alias(stamps.name)
