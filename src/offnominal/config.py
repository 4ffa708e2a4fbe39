"""The TOML config: which detectors to fit, how they combine, and which data they learn from."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from offnominal.data.schema import Schema
from offnominal.detectors.kinds import BUILT_IN, detector_type
from offnominal.detectors.protocol import Settings
from offnominal.errors import InputError, nearest
from offnominal.records import Record, checked
from offnominal.words import listing

MOST_CONFIG_BYTES = 2_000_000


class Fusion(Record):
    tree: str | None = Field(default=None, description="How the detectors combine. The default is the largest score.")
    threshold: float | None = Field(
        default=None,
        gt=0,
        lt=1,
        description="Alarm above this probability at the root, in place of a calibrated limit.",
    )


class Choices(Record):
    """The keys of a config. All but `detectors` and `fusion` are also options of `fit`."""

    ignore: tuple[str, ...] = Field(default=(), description="Tags to leave out, as names or globs.")
    context: tuple[str, ...] = Field(default=(), description="Tags that explain others and are never suspects.")
    exclude: tuple[str, ...] = Field(default=(), description="Periods FROM..TO to leave out of training.")
    normal: tuple[str, ...] = Field(default=(), description="Periods FROM..TO to train on. The default is all.")
    running: str | None = Field(
        default=None, description="A condition on tags. While it is false, nothing is learned or judged."
    )
    settle: str | None = Field(default=None, description="How long after each start to wait, such as 10min.")
    step: str | None = Field(
        default=None, description="The time between rows, such as 10s. The default is found in the data."
    )
    false_alarms: str | None = Field(default=None, description="A budget to set the limit for, such as 1/week.")
    detectors: dict[str, dict[str, Any]] = Field(default={}, description="A table for each detector, with its `kind`.")
    fusion: Fusion = Field(default=Fusion(), description="The table with `tree` and `threshold`.")


class Entry(NamedTuple):
    name: str
    kind: str
    settings: Settings


@dataclass(frozen=True)
class Config:
    choices: Choices
    place: str = "The config"
    folder: Path | None = Path()  # None for choices that came out of a model file, which may name no file or code

    @classmethod
    def read(cls, path: str | Path | Config | None) -> Config:
        if path is None or isinstance(path, Config):
            return path or cls(Choices())
        path = Path(path)
        try:
            if path.stat().st_size > MOST_CONFIG_BYTES:
                raise InputError(
                    f"{path}: a config may have {MOST_CONFIG_BYTES:,} bytes at most. Is it the right file?"
                )
            fields = tomllib.loads(path.read_text("utf-8-sig"))
        except OSError as error:
            raise InputError(f"{path}: the config cannot be read ({error.strerror}). Check the path.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: a TOML config must be UTF-8 text. Save it again as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path}: this is not valid TOML: {error}.") from None
        return cls(checked(Choices, _listed(fields), str(path)), str(path), path.parent)

    def overridden(self, **given: Any) -> Config:
        """With options from a call or the command line. Lists add to the config's, and other values replace them."""
        fields = self.choices.model_dump()
        for key, value in _listed({key: value for key, value in given.items() if value is not None}).items():
            fields[key] = (*fields[key], *value) if isinstance(fields.get(key), tuple) else value
        return Config(checked(Choices, fields, "fit"), self.place, self.folder)

    def check(self) -> None:
        """Refuse mistakes in the detectors' tables now, without any data."""
        for name, fields in self.choices.detectors.items():
            self.settings(name, "*" if "each" in fields else None)

    def kind(self, name: str) -> str:
        kind = self.choices.detectors[name].get("kind")
        if not isinstance(kind, str):
            raise InputError(
                f'{self.place}: [detectors.{name}] needs a kind, such as kind = "learned": {listing(BUILT_IN, 20)}.'
            )
        return kind

    def settings(self, name: str, tag: str | None = None) -> Settings:
        """An entry's settings; for one with `each`, those for one tag."""
        tables = self.choices.detectors
        like = str(tables[name].get("like", name))
        if like not in tables:
            raise InputError(
                f'{self.place}: [detectors.{name}]: like: no detector is called "{like}".{nearest(like, tables)}'
            )
        fields = {
            key: value for key, value in (tables[like] | tables[name]).items() if key not in ("kind", "each", "like")
        }
        kind = self.kind(name)
        try:
            settings_type = detector_type(kind).settings_type
        except InputError as error:
            raise InputError(f"{self.place}: [detectors.{name}]: {error}") from None
        return checked(
            settings_type,
            _listed(fields | ({"tags": tag} if tag else {})),
            f"{self.place}: [detectors.{name}]",
            self.folder,
        )

    def entries(self, schema: Schema, logs: bool) -> Iterator[Entry]:
        """The detectors to fit. With none in the config, `learned` watches the tags and `log` the logs."""
        if not self.choices.detectors:
            for name, kind, wanted in (("plant", "learned", schema.tags), ("log", "log", logs)):
                if wanted:
                    yield Entry(name, kind, detector_type(kind).settings_type())
        for name, fields in self.choices.detectors.items():
            if "each" not in fields:
                yield Entry(name, self.kind(name), self.settings(name))
                continue
            patterns = fields["each"] if isinstance(fields["each"], list) else [fields["each"]]
            for column in schema.select([str(pattern) for pattern in patterns]):
                if not (tag := schema.tags[column]).context:
                    yield Entry(f"{name}:{tag.name}", self.kind(name), self.settings(name, tag.name))


def _listed(fields: dict[str, Any]) -> dict[str, Any]:
    """One name or period may be written without brackets."""
    lists = ("ignore", "context", "exclude", "normal", "tags", "rules")
    return {key: [value] if key in lists and isinstance(value, str) else value for key, value in fields.items()}
