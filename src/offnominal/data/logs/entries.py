"""A text log to a table of fields, with a row for each entry."""

import polars as pl

from offnominal.data.logs.layout import FIELD, FORMAT_HINT, LogLayout, playing
from offnominal.data.logs.stamps import CLOCK, STAMPS, literal, pattern_of
from offnominal.data.reading.sources import File
from offnominal.data.reading.text import Text
from offnominal.errors import InputError

LONGEST_LINE = 2000  # characters kept of a line, its wrapped parts included
_MOST_FIELDS = 6  # before the time


def text_lines(file: File, most: int | None = None) -> pl.Series:
    """The lines that are not blank."""
    lines: list[bytes] = []
    for _, data in Text(file).spans():
        lines += data[: most and most * LONGEST_LINE].splitlines()[:most]
        if most:
            break
    texts = pl.Series(lines, dtype=pl.Binary).cast(pl.String, strict=False).str.head(LONGEST_LINE)
    return plain(texts.filter(texts.str.contains(r"\S")))


def plain(texts: pl.Series) -> pl.Series:
    """Without a terminal's colours, and with one spelling of each accent and space."""
    if not texts.str.contains(r"[^\x00-\x1a\x1c-\x7f]").any():
        return texts
    return texts.str.replace_all(r"\x1b\[[0-9;]*m", "").str.normalize("NFC").str.replace_all(r"\p{Zs}", " ")


def has_header(head: pl.Series) -> bool:
    """Whether a delimited file begins with names, where it might begin with an entry."""
    return not head.head(5).str.contains(rf"{CLOCK}|^\W?\d{{10}}").all()


def entries(place: str, lines: pl.Series, layout: LogLayout) -> pl.DataFrame:
    """A line with no time is the wrapped rest of the message before it."""
    pattern, loose = _said(layout) if layout.format else (_guess(lines), None)
    if not pattern or not lines.str.contains(pattern).any():
        problem = f'no line fits the format "{layout.format}"' if pattern else "the lines have no date and time"
        raise InputError(f"{place}: {problem}. {FORMAT_HINT}")
    fields = lines.str.extract_groups(pattern).struct.unnest()
    if loose and fields.to_series().has_nulls():
        rest = lines.str.extract_groups(loose).struct.unnest()
        fields = fields.with_columns(fields[field.name].fill_null(field) for field in rest)
    return _unwrapped(fields, lines, _message(fields.columns))


def _message(names: list[str]) -> str:
    return (playing("message", names) or names[-1:])[0]


def _said(layout: LogLayout) -> tuple[str, str | None]:
    """The pattern of a line in the user's format, and that of one which only fits it as far as the time."""
    pieces = FIELD.split((layout.format or "").strip())
    literals, names, formats = [*map(literal, pieces[::3])], pieces[1::3], pieces[2::3]
    if len(set(names)) < max(len(names), 2) or not all(name.isidentifier() for name in names):
        raise InputError(
            f'The log format "{layout.format}" needs two or more fields, each with a name of its own. {FORMAT_HINT}'
        )
    times, message = playing("time", names), _message(names)
    pattern, loose = "^" + literals[0], None
    for name, time_format, after in zip(names, formats, literals[1:]):
        field = r"\S.*?"
        if time_format:
            field = pattern_of(time_format)
        elif name in times:
            field = r"\d\S*" if len(times) > 1 else "|".join([*STAMPS, r"\d[-\d:./T]{5,}"])
        pattern += f"(?P<{name}>{field})"
        if (time_format or name in times) and names.index(name) < names.index(message):
            loose = rf"{pattern}(?:{after}|\s|$)(?P<{message}>.*)"
        pattern += after
    return pattern + r"\s*$", loose


def _guess(lines: pl.Series) -> str | None:
    """The pattern under which most lines have a stamp after the same number of fields."""
    sample, merits = lines.gather_every(len(lines) // 500 + 1), {}
    openings = sample.str.head(4).str.replace_all(r"\d", "9")
    for stamp in STAMPS:
        for fields in range(_MOST_FIELDS + 1) if sample.str.contains(stamp).any() else ():
            # A stamp inside a word, as in ts=..., counts for less: wrapped lines hold those too.
            for lead, weight in (("", 2), (r"\S*?[:=|;,>*\"']", 1)):
                before = rf"^(?P<before>(?:\S+\s+){{{fields}}}{lead})[\[(]?"
                pattern = rf"{before}(?P<time>{stamp})(?:[\"']?[\]),;:|\s]+|$)(?P<message>.*)"
                fits = sample.str.contains(pattern)
                # Where most lines that begin alike lack it, it is only a time that some messages mention.
                if fits.any() and 2 * fits.sum() > openings.is_in(openings.filter(fits).implode()).sum():
                    merits[pattern] = weight * fits.sum()
    return max(merits, key=merits.__getitem__, default=None)


def _unwrapped(fields: pl.DataFrame, lines: pl.Series, message: str) -> pl.DataFrame:
    fits = fields.to_series().is_not_null()
    if fits.all():
        return fields
    whole = pl.DataFrame({"entry": fits.cum_sum(), "text": fields[message].fill_null(lines)})
    joined = whole.filter(pl.col("entry") > 0).group_by("entry", maintain_order=True).agg(pl.col("text").str.join(" "))
    return fields.filter(fits).with_columns(joined["text"].alias(message))
