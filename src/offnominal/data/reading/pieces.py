"""A block of cells to timed readings, with a tally of what they held."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from offnominal.data.reading import stamps, vocabulary
from offnominal.data.reading.blocks import MOST_TAGS, Block, too_many
from offnominal.data.reading.columns import TimeSource
from offnominal.data.reading.header import is_time_name, tidy
from offnominal.data.reading.layout import Layout, Reading
from offnominal.data.reading.times import Times, read_times
from offnominal.data.reading.values import HUGE, Values, as_text, read_values
from offnominal.errors import InputError

JOINT = "\x1f"  # between the parts of a tag's name, until the whole source shows which of them are needed
_NAN = float("nan")


@dataclass
class Tally:
    """What a tag's cells held, which decides between numbers and text."""

    numbers: int = 0
    fractions: int = 0
    states: int = 0
    bad: int = 0  # with the states, which are bad readings of a numeric tag

    def add(self, other: Tally) -> None:
        vars(self).update({name: mine + getattr(other, name) for name, mine in vars(self).items()})

    @property
    def is_text(self) -> bool:
        return self.states > self.numbers and not self.fractions


@dataclass
class Piece:
    """Rows in the file's order: `time` and the tallies' tags if wide, or `time`, `tag`, `number` and `word`."""

    times: Times
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    long: bool = False
    words: dict[str, pl.Series] = field(default_factory=dict)
    tallies: dict[str, Tally] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    bad_words: Counter[tuple[str, str]] = field(default_factory=Counter)  # by tag and word
    states: list[tuple[str, str]] = field(default_factory=list)  # the first few, by tag
    skipped: list[tuple[str, int]] = field(default_factory=list)  # the first place and count of rows left out
    broken: list[tuple[str, int]] = field(default_factory=list)  # the same, of readings with an unreadable time
    notices: list[str] = field(default_factory=list)


def convert(
    block: Block, cells: pl.DataFrame, layout: Layout, order: str | None, timezone: str | None, tally: bool = True
) -> Piece:
    header = block.header
    keys = _keys(cells, layout) if layout.keys else None
    if keys is not None and tally and (found := int(keys.approx_n_unique() or 0)) > 1.1 * MOST_TAGS:  # type: ignore[arg-type]
        raise too_many(header.file, round(found, -3), "tags or more", MOST_TAGS)
    clocks = {}
    for source in layout.times:
        column = source.of(cells, header)
        clocks[source] = read_times(
            column, source.count, order, source.time_format, timezone, block.place, keys, source.zones(cells)
        )
    piece = Piece(clocks[layout.times[0]], long=keys is not None or len(clocks) > 1)
    piece.times = piece.times._replace(in_fold=any(times.in_fold for times in clocks.values()))
    parts, timed = [], defaultdict(list)
    for reading in layout.readings:
        timed[reading.time].append(reading)
    for source, times in clocks.items():
        if times.kind != piece.times.kind:
            raise InputError(f'{header.file}: "{source.main.name}" holds another kind of time than the first column.')
        readings = timed[source]
        rows, time, tags = cells, times.stamps.alias("time"), keys
        kept = time.is_not_null()
        if time.has_nulls():
            _account_for(piece, block, cells, ~kept, source, readings, order, bool(len(clocks) > 1))
        if keys is not None:
            kept &= keys.is_not_null()
        if not kept.all():
            used = rows if len(clocks) == 1 else _only(rows, readings)
            rows, time, tags = used.filter(kept), time.filter(kept), None if keys is None else keys.filter(kept)
        if piece.long:
            parts += [_long(piece, block, rows, time, tags, reading) for reading in readings]
        else:
            _wide(piece, block, rows, time, readings, tally)
    if piece.long:
        piece.frame = pl.concat(parts)
    if tally and piece.long:
        _tally_long(piece)
        if layout.unit and keys is not None:
            pairs = pl.DataFrame({"tag": keys, "unit": as_text(layout.unit.of(cells))}).filter(kept).drop_nulls()
            piece.units |= dict(pairs.unique("tag").iter_rows())
    if tally:
        for reading in layout.readings if keys is None else ():
            piece.units.setdefault(reading.name, "".join(header.units[reading.columns[0].at :][:1]))
    return piece


def _only(cells: pl.DataFrame, readings: list[Reading]) -> pl.DataFrame:
    """The columns that the readings use, which is far less to filter."""
    used = [column for reading in readings for column in reading.columns]
    used += [reading.quality.column for reading in readings if reading.quality]
    return pl.DataFrame([column.of(cells) for column in dict.fromkeys(used)])


