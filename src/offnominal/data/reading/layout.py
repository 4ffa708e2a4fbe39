"""The part that each column plays: time, tag, value, quality, unit or none."""

import re
from bisect import bisect
from dataclasses import dataclass, field

import polars as pl

from offnominal.data.reading import vocabulary
from offnominal.data.reading.blocks import MOST_TAGS, Header, too_many
from offnominal.data.reading.columns import Column, TimeSource, describe, named_column, time_sources
from offnominal.data.reading.quality import Quality, beside, qualities
from offnominal.data.reading.sources import NoReadings
from offnominal.data.table import ReadOptions
from offnominal.errors import InputError
from offnominal.words import count, listing


@dataclass(frozen=True)
class Reading:
    """One value in each row."""

    name: str  # of the tag; where rows name their tags, what is added to that name
    columns: tuple[Column, ...]  # the first that is not blank counts
    time: TimeSource
    quality: Quality | None = None


@dataclass
class Layout:
    readings: list[Reading]
    times: list[TimeSource]
    keys: list[Column] = field(default_factory=list)  # in long form: what tells tags of one name apart, then the name
    unit: Column | None = None
    understood: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def find_layout(header: Header, cells: pl.DataFrame, options: ReadOptions, remembered: ReadOptions) -> Layout:
    columns = describe(header, cells)
    chosen, tag, value = (
        named_column(columns, header.file, option, getattr(options, option), getattr(remembered, option))
        for option in ("time_column", "tag_column", "value_column")
    )
    sources = time_sources(columns, cells, header, chosen, (options.time_format, remembered.time_format))
    if not sources:
        names = listing([column.name for column in columns if column.name]) or "its columns"
        raise NoReadings(f"{header.file} has no time column among {names}. Name one with --time-column (time_column=).")
    timed = {column for source in sources for column in (*source.columns, source.zone)}
    layout = None if chosen else _paired(sources, _rest(columns, timed, sources, cells), cells)
    if layout is None:
        time = next((source for source in sources if chosen in source.columns), None) or min(sources, key=_doubt)
        timed -= {source.main for source in sources if source.count and source is not time}
        rest = _rest(columns, timed, sources, cells)
        rest = [column for column in rest if column in (tag, value) or not _is_other_time(column, time)]
        layout = _long(time, rest, cells, header, tag, value) or Layout(_wide(time, rest, cells), [time])
        layout.understood.insert(0, "time in " + listing([f'"{column.name}"' for column in time.columns]))
        used = {*rest, *time.columns, time.zone}
        if unused := [f'"{column.name}"' for column in columns if column.name and column not in used]:
            layout.understood.append(f"no tag in {listing(unused)}")
        rivals = [source.main.name for source in sources if source is not time and _doubt(source) == _doubt(time)]
        if rivals and not chosen:
            layout.notices.append(
                f'{header.file}: the time was taken from "{time.main.name}", and not from {listing(rivals)}. '
                "To choose, give --time-column (time_column=)."
            )
    if not layout.readings:
        raise NoReadings(f"{header.file} has times but no readings: no other column holds values.")
    if len(layout.readings) > MOST_TAGS:
        raise too_many(header.file, len(layout.readings), "tags", MOST_TAGS)
    judged = {reading.quality for reading in layout.readings if reading.quality}
    layout.understood += [count(len(judged), "quality column")] * bool(judged)
    if guess := next((quality for quality in judged if quality.guessed), None):
        layout.notices.append(f"{header.file}: the commonest quality code, {guess.good:g}, was taken as the good one.")
    return layout


def _doubt(source: TimeSource) -> tuple[bool, ...]:
    key = source.main.key
    unnamed = key and not source.template and not vocabulary.TIME.fullmatch(key)
    zoned = source.zone or (source.count and source.count[0] == "epoch")
    return source.columns[-1].holds == "dates", bool(unnamed), not zoned


def _rest(columns: list[Column], timed: set, sources: list[TimeSource], cells: pl.DataFrame) -> list[Column]:
    return [column for column in columns if column not in timed and not _is_clutter(column, sources, cells)]


