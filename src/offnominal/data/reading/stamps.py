"""Dates and times of day, as text, to what the wall clock showed."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from offnominal.errors import InputError
from offnominal.words import DAY, SECOND

_MONTHS = [
    *("jan|j[äa]n|ene|gen|янв", "f[eé][bv]|фев", "m[aä]r(?:ch|[sz]|zo|ço|ts)?$|mrz|mrt|maa|мар", "a[pvb]r|апр"),
    *("ma[yigj]|mei|ма[йя]", "jun|juin|giu|июн", "jul|juil|lug|июл", "aug|ao[uû]|ago|авг", "se[pt]|сен"),
    *("o[cktu]t|окт", "nov|ноя", "d[eéi][czs]|дек"),
]
_WORD = "[A-Za-zäéûçа-я]{3,10}"
_WEEKDAY = rf"(?:{_WORD}[.,]* +|D?T#)??"
_DATE = (
    rf"(?P<a>[0-9]{{4}}|[0-9]{{1,2}}|{_WORD})(?:st|nd|rd|th)?(?:[-/. 年]+| de )(?P<b>[0-9]{{1,2}}|{_WORD})"
    r"(?:st|nd|rd|th)?(?:[-/., 月]+| de )(?P<c>[0-9]{4}|[0-9]{1,2})[.日]?"
)
_CLOCK = (
    r"(?P<H>[0-9]{1,2})(?:[-:.h](?P<M>[0-9]{1,2})(?:[-:.](?P<S>[0-9]{1,2})(?P<f>[.,:][0-9]+)?)?)?"
    r"(?:[ \u00a0\u202f]?(?P<p>[AaPp]\.? ?[Mm]\.?))?"
)
_PACKED = r"(?P<H>[0-9]{2})(?P<M>[0-9]{2})(?:(?P<S>[0-9]{2})(?P<f>\.[0-9]+)?)?"
_ZONE = (
    r"(?: *(?P<z>Z|(?:UTC|GMT)? ?[-+][0-9]{1,2}(?::?[0-9]{2})?|[A-Z]{3,5}|[A-Z][a-z]+/[A-Za-z_/]+)(?: UTC|\[.*\])?)?"
)
_SHAPES = [
    re.compile(f"^{shape}$")
    for shape in (
        rf"{_WEEKDAY}{_DATE}(?:(?:[-T_ ,:@]+| at ){_CLOCK}{_ZONE})?",
        rf"(?P<a>(?:19|20)[0-9]{{2}})(?P<b>0[1-9]|1[0-2])(?P<c>[0-3][0-9])(?:[-T_ ]?{_PACKED}{_ZONE})?",
        rf"(?P<a>(?:19|20)[0-9]{{2}})(?P<b>0[1-9]|1[0-2])(?P<c>[0-3][0-9])[T ]{_CLOCK}{_ZONE}",
        rf"(?P<a>[0-9]{{1,2}})(?P<b>{_WORD})(?P<c>[0-9]{{4}}|[0-9]{{2}})(?:[ :]{_CLOCK}{_ZONE})?",
        rf"{_WEEKDAY}(?P<a>{_WORD}) +(?P<b>[0-9]{{1,2}}) {_CLOCK}{_ZONE} (?P<c>[0-9]{{4}})",
        rf"{_CLOCK},? +{_DATE}{_ZONE}",
    )
]
TIME_OF_DAY = re.compile(rf"(?:[0-9]+:[0-9]{{2}}[-0-9:.,]*|[0-9]{{1,2}}\.[0-9]{{2}}\.[0-9]{{2}})[^0-9]*{_ZONE}")
_DIGITS = re.compile("[0-9]{2}")
ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
FORMAT_OPTION = "--time-format (time_format=)"


def _month(word: str) -> int | None:
    return next((number for number, name in enumerate(_MONTHS, 1) if re.match(name, word.lower())), None)


def match(text: str) -> re.Match[str] | None:
    """The parts of a date with or without a time of day, if the text is one."""
    for shape in _SHAPES if 6 <= len(text) <= 64 and _DIGITS.search(text) else ():
        if (found := shape.match(text)) and all(part.isdigit() or _month(part) for part in found.group("a", "b")):
            a, b, c = found.group("a", "b", "c")
            return found if (len(a) == 4 or len(c) > 1) and (a.isdigit() or b.isdigit()) else None
    return None


@lru_cache(maxsize=4096)
def is_stamp(text: str) -> bool:
    """Eight or more bare digits may be a date, but are more often a count."""
    return not text.replace(".", "", 1).isdigit() and bool(match(text) or (":" in text and TIME_OF_DAY.fullmatch(text)))


def no_format(text: str | None) -> InputError:
    return InputError(f'{FORMAT_OPTION}: "{text}" is not a format such as "%d/%m/%Y %H:%M:%S".')


def fits(texts: pl.Series, time_format: str) -> bool:
    return bool(_by_format(texts, time_format)["wall"].count())


def _own_order(found: re.Match[str]) -> str | None:
    if not found["a"].isdigit():
        return "mdy"
    return "ymd" if len(found["a"]) == 4 else None if found["b"].isdigit() else "dmy"


def order_of(time_format: str | None) -> str | None:
    order = "".join(re.findall("%-?([dmy])", (time_format or "").replace("%Y", "%y")))
    return order if order in ORDERS and not (time_format or "").startswith("%Y") else None


def format_of(found: re.Match[str], order: str | None) -> str:
    """The strptime format of stamps that look like this one."""
    codes = {"H": "%I" if found["p"] else "%H"} if "p" in found.re.groupindex else {"H": "%H"}
    codes |= {"M": "%M", "S": "%S", "f": "%.f", "p": "%p", "z": "%z"}
    for group, role in zip("abc", _own_order(found) or order or "dmy"):
        codes[group] = "%b" if not found[group].isdigit() else "%Y" if len(found[group]) == 4 else f"%{role}"
    text = found.string
    for group in sorted((group for group, part in found.groupdict().items() if part), key=found.start, reverse=True):
        text = text[: found.start(group)] + codes[group] + text[found.end(group) :]
    return text


def wall_times(texts: pl.Series, order: str | None, time_format: str | None = None) -> pl.DataFrame:
    """Columns `wall` (null where unreadable) and `zone` (as written, or null)."""
    done = pl.DataFrame({"text": texts}).with_columns(
        wall=pl.lit(None, pl.Datetime("us")), zone=pl.lit(None, pl.String)
    )
    left, tried = texts, set[object]()
    for attempt in range(12):
        # Polars parses the commonest format quickly. What it leaves goes through the pattern of its shape.
        examples = (found for text in left.drop_nulls().head(200) if (found := match(text)))
        found = next((found for found in examples if found.re not in tried), None)
        if time_format and not attempt:
            read = _by_format(left, time_format)
        elif not found:
            break
        elif (quick := format_of(found, order)) not in tried and attempt < 3:
            tried.add(quick)
            read = _by_format(left, quick)
        else:
            tried.add(found.re)
            read = _by_shape(left, found.re, order)
        if len(left) == len(texts):
            done = done.with_columns(read)
        else:
            rows = done["wall"].is_null().arg_true()
            done = done.with_columns(done[name].scatter(rows, read[name]) for name in ("wall", "zone"))
        if done["wall"].null_count() == texts.null_count():
            break
        left = texts.filter(done["wall"].is_null())
    return done.drop("text")


def _by_format(texts: pl.Series, time_format: str) -> pl.DataFrame:
    form = re.sub(r"\.%f", "%.f", time_format).replace("%z", "%#z").replace("%f", "%6f")
    if re.search("%[HI]", form) and "%M" not in form:
        texts, form = texts + ":0", form + ":%M"
    repeats = texts.head(100).n_unique() < 50
    try:
        wall = texts.str.to_datetime(form, time_unit="us", strict=False, cache=repeats)
    except pl.exceptions.PolarsError:
        raise no_format(time_format) from None
    zone = pl.lit("Z" if getattr(wall.dtype, "time_zone", None) else None, pl.String)
    stamp = pl.col("wall").dt.replace_time_zone(None)
    # %Y takes "24" for the year 24.
    return pl.DataFrame({"wall": wall}).select(pl.when(stamp >= pl.datetime(1000, 1, 1)).then(stamp), zone=zone)


def _by_shape(texts: pl.Series, shape: re.Pattern[str], order: str | None) -> pl.DataFrame:
    distinct = texts.unique().alias("text")
    parts = distinct.str.extract_groups(shape.pattern).struct.unnest()
    words = pl.concat([parts["a"], parts["b"]]).unique().drop_nulls()
    numbers = {word: int(word) if word.isdigit() else _month(word) for word in words}
    a, b = (pl.col(group).replace_strict(numbers, default=None, return_dtype=pl.Int64) for group in "ab")
    c, hour, minute, second = (pl.col(group).cast(pl.Int64) for group in "cHMS")
    named_a, named_b = (pl.col(group).str.contains("^[^0-9]") for group in "ab")
    year_first = ~named_a & ((a > 999) | (pl.lit(order == "ymd") & (c < 100)))
    month_first = named_a | (~year_first & ~named_b & pl.lit(order == "mdy"))
    year = pl.when(year_first).then(a).otherwise(c)
    year = year + pl.when(year < 70).then(2000).when(year < 100).then(1900).otherwise(0)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    date = pl.format("{}-{}-{}", year, pl.when(month_first).then(a).otherwise(b), day)
    if "p" in parts.columns:
        half = pl.col("p").str.contains("^[Pp]").cast(pl.Int64)
        hour = pl.when(half.is_not_null() & (hour <= 12)).then(hour % 12 + 12 * half).otherwise(hour)
    seconds = (hour.fill_null(0) * 60 + minute.fill_null(0)) * 60 + second.fill_null(0)
    fraction = pl.col("f").str.slice(1, 6).str.pad_end(6, "0").cast(pl.Int64).fill_null(0)
    sound = (seconds * SECOND <= DAY) & (minute.fill_null(0) < 60) & (second.fill_null(0) <= 60)
    midnight = date.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    wall = pl.when(sound).then(midnight + pl.duration(microseconds=seconds * SECOND + fraction))
    read = parts.select(distinct, wall=wall, zone="z")
    return texts.to_frame("text").join(read, on="text", how="left", maintain_order="left").drop("text")


@dataclass
class DateOrder:
    """What one file shows of whether 03/04/24 has the day, the month or the year first."""

    order: str | None = None
    example: re.Match[str] | None = None  # None while no stamp needs an order
    dates: dict[str, pl.Series] = field(default_factory=dict)  # under each order, the times where the date changes

    def needed(self, texts: pl.Series) -> bool:
        found = next(filter(None, map(match, texts.drop_nulls())), None)
        self.example = self.example or (found if found and not _own_order(found) else None)
        return self.example is not None

    def see(self, texts: pl.Series) -> None:
        assert self.example
        texts = texts.drop_nulls()
        date = texts.str.head(self.example.end("c") + 1)
        turns = texts.filter((date != date.shift(1)).fill_null(True) | (date != date.shift(-1)).fill_null(True))
        for order in list(ORDERS)[: 2 if len(self.example["c"]) == 4 or self._dotted else 3]:
            walls = wall_times(turns, order)["wall"].to_physical()
            self.dates[order] = pl.concat([self.dates[order], walls]) if order in self.dates else walls
        # One damaged stamp must not settle it, and a day past the 12th shows at its start and its end.
        first, second, *_ = sorted(self.dates, key=lambda order: self.dates[order].null_count())
        if self.dates[second].null_count() > self.dates[first].null_count() + 1:
            self.order = first

    @property
    def _dotted(self) -> bool:
        return bool(self.example and self.example.string[self.example.end("a")] == ".")

    def _possible(self) -> list[str]:
        fewest = min(walls.null_count() for walls in self.dates.values())
        return [order for order, walls in self.dates.items() if walls.null_count() == fewest]

    def follow_midnights(self) -> None:
        """Take the order under which the rows run on through midnight, where any other has them leap by months."""
        if self.order or not self.dates:
            return
        steps = {order: self.dates[order].drop_nulls().diff().abs().drop_nulls() for order in self._possible()}
        leaps = {order: (step > 20 * DAY).sum() for order, step in steps.items()}
        best, *others = sorted(leaps, key=leaps.__getitem__)
        for other in others:
            near = DAY if "ymd" in (best, other) else DAY // 2  # daily rows look like monthly ones
            if leaps[best] == leaps[other] or not ((steps[best] <= near) & (steps[other] > 20 * DAY)).any():
                return
        self.order = best

    @staticmethod
    def across(files: list[DateOrder]) -> str | None:
        """The order under which daily files follow one another."""
        unsettled = [file for file in files if file.dates and not file.order]
        together = DateOrder()
        for order in ORDERS if len(unsettled) > 1 else ():
            if all(order in file.dates for file in unsettled):
                together.dates[order] = pl.concat([file.dates[order] for file in unsettled])
        if "dmy" in together.dates:  # in any order of files, one of the two sortings is the true one
            for order in together.dates:
                rows = together.dates[order].arg_sort()
                trial = DateOrder(dates={name: walls[rows] for name, walls in together.dates.items()})
                trial.follow_midnights()
                if trial.order == order:
                    return order
        return None

    def settle(self, file: str, hint: str | None) -> None:
        """Decide once the whole file is seen. The hint comes from other files, or from a model."""
        if self.order or not self.example:
            return
        possible = self._possible()
        plain = [order for order in possible if order != "ymd"]
        if hint in possible or len(plain) == 1 or self._dotted:
            self.order = hint if hint in possible else plain[0]
        elif not self.dates["dmy"].equals(self.dates["mdy"]):
            day_first, month_first = (format_of(self.example, order) for order in plain)
            raise InputError(
                f'{file}: "{self.example.string}" may have the day or the month first, and no date in the file says '
                f'which. Give {FORMAT_OPTION} as "{day_first}" or "{month_first}".'
            )