def _keys(cells: pl.DataFrame, layout: Layout) -> pl.Series:
    *places, name = (as_text(column.of(cells)) for column in layout.keys)
    marker = name.str.starts_with("$") & name.str.ends_with("$")  # of a logger's start or stop
    name = name.set(marker, None) if marker.any() else name
    for place in reversed(places):
        name = place.fill_null("") + JOINT + name
    return name.alias("tag")


def _account_for(
    piece: Piece, block: Block, cells: pl.DataFrame, untimed: pl.Series, source: TimeSource, readings: list[Reading],
    order: str | None, paired: bool,
) -> None:  # fmt: skip
    """Rows with no time are blank, remarks such as a repeated header or a total, or readings that are lost."""
    rows, places = cells.filter(untimed), untimed.arg_true()
    values = pl.DataFrame([column.of(rows) for reading in readings for column in reading.columns]).cast(pl.String)
    stamp = as_text(source.main.of(rows)).fill_null("")
    filled = values.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().fill_null(False)
    numeric = values.select(pl.any_horizontal(pl.all().str.contains(r"^ *[-+]?[.,]?[0-9]"))).to_series()
    attempt = (stamp == "") | (stamp.str.count_matches("[0-9]") > 3) & ~stamp.str.contains("^[^0-9]{12}")
    lost = numeric.fill_null(False) & attempt
    timed = (~untimed).arg_true()
    if len(timed) and cells.height - timed[-1] < 12:  # totals under the readings
        lost &= (places < timed[-1]) | (stamp != "")
    if (remarks := ~lost & (filled | (stamp != ""))).any() and not paired:
        piece.skipped.append((block.place(places.filter(remarks)[0]), int(remarks.sum())))
    # A header by another name is no remark: what follows it may be other tags.
    named = stamp.is_in([name for name in stamp.unique() if is_time_name(name)]) & filled & ~numeric.fill_null(False)
    named &= places.is_between(timed[0], timed[-1]) if len(timed) else False
    if named.any() and not any(tidy(name) in source.main.name for name in stamp.filter(named)):
        raise InputError(f"{block.place(places.filter(named)[0])}: another table begins here. Give each its own file.")
    if lost.any():
        text = source.of(rows.filter(lost).head(1), block.header).cast(pl.String)[0] or stamp.filter(lost)[0]
        place = f'{block.place(places.filter(lost)[0])}: "{tidy(text)[:60]}" cannot be read as a time'
        if order and any(stamps.wall_times(pl.Series([text]), other)["wall"].count() for other in stamps.ORDERS):
            raise InputError(f"{place} with the {stamps.ORDERS[order]}. Check the dates and {stamps.FORMAT_OPTION}.")
        piece.broken.append((place, int(lost.sum())))


def _read(piece: Piece, block: Block, column: pl.Series, tags: pl.Series, bad: pl.Series | None) -> Values:
    if bad is not None and column.dtype == pl.String:
        column = column.set(bad, None)
    number, word, odd = read_values(column, tags, block.header.decimal, block.header.separator)
    if odd is not None:
        _note(piece, block, odd)
    return Values(_marked(number, bad), word)


def _marked(number: pl.Series, bad: pl.Series | None) -> pl.Series:
    wild = (number.abs() >= HUGE) & number.is_not_nan()
    bad = wild.fill_null(False) if bad is None else bad | wild.fill_null(False)
    return number.set(bad, _NAN) if bad.any() else number


def _note(piece: Piece, block: Block, odd: pl.DataFrame) -> None:
    """Keep what the cells that were no plain numbers say of their tags."""
    words = odd.filter(pl.col("word").is_not_null() | pl.col("number").is_nan())
    sums = words.group_by("tag").agg(
        states=pl.col("len").filter("state").sum(), switches=pl.col("len").filter(pl.col("number").is_finite()).sum()
    )
    for tag, states, switches in sums.iter_rows():
        piece.tallies.setdefault(tag, Tally()).add(Tally(numbers=-switches, states=states))
    piece.states += words.filter("state").select("tag", "text").head(1000).rows()
    shown = words.filter(pl.col("number").is_nan()).group_by("tag", maintain_order=True).head(3)
    piece.bad_words.update({(tag, text): times for tag, text, times in shown.select("tag", "text", "len").iter_rows()})
    for tag, unit in odd.select("tag", "unit").drop_nulls().unique(maintain_order=True).iter_rows():
        if piece.units.setdefault(tag, unit) != unit:
            raise InputError(
                f'{block.header.file}: "{tag}" is written in both {piece.units[tag]} and {unit}. Export raw values.'
            )
    for cell, number in odd.filter("doubt").head(1).select("text", "number").iter_rows():
        piece.notices.append(f'{block.header.file}: no cell shows the decimal mark; "{cell}" was read as {number:g}.')


