"""A surveyed source to a Table."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import polars as pl

from offnominal.data.clock import Clock
from offnominal.data.reading import stamps, vocabulary
from offnominal.data.reading.blocks import MOST_TAGS, too_many
from offnominal.data.reading.header import tidy
from offnominal.data.reading.merging import Disputes, Part, Schema, merged
from offnominal.data.reading.pieces import JOINT, Tally, unit_in
from offnominal.data.reading.sources import NoReadings, short_names
from offnominal.data.reading.survey import Sheet, Stretch, Survey
from offnominal.data.reading.times import ZONE_OPTION
from offnominal.data.reading.values import as_states
from offnominal.data.table import ReadOptions, Run, Table
from offnominal.errors import InputError
from offnominal.words import DAY, count, folded, listing

_KINDS = {"naive": "times with no zone", "zoned": "times with a zone", "elapsed": "elapsed time"}


def assemble(name: str, survey: Survey, notices: list[str], may_be_empty: bool = False) -> Table:
    survey.finish()
    sheets = [sheet for sheet in survey.sheets if may_be_empty or any(stretch.rows for stretch in sheet.stretches)]
    if not sheets:
        raise NoReadings(f"{name} has no readings: no row has a time that can be read.")
    stretches = [(sheet, stretch) for sheet in sheets for stretch in sheet.stretches if stretch.rows or may_be_empty]
    kind = _one_kind(stretches)
    spans = {sheet.name: _span(sheet) for sheet in sheets}
    runs = _runs(spans) if kind == "elapsed" else {}
    zones = [stretch.piece.times.zone for _, stretch in stretches]
    zone = None if kind != "zoned" else survey.timezone or next(filter(None, zones), "UTC")
    if not runs:  # so that the order in which files are given changes nothing
        stretches.sort(key=lambda pair: (spans[pair[0].name], pair[0].name))
    names = _tag_names(stretches, spans, bool(runs))
    tallies: dict[str, Tally] = defaultdict(Tally)
    units: dict[str, str] = {}
    for sheet, stretch in stretches:
        for key, tally in stretch.piece.tallies.items():
            tag = names[sheet.name][key]
            tallies[tag].add(tally)
            unit = stretch.piece.units.get(key) or (tag not in units and unit_in(tag))
            if unit and units.setdefault(tag, unit) != unit:
                notices.append(
                    f'"{tag}" is in {units[tag]} in one file and in {unit} in another. Nothing was converted.'
                )
        if len(tallies) > MOST_TAGS:
            raise too_many(name, len(tallies), "tags or more", MOST_TAGS)
    schema: Schema = {tag: pl.String() if tally.is_text else pl.Float64() for tag, tally in tallies.items()}
    notices += _notices(sheets) + _bad_readings(stretches, names, tallies) + _lookalikes(stretches, schema)
    notices[:] = dict.fromkeys(notices)
    parts = []
    for sheet, stretch in stretches:
        origin = runs[sheet.name].origin if runs else 0
        load = partial(_typed, survey, sheet, stretch, names[sheet.name], schema, origin)
        parts += [Part(stretch.first + origin, stretch.piece.long, load)] * bool(stretch.rows)
    clock, time = Clock(zone, tuple(runs.values())), pl.Datetime("us", zone and "UTC")

    def chunks() -> Iterator[pl.DataFrame]:
        disputes = Disputes()
        for chunk in merged(parts, schema, disputes) if parts else [pl.DataFrame(schema={"time": pl.Int64, **schema})]:
            yield chunk.with_columns(chunk["time"].cast(time))
        if disputes.first and (notice := _disputed(disputes, clock)) not in notices:
            notices.append(notice)

    return Table(name, chunks, _settled(survey), zone, clock.runs, units, notices, _understood(sheets))


def _span(sheet: Sheet) -> tuple[int, int]:
    filled = [stretch for stretch in sheet.stretches if stretch.rows] or sheet.stretches
    return min(stretch.first for stretch in filled), max(stretch.last for stretch in filled)


def _one_kind(stretches: list[tuple[Sheet, Stretch]]) -> str:
    kinds = {stretch.piece.times.kind: sheet.name for sheet, stretch in stretches}
    if len(kinds) > 1:
        remedy = "Read them apart." if "elapsed" in kinds else f"Give {ZONE_OPTION}."
        raise InputError(", but ".join(f"{file} has {_KINDS[kind]}" for kind, file in kinds.items()) + f". {remedy}")
    return next(iter(kinds))


def _runs(spans: dict[str, tuple[int, int]]) -> dict[str, Run]:
    runs, free = {}, 0
    for (file, (first, last)), name in zip(spans.items(), short_names(list(spans))):
        runs[file] = Run(name=name, origin=free - min(first, 0) // DAY * DAY)
        free = ((runs[file].origin + max(last, 0)) // DAY + 2) * DAY
    return runs


def _tag_names(
    stretches: list[tuple[Sheet, Stretch]], spans: dict[str, tuple[int, int]], runs: bool
) -> dict[str, dict[str, str]]:
    """For each file, its tags' final names. A name takes a site or measurement only where it has several."""
    keys = {key: key.split(JOINT) for _, stretch in stretches for key in stretch.piece.tallies}
    if len(keys) == 1 and len(spans) > 1 and not runs and vocabulary.VALUE.fullmatch(vocabulary.key(*keys)):
        firsts, lasts = zip(*spans.values())
        if 2 * (min(lasts) - max(firsts)) > max(lasts) - min(firsts):  # a file for each tag, over one period
            return {file: dict.fromkeys(keys, name) for file, name in zip(spans, short_names(list(spans)))}
    seen = defaultdict(set)
    for *places, tag in keys.values():
        for level, place in enumerate(places):
            seen[tag, level].add(place)
    names = {}
    for key, (*places, tag) in keys.items():
        needed = [place for level, place in enumerate(places) if place and len(seen[tag, level]) > 1]
        name = tidy(".".join([*needed, tag]))
        names[key] = "time (tag)" if name == "time" else name
    return dict.fromkeys(spans, names)