def _is_clutter(column: Column, sources: list[TimeSource], cells: pl.DataFrame) -> bool:
    """Row numbers, empty margins, and the bookkeeping of a database that marks its own columns with "_"."""
    values = column.of(cells)
    if (
        values.dtype.is_nested()
        or values.dtype in (pl.Binary, pl.Object)
        or (column.holds, column.name) == ("nothing", "")
    ):
        return True
    if column.name in ("result", "table") and any(source.main.name == "_time" for source in sources):
        return True
    if column.holds != "numbers" or not vocabulary.ROW_NUMBER.fullmatch(column.key):
        return False
    steps = values.cast(pl.Float64, strict=False).drop_nulls().diff().abs()
    return (steps == 1).sum() > 0.8 * (len(steps) - 1) and bool(column.name or not column.at)


def _is_other_time(column: Column, time: TimeSource) -> bool:
    clock = bool(vocabulary.TIME.fullmatch(column.key) and re.match("time|date|epoch|unix|elapsed|ts$", column.key))
    return (clock and column.holds != "words") or (column.holds == "clocks" and not time.count)


def _paired(sources: list[TimeSource], rest: list[Column], cells: pl.DataFrame) -> Layout | None:
    """A time column before each tag."""
    starts, groups = [source.main.at for source in sources], [list[Column]() for _ in sources]
    for column in rest:
        groups[max(bisect(starts, column.at) - 1, 0)].append(column)
    if len(sources) < 2 or not all(groups) or groups[0][0].at < starts[0]:
        return None
    found = [_wide(source, group, cells) for source, group in zip(sources, groups)]
    named = [vocabulary.HAS_TIME.fullmatch(source.main.key) for source in sources]
    generic = [not group[0].name or vocabulary.VALUE.fullmatch(group[0].key) for group in groups]
    stems = [{source.main.key.replace(group[0].key, "")} for source, group in zip(sources, groups)]
    alike = len({re.sub("[0-9]", "", key) for stem in stems for key in stem}) == 1
    single = all(len(readings) == 1 for readings in found) and not sources[-1].count
    if not (alike or (single and (all(generic) or (all(named) and not _has_one_main(sources, groups))))):
        return None
    readings = []
    for source, group, unnamed in zip(sources, found, generic):
        for reading in group:
            name = source.main.name if unnamed and not vocabulary.TIME.fullmatch(source.main.key) else reading.name
            if (stem := re.sub(r"(?i)[\W_]*value ?y?$", "", name)) and source.main.name.startswith(stem):
                name = stem
            readings.append(Reading(name, reading.columns, source, reading.quality))
    return Layout(readings, sources, understood=["a time column beside each tag"])


def _has_one_main(sources: list[TimeSource], groups: list[list[Column]]) -> bool:
    """Whether a plainly named time is followed by others that merely note when something happened."""
    plain = [bool(vocabulary.TIME.fullmatch(source.main.key.rstrip("0123456789"))) for source in sources]
    return (
        plain[0]
        and not all(plain)
        and not all(source.main.key[:3] == group[0].key[:3] for source, group in zip(sources[1:], groups[1:]))
    )


def _wide(time: TimeSource, columns: list[Column], cells: pl.DataFrame) -> list[Reading]:
    by_key = {column.key: column for column in columns}
    marks = {column: mark for column in columns if (mark := beside(column.name))}
    bare = [column for column, (stem, _) in marks.items() if not stem]
    claims: dict[Column, list[Column]] = {}
    sure = []
    for place, column in enumerate(columns):
        if column in marks:
            stem, vague = vocabulary.key(marks[column][0]), marks[column][1]
            owner = by_key.get(stem) or by_key.get(stem + "value") if stem else None
            whole_row = bare == [column] and place in (0, len(columns) - 1)
            before = columns[place - 1 : place]
            claims[column] = [owner] if owner else [c for c in columns if c != column] if whole_row else before
            near = owner or (not stem and (len(bare) > 1 or len(columns) == 2 or column.holds == "words"))
            sure.append(bool(near) and not vague)
    found = qualities([claim for claim in zip(claims, sure) if claims[claim[0]]], cells)
    judged = {owner: quality for column, quality in found.items() for owner in claims[column]}
    readings = []
    for column in columns:
        if column not in found and not (time.main.name == "_time" and column.name == "_measurement"):
            name = column.name or f"column {column.at + 1}"
            if column in judged and marks[judged[column].column][0]:
                name = re.sub(r"(?i)(?<=.)[\W_]+value$", "", name)
            readings.append(Reading(name, (column,), time, judged.get(column)))
    return readings


def _rank(column: Column) -> int:
    return next(
        (rank for rank, names in enumerate(vocabulary.TAGS) if names.fullmatch(column.key)), len(vocabulary.TAGS)
    )