def _long(
    piece: Piece, block: Block, cells: pl.DataFrame, time: pl.Series, keys: pl.Series | None, reading: Reading
) -> pl.DataFrame:
    tags = pl.repeat(reading.name, len(time), eager=True) if keys is None else keys
    tags = tags + f".{reading.name}" if keys is not None and reading.name else tags
    tags = tags.cast(pl.Categorical)
    column, *others = (column.of(cells) for column in reading.columns)
    for other in others:
        column = as_text(column).fill_null(as_text(other))
    number, word, _ = _read(piece, block, column, tags, reading.quality.bad(cells) if reading.quality else None)
    frame = pl.DataFrame({"time": time, "tag": tags, "number": number})
    return frame.with_columns(word=pl.lit(None, pl.String) if word is None else word)


def _tally_long(piece: Piece) -> None:
    number = pl.col("number")
    sums = piece.frame.group_by("tag", maintain_order=True).agg(
        numbers=number.is_finite().sum(),
        fractions=(number % 1 > 0).filter(number.is_finite()).sum(),
        bad=number.is_nan().sum(),
    )
    noted, piece.tallies = piece.tallies, {}
    for tag, numbers, fractions, bad in sums.iter_rows():
        piece.tallies[tag] = Tally(numbers, fractions, 0, bad)
        piece.tallies[tag].add(noted.get(tag, Tally()))


def _wide(
    piece: Piece, block: Block, cells: pl.DataFrame, time: pl.Series, readings: list[Reading], tally: bool
) -> None:
    columns: dict[str, pl.Series] = {}
    bad: dict[str, pl.Series] = {}
    every, dtypes = cells.get_columns(), cells.dtypes
    kinds = {reading.name: type(dtypes[reading.columns[0].at]) for reading in readings}
    for reading in readings:
        column = every[reading.columns[0].at]
        if reading.name in columns and not column.equals(columns[reading.name]):
            raise InputError(f'{block.header.file}: two columns are named "{reading.name}", and differ. Rename one.')
        columns[reading.name] = column
        if reading.quality and (marks := reading.quality.bad(cells)).any():
            bad[reading.name] = marks
    labelled = {name for name, kind in kinds.items() if kind is pl.Categorical or kind is pl.Enum}
    texts = [name for name, kind in kinds.items() if kind is pl.String or name in labelled]
    if texts:  # read as one column, which costs the same however many tags there are
        rows = len(time)
        stacked = pl.concat([columns[name].cast(pl.String).alias("") for name in texts], rechunk=False)
        tags = pl.Series(texts).cast(pl.Categorical).gather(np.repeat(np.arange(len(texts), dtype=np.uint32), rows))
        blank = pl.repeat(False, rows, eager=True)
        judged = pl.concat([bad.get(name, blank).alias("") for name in texts]) if bad else None
        number, word, _ = _read(piece, block, stacked, tags, judged)
        for place, name in enumerate(texts):
            columns[name] = number.slice(place * rows, rows)
            if word is not None and (part := word.slice(place * rows, rows)).count():
                piece.words[name] = part.rechunk()
    typed = [column if kinds[name] is pl.Float64 else read_values(column).number for name, column in columns.items()]
    numbers = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(typed)])
    nans = dict.fromkeys(columns, 0)
    for place, (name, total) in enumerate(zip(columns, numbers.sum().row(0))):
        if name in bad or not abs(total) < HUGE:
            column = _marked(numbers.to_series(place), bad.get(name))
            numbers.replace_column(place, column)
            nans[name] = int(column.is_nan().sum())
    if tally:
        sample = numbers[:: len(time) // 200 + 1].to_numpy()
        fractions = (sample % 1 > 0).sum(axis=0).tolist()
        noted, piece.tallies = piece.tallies, {}
        for (name, lost), nulls, fraction in zip(nans.items(), numbers.null_count().row(0), fractions):
            piece.tallies[name] = Tally(len(time) - nulls - lost, fraction, 0, lost)
            if name in labelled:
                piece.tallies[name] = Tally(states=lost + 1, bad=lost + 1)
            elif name in noted:
                piece.tallies[name].add(noted[name])
    piece.frame = numbers.insert_column(0, time)


def unit_in(name: str) -> str:
    """The unit that ends a name such as "Level [m]" or "Oven °C"."""
    found = re.search(r"[\[(]([^\[\]()]+)[\])]$|(?:, | )([°µ%]\S*|(?<=, )\S+)$", name)
    unit = (found[1] or found[2]).strip() if found else ""
    return unit if vocabulary.UNIT.fullmatch(unit) else ""