def _typed(
    survey: Survey, sheet: Sheet, stretch: Stretch, names: dict[str, str], schema: Schema, origin: int
) -> pl.DataFrame:
    """A stretch's readings under their final names and types."""
    piece = stretch.piece if stretch.piece.frame.width else survey.piece(sheet, stretch.blocks)
    time, *columns = piece.frame
    if not piece.long:
        tags = {}
        for key, column in zip(stretch.piece.tallies, columns):
            is_text = isinstance(schema[names[key]], pl.String)
            tags[names[key]] = as_states(column, piece.words.get(key)) if is_text else column
        return pl.DataFrame([time + origin, *(tags[tag].alias(tag) for tag in schema if tag in tags)])
    keys, number, word = columns
    places = {tag: place for place, tag in enumerate(schema)}
    found = keys.unique()
    tag = keys.to_physical().replace_strict(
        found.to_physical(), pl.Series([places[names[key]] for key in found], dtype=pl.UInt32)
    )
    texts = [place for place, dtype in enumerate(schema.values()) if dtype == pl.String]
    if texts or word.count():
        text = tag.is_in(pl.Series(texts, dtype=pl.UInt32).implode())
        rows = text.arg_true()
        word = word.clear(len(word)).scatter(rows, as_states(number[rows], word[rows]))
        number = number.set(text, None)
    return pl.DataFrame({"time": time + origin, "tag": tag, "number": number, "word": word})


def _notices(sheets: list[Sheet]) -> list[str]:
    pieces = [stretch.piece for sheet in sheets for stretch in sheet.stretches]
    told = [notice for sheet in sheets for pair in sheet.layouts.items() for part in pair for notice in part.notices]
    told += [notice for piece in pieces for notice in (*piece.notices, piece.times.notice) if notice]
    # Daily files say the same thing many times.
    alike = defaultdict(list)
    for notice in dict.fromkeys(told):
        file = next((sheet.name for sheet in sheets if notice.startswith(sheet.name)), "")
        alike[notice.removeprefix(file)].append(file)
    notices = [listing(files, 3) + notice for notice, files in alike.items()]
    if skipped := [found for piece in pieces for found in piece.skipped]:
        rows = count(sum(rows for _, rows in skipped), "row")
        notices.append(f"Left out {rows} with no time, such as a repeated header or a total; first at {skipped[0][0]}.")
    if broken := [found for piece in pieces for found in piece.broken]:
        notices.append(f"{broken[0][0]}. Left out {count(sum(rows for _, rows in broken), 'such row')}.")
    return notices


def _bad_readings(
    stretches: list[tuple[Sheet, Stretch]], names: dict[str, dict[str, str]], tallies: dict[str, Tally]
) -> list[str]:
    bad = +Counter({tag: tally.bad - tally.states * tally.is_text for tag, tally in tallies.items()})
    words: Counter[str] = Counter()
    for sheet, stretch in stretches:
        for (key, word), times in stretch.piece.bad_words.items():
            words[f'"{word[:30]}"'] += times * (not tallies[names[sheet.name][key]].is_text)
    such = f", such as {listing([word for word, _ in (+words).most_common(3)])}" * bool(+words)
    tags = listing([f"{tag} ({readings:,})" for tag, readings in bad.most_common()])
    return [f"{count(bad.total(), 'bad reading')}{such}, in {tags}."] * bool(bad)


def _lookalikes(stretches: list[tuple[Sheet, Stretch]], schema: Schema) -> list[str]:
    spellings = defaultdict(set)
    states = {pair for _, stretch in stretches for pair in stretch.piece.states}
    for tag, text in [*states, *(("", tag) for tag in schema)]:
        spellings[tag, folded(text)].add(f'"{text}"')
    alike = sorted(" and ".join(sorted(texts)) for texts in spellings.values() if len(texts) > 1)
    return [f"{alike[0]} look alike, and were kept apart as they are spelled."] if alike else []


def _disputed(disputes: Disputes, clock: Clock) -> str:
    assert disputes.first
    stamp, tag = disputes.first
    moment = clock.moment(stamp)
    autumn = (
        not clock.zone and not clock.runs and moment.month in (4, 10, 11) and moment.weekday() == 6 and moment.hour < 4
    )
    return (
        f"Rows with the same time disagree on {count(disputes.count, 'reading')}, first on {tag} at "
        f"{clock.text(moment)}. The later row counts." + f" If the clocks went back, give {ZONE_OPTION}." * autumn
    )


def _settled(survey: Survey) -> ReadOptions:
    dates = next((sheet.dates for sheet in survey.sheets if sheet.dates.order and sheet.dates.example), None)
    found = dates and dates.example and stamps.format_of(dates.example, dates.order)
    settled = survey.remembered.model_dump() | ({"time_format": found} if found else {})
    return ReadOptions(**settled | survey.options.model_dump(exclude_none=True))


def _understood(sheets: list[Sheet]) -> list[str]:
    alike = defaultdict(list)
    for sheet in sheets:
        how = dict.fromkeys(stretch.piece.times.how for stretch in sheet.stretches if stretch.rows)
        for header, layout in sheet.layouts.items():
            time, *rest = layout.understood
            facts = [*header.understood, f"{time} ({', '.join(how)})", *rest]
            alike["; ".join(facts)].append(sheet.name)
    return [f"{listing(list(dict.fromkeys(files)), 3)}: {facts}." for facts, files in alike.items()]
