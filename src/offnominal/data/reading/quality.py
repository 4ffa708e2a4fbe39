"""Columns that say whether a reading is good."""

import re
from dataclasses import dataclass

import polars as pl

from offnominal.data.reading import vocabulary
from offnominal.data.reading.columns import Column
from offnominal.data.reading.values import as_text, read_values

_WORD = rf"(?P<word>{vocabulary.QUALITY_WORDS}|status)[\W_]*(?:code|flag)?"
_BESIDE = [re.compile(rf"(?i)(?P<tag>.*?)[\W_]*{_WORD}[\W_]*[0-9]*"), re.compile(rf"(?i){_WORD}[\W_]+(?P<tag>.+?)\)?")]
_OPC_GOOD = 192
_USUAL = [0.0, 1.0, 100.0, 128.0, 192.0]  # what one system or another writes for good


@dataclass(frozen=True)
class Quality:
    column: Column
    good: float | None = None  # the good code, where there are codes
    guessed: bool = False
    status: bool = False  # may hold alarm states too, which say nothing against the reading

    def bad(self, cells: pl.DataFrame) -> pl.Series:
        """Blank is good."""
        marks = self.column.of(cells)
        if self.good is None:
            texts = marks.cast(pl.String)
            distinct = texts.unique().drop_nulls()
            words = distinct.str.strip_chars().str.normalize("NFKC")
            bad = ~words.str.contains(f"(?i)^({vocabulary.GOOD}|0|{_OPC_GOOD}|)$")
            if self.status:
                bad &= words.str.contains(f"(?i)^({vocabulary.BAD}|{vocabulary.STATUS}|{vocabulary.NO_READING}|fault)$")
            return texts.is_in(distinct.filter(bad).implode()).fill_null(False)
        codes = _codes(marks)
        # In OPC the top bit of the low byte means good, and the rest are details.
        return (~(codes % 256 >= 128) | codes.is_nan() if self.good == _OPC_GOOD else codes != self.good).fill_null(
            False
        )


def _codes(marks: pl.Series) -> pl.Series:
    number = read_values(marks).number
    if marks.dtype != pl.String or not number.is_nan().any():
        return number
    hexadecimal = marks.str.extract("^ *0[xX]([0-9a-fA-F]{1,8}) *$").str.to_integer(base=16)
    return hexadecimal.cast(pl.Float64).fill_null(number)


def beside(name: str) -> tuple[str, bool] | None:
    """If the name could be a quality's: the name of its tag, and whether the word often means something else."""
    found = _BESIDE[0].fullmatch(name) or _BESIDE[1].fullmatch(name)
    return (found["tag"], found["word"].lower() in ("status", "q")) if found else None


def qualities(claims: list[tuple[Column, bool]], cells: pl.DataFrame) -> dict[Column, Quality]:
    """Those of the columns that hold qualities. Each comes with whether its name and place leave no doubt."""
    found, coded = {}, []
    for column, sure in claims:
        marks = column.of(cells)
        codes = _codes(marks).drop_nulls()
        if codes.len() and codes.is_finite().sum() * 2 > codes.len():
            codes = codes.drop_nans()
            opc = (codes == _OPC_GOOD).sum() * 4 > codes.len() and codes.n_unique() < 12
            if (codes == codes.round()).all() and (
                opc or (sure and codes.n_unique() < 30 and codes.is_in(_USUAL).any())
            ):
                coded.append((column, codes))
            continue
        words = as_text(marks.unique()).drop_nulls().str.to_lowercase()
        plain = words.str.contains(f"^(good.*|{vocabulary.BAD})$")
        if (sure and (plain.any() or not words.len() or words.str.contains(f"^({vocabulary.GOOD})$").any())) or (
            plain.any() and words.str.contains(f"^({vocabulary.GOOD}|{vocabulary.BAD}|{vocabulary.NO_READING})$").all()
        ):
            found[column] = Quality(column, status="status" in column.key)
    if coded:
        # One file keeps one convention, so a tag that is bad throughout is judged by the others.
        codes = pl.concat([codes.alias("") for _, codes in coded])
        usual, opc = codes.mode().min(), (codes % 256 == _OPC_GOOD).any() or codes.mode().min() == 128
        for column, _ in coded:
            if "questionable" in column.key:
                found[column] = Quality(column, 0)
            elif re.search("valid|isgood", column.key) and not opc:
                found[column] = Quality(column, 1)
            elif opc or "opc" in column.key:
                found[column] = Quality(column, _OPC_GOOD)
            else:
                found[column] = Quality(column, float(usual), guessed=codes.n_unique() > 1)  # type: ignore[arg-type]
    return found
