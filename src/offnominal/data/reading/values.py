"""Cells to numbers, switches, text states and bad readings."""

from typing import NamedTuple

import polars as pl

from offnominal.data.reading import vocabulary
from offnominal.data.table import BAD_STATE

HUGE = 1e30  # loggers write the largest float for a failed reading
_SHOWS = {  # cells that can be read with only this decimal mark
    mark: rf"^[-+]?(([0-9]{{4,}}|0?)[{mark}][0-9]+|[0-9]+[{mark}]([0-9]{{1,2}}|[0-9]{{4,}}|[0-9]+[eE][-+]?[0-9]+)|"
    rf"[0-9]{{1,3}}([{other}' ][0-9]{{2,3}})+[{mark}][0-9]+|[0-9]{{1,3}}([{other}][0-9]{{3}}){{2,}})$"
    for mark, other in (".,", ",.")
}
_ACCOUNTING_MINUS = r"^(?:\(([0-9][0-9.,' ]*)\)|([0-9][0-9.,' ]*)-)$"  # (8.5) and 8.5-
_WITH_UNIT = r"^([-+]?[0-9][0-9.,' ]*?) *([%°].{0,3}| [^0-9 ].{0,7})$"


class Values(NamedTuple):
    number: pl.Series  # NaN for every word but a switch's
    word: pl.Series | None = None  # the cells that a text tag would keep
    odd: pl.DataFrame | None = None  # each distinct cell that is no plain number, as `_described`, with its count


def decimal_mark(texts: pl.Series) -> str:
    """The decimal mark that most of the cells show, or none if they leave it open."""
    point, comma = (texts.str.contains(shows).sum() for shows in _SHOWS.values())
    return "." if point > comma else "," if comma else ""


def as_text(column: pl.Series) -> pl.Series:
    """Cells without padding; blank ones are null."""
    if column.dtype.is_float():
        return column.cast(pl.String).str.strip_suffix(".0")
    texts = column.cast(pl.String).str.strip_chars()
    return texts.set(blank, None) if (blank := texts == "").any() else texts


def as_states(number: pl.Series, word: pl.Series | None = None) -> pl.Series:
    """The readings of a text tag."""
    texts = as_text(number).set(number.is_nan().fill_null(False), BAD_STATE)
    return texts if word is None else word.fill_null(texts).alias(number.name)


def read_values(column: pl.Series, tags: pl.Series | None = None, decimal: str = "", separator: str = "") -> Values:
    """Read the cells of one tag or of many. `decimal` is the file's mark, which a tag's own cells may overrule."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return Values(column.cast(pl.Float64))
    if column.dtype == pl.Duration:
        return Values(column.dt.total_microseconds() / 1e6)
    texts = column.cast(pl.String)
    if not decimal and (commas := texts.filter(texts.str.contains(",", literal=True))).len():
        decimal = decimal_mark(pl.concat([commas.head(5000), texts.head(5000)]).str.strip_chars())
    plain = (texts.str.replace(",", ".", literal=True) if decimal == "," else texts).cast(pl.Float64, strict=False)
    if plain.null_count() > len(plain) / 2 and texts.head(100).str.ends_with(" ").any():
        return read_values(as_text(texts), tags, decimal, separator)
    odd = plain.is_null() & texts.is_not_null()
    if decimal == ",":
        odd |= texts.str.contains(".", literal=True).fill_null(False)
    if not odd.any():
        return Values(plain)
    rows = odd.arg_true()
    cells = pl.DataFrame({"cell": texts[rows], "tag": column.name if tags is None else tags[rows]})
    distinct = _described(cells.group_by("tag", "cell", maintain_order=True).len(), decimal, separator)
    read = cells.join(distinct, on=["tag", "cell"], how="left", maintain_order="left", nulls_equal=True)
    word = texts.clear(len(texts)).scatter(rows, read["word"]) if read["word"].count() else None
    return Values(plain.scatter(rows, read["number"]), word, distinct)


def _described(cells: pl.DataFrame, decimal: str, separator: str) -> pl.DataFrame:
    text, lower, digits = pl.col("text"), pl.col("text").str.normalize("NFKC").str.to_lowercase(), pl.col("digits")
    bare = text.str.normalize("NFKC").str.replace_many(["−", "’"], ["-", "'"])
    bare = bare.str.replace(_ACCOUNTING_MINUS, "-$1$2")
    cells = cells.with_columns(text=pl.col("cell").str.strip_chars().str.normalize("NFC")).with_columns(
        digits=bare.str.replace(_WITH_UNIT, "$1"), unit=text.str.extract(_WITH_UNIT, 2).str.strip_chars()
    )
    # "1 Running" is a state, and "1 bar" a reading.
    units = {unit: bool(vocabulary.UNIT.fullmatch(unit)) for unit in cells["unit"].drop_nulls().unique()}
    known = pl.col("unit").replace_strict(units, default=True, return_dtype=pl.Boolean)
    point, comma = (digits.str.contains(shows) for shows in _SHOWS.values())
    lead = (comma.cast(pl.Int64) - point.cast(pl.Int64)).sum().over("tag")
    usual = decimal == "," if decimal else separator != ","
    cells = cells.with_columns(
        comma=pl.when(comma | point).then(comma).when(lead != 0).then(lead > 0).otherwise(usual),
        doubt=(lead == 0) & pl.lit(not decimal) & digits.str.contains(r"^-?[0-9]{1,3},[0-9]{3}$"),
        switch=lower.replace_strict(vocabulary.SWITCHES, default=None, return_dtype=pl.Float64),
        nothing=lower.str.contains(f"^({vocabulary.NO_READING})$") | (text == ""),
    )
    pointed = pl.when("comma").then(digits.str.replace_many([".", ","], [",", "."])).otherwise(digits)
    grouped = pointed.str.contains(r"^[-+]?[1-9][0-9]{0,2}([,' ][0-9]{2})*([,' ][0-9]{3})+(\.[0-9]*)?$")
    number = pl.when(grouped).then(pointed.str.replace_all("[,' ]", "")).otherwise(pointed)
    cells = cells.with_columns(number=pl.when(known).then(number.cast(pl.Float64, strict=False)))
    worded = pl.col("number").is_null() & ~pl.col("nothing")
    blank = (text == "") & pl.lit(bool(separator))  # in a frame, the empty text is a bad state
    return cells.select(
        *("tag", "cell", "len", "text", "doubt"),
        number=pl.when(~blank).then(pl.coalesce("number", "switch", float("nan"))),
        word=pl.when(worded).then(text),
        unit=pl.when(pl.col("number").is_not_null()).then("unit"),
        state=worded & pl.col("switch").is_null() & ~lower.str.contains(f"^({vocabulary.STATUS})$"),
    )
