"""Finding a fleet's assets: a folder for each, or tables with an asset column."""

import io
import re
from collections import defaultdict
from dataclasses import dataclass, field

import polars as pl

from offnominal.data.reading import read_cells
from offnominal.errors import InputError, nearest
from offnominal.fleet.store import Place

TRAIN = "train"
_NOT_DATA = re.compile(r".*\.(events\.csv|md|toml|model|html|pdf|png|json)|readme.*|thumbs\.db|~\$.*", re.IGNORECASE)
_ENDING = re.compile(r"(?<=.)\.[a-z]\w{0,6}(\.gz)?$", re.IGNORECASE)


@dataclass
class Recording:
    """The files of one name, such as run7.csv and run7.log."""

    data: list[Place] = field(default_factory=list)
    logs: list[Place] = field(default_factory=list)

    def version(self) -> list[str]:
        return [place.name + place.version() for place in self.data + self.logs]


@dataclass(frozen=True)
class Asset:
    name: str
    train: Recording
    runs: dict[str, Recording]


def find_assets(source: Place, out: Place, asset_column: str | None) -> list[Asset]:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Check the path.")
    if source == out:
        raise InputError(f"{out} holds the assets, so results would mix with them. Name another folder with -o.")
    inside = [place for place in source.children() if place != out] if source.is_folder() else [source]
    files = [place for place in inside if not place.is_folder() and not _NOT_DATA.fullmatch(place.name)]
    if not source.is_folder() or asset_column or any(_stem(place) == TRAIN for place in files):
        folders = _split(files, out / ".tables", asset_column)
    else:
        folders = {place.name: place.children() for place in inside if place.is_folder()}
    if not folders:
        raise InputError(f"{source}: no asset is here. Give each a folder with train.csv and the runs to score.")
    return [_asset(name, places) for name, places in folders.items()]


def _stem(place: Place) -> str:
    stem = place.name if place.is_folder() else _ENDING.sub("", place.name)
    return TRAIN if stem.casefold() == TRAIN else stem


def _asset(name: str, places: list[Place]) -> Asset:
    recordings: dict[str, Recording] = defaultdict(Recording)
    for place in places:
        if not _NOT_DATA.fullmatch(place.name):
            recording = recordings[_stem(place)]
            (recording.logs if place.name.casefold().endswith(".log") else recording.data).append(place)
    return Asset(name, recordings.pop(TRAIN, Recording()), dict(recordings))


def _split(tables: list[Place], folder: Place, asset_column: str | None) -> dict[str, list[Place]]:
    """Write each asset's rows to a file of its own, which is left alone if they have not changed."""
    parts: dict[str, list[Place]] = defaultdict(list)
    for table in tables:
        with table.fetched() as path:
            cells = read_cells(path)
        wanted = asset_column or "asset"
        column = next((name for name in cells.columns if name.casefold() == wanted.casefold()), None)
        if column is None:
            raise InputError(
                f'{table} has no column "{wanted}".{nearest(wanted, cells.columns)} '
                "Name the column that tells assets apart with --asset-column, or give each asset a folder."
            )
        if cells[column].has_nulls():
            raise InputError(f'{table}: {cells[column].null_count()} rows have no "{column}". Fill or remove them.')
        for (asset,), rows in cells.partition_by(column, include_key=False, as_dict=True).items():
            name = _folder_name(f"{asset:.15g}" if isinstance(asset, float) else str(asset))
            content, part = io.BytesIO(), folder / name / f"{_stem(table)}.parquet"
            rows.select(
                name for name, empty in rows.select(pl.all().is_null().all()).row(0, named=True).items() if not empty
            ).write_parquet(content)
            if not part.exists() or part.read() != content.getvalue():
                part.write(content.getvalue())
            parts[name].append(part)
    return dict(sorted(parts.items()))


def _folder_name(asset: str) -> str:
    """An asset's name comes from a cell, and must not lead out of the output folder."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|%]|^[. ]|[. ]$', lambda sign: f"%{ord(sign[0]):02X}", asset) or "%00"