def _long(
    time: TimeSource,
    columns: list[Column],
    cells: pl.DataFrame,
    header: Header,
    tag: Column | None,
    value: Column | None,
) -> Layout | None:
    """Rows that name their tag: shown by the columns' names, or by times that repeat once for each name."""
    valued = [value] if value else [c for c in columns if vocabulary.VALUE.fullmatch(c.key) and c != tag]
    others = [c for c in columns if c not in valued and c != tag]
    marks = [c for c in others if vocabulary.QUALITY.fullmatch(c.key)]
    unit = next((c for c in others if vocabulary.UNITS.fullmatch(c.key) and _holds_units(c, cells)), None)
    labels = [
        c for c in others if c not in marks and c != unit and (c.holds == "words" or _rank(c) < len(vocabulary.TAGS))
    ]
    labels = sorted((c for c in labels if c.holds != "nothing"), key=lambda c: (c.holds != "words", _rank(c)))
    if not tag and not labels:
        return None

    def distinct(*more: Column) -> int:
        return sample.select(str(column.at) for column in (*time.columns, *more)).n_unique()

    sample = cells.filter(time.main.of(cells).is_not_null()) if time.main.of(cells).has_nulls() else cells
    if sample.height > 40_000:  # all rows of some times, since an export may go tag by tag
        when = time.columns[len(time.columns) > 1 and time.main.holds == "dates"].of(sample)
        sample = sample.filter(when.is_in(when.gather_every(sample.height // 100).implode())).head(100_000)
    chosen = tag
    if not tag:
        filled = [c for c in labels[:8] if c.of(sample).null_count() * 10 < sample.height]
        repeats = [c for c in filled if distinct(c) >= 1.5 * distinct() and distinct(c) > c.of(sample).n_unique()]
        alone = len([c for c in others if c not in marks and c != unit]) == 2
        by_name = [
            c
            for c in labels
            if (valued and (_rank(c) < 3 or c.key.endswith(("name", "tag"))))
            or (alone and c.holds == "words" and _rank(c) < 2)
        ]
        lone = labels if valued and len(labels) == len([c for c in others if c not in marks and c != unit]) == 1 else []
        tag = next(iter(by_name or repeats or (lone if value else [])), None)
        if not tag:
            return None
    keys = [tag]
    for column in [*labels, *others][:16]:
        if column in keys or column in marks or column == unit:
            continue
        place = column.holds == "words" and _rank(column) < len(vocabulary.TAGS)
        splits = column in labels and distinct(*keys, column) >= 1.3 * distinct(*keys)
        if place or splits:
            keys.insert(-1, column)
    if not valued:
        valued = [c for c in others if c not in keys and c not in marks and c != unit and c.holds != "nothing"]
        valued = [c for c in valued if c.holds == "numbers"] or valued
        # A number that never changes within a tag is its id.
        valued = [c for c in valued if _varies(c, tag, cells)] or [c for c in valued if c not in labels] or valued
        if len(valued) != 1 and not chosen:
            raise InputError(
                f'{header.file}: times repeat for each "{tag.name}", and the values could be in '
                f"{listing([c.name for c in valued]) or 'no other column'}. Give --tag-column (tag_column=) to read "
                "them all, and --value-column (value_column=) to read one."
            )
        groups = [(c.name if len(valued) > 1 else "", [c]) for c in valued]
    else:
        groups = [("", valued)]
    # Where a historian writes several qualities, OPC's is the one with a known meaning.
    marks.sort(key=lambda c: ("opc" not in c.key, "status" in c.key or "flag" in c.key, "detail" in c.key))
    judged = [quality for column in marks for quality in qualities([(column, True)], cells).values()]
    readings = [Reading(name, tuple(group), time, next(iter(judged), None)) for name, group in groups]
    told = f'long form: tags in "{tag.name}", values in ' + listing([f'"{column.name}"' for column in valued])
    return Layout(readings, [time], keys, unit, [told])


def _holds_units(column: Column, cells: pl.DataFrame) -> bool:
    """A plant has units too."""
    texts = column.of(cells).head(5000).unique().drop_nulls().cast(pl.String)
    return not len(texts) or any(vocabulary.UNIT.fullmatch(text.strip()) for text in texts)


def _varies(column: Column, tag: Column, cells: pl.DataFrame) -> bool:
    sample = cells.head(50_000)
    return sample.select(str(tag.at), str(column.at)).n_unique() > tag.of(sample).n_unique()
