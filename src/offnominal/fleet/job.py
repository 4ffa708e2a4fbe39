"""One asset's work, and the record that lets a later run skip what has not changed."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from offnominal.config import Config
from offnominal.errors import InputError
from offnominal.fleet.assets import Asset, Recording
from offnominal.fleet.store import Place
from offnominal.model import Model, fit, load
from offnominal.result import Result

Outcome = dict[str, Any]  # asset, error, key (of the model), and runs by name: key, error or what `_digest` gives
PLOTLY = "plotly.min.js"
_RECORD, _MODEL = "fleet.json", "plant.model"


@dataclass(frozen=True)
class Job:
    asset: Asset
    out: Place  # the asset's own folder
    config: Config
    reading: dict[str, str]

    def finished(self) -> Outcome | None:
        """The last outcome, if nothing has changed since."""
        outcome = self._still_valid()
        return outcome if outcome["key"] and outcome["runs"].keys() == self.asset.runs.keys() else None

    def failed(self, error: BaseException) -> Outcome:
        return {"asset": self.asset.name, "error": _reason(error), "key": None, "runs": {}}

    def run(self) -> Outcome:
        """Whatever goes wrong is this asset's outcome, and stops no other."""
        try:
            outcome = self._still_valid()
            keys = {name: self._key(run) for name, run in self.asset.runs.items()}  # before reading: files may grow
            if outcome["key"]:
                with (self.out / _MODEL).fetched() as path:
                    model = load(path, self.config)
            else:
                outcome["key"], model = self._key(), self._fit()
            for name in sorted(keys.keys() - outcome["runs"].keys()):
                outcome["runs"][name] = self._detect(model, name) | {"key": keys[name]}
            (self.out / _RECORD).write(json.dumps(outcome).encode())
        except Exception as error:
            return self.failed(error)
        return outcome

    def _training(self) -> list[Recording]:
        if self.asset.train.data or self.asset.train.logs:
            return [self.asset.train]
        return list(self.asset.runs.values()) if self.config.choices.normal else []

    def _key(self, run: Recording | None = None) -> str:
        """Changes with anything that the model, or a run's result, depends on."""
        versions = [recording.version() for recording in ([run] if run else []) + self._training()]
        made_of = [_release(), self.config.choices.model_dump(), self.reading, versions]
        return hashlib.sha256(json.dumps(made_of, default=str).encode()).hexdigest()

    def _still_valid(self) -> Outcome:
        try:
            last = json.loads((self.out / _RECORD).read())
            if last["key"] == self._key() and (self.out / _MODEL).exists():
                runs = {
                    name: run
                    for name, run in last["runs"].items()
                    if name in self.asset.runs
                    and run["key"] == self._key(self.asset.runs[name])
                    and not run["error"]
                    and (self.out / name / "events.json").exists()
                }
                return last | {"runs": runs}
        except OSError, ValueError, KeyError:
            pass  # no usable record, so all is done again
        return {"asset": self.asset.name, "error": None, "key": None, "runs": {}}

    def _fit(self) -> Model:
        if not self._training():
            raise InputError("It has no training file. Add train.csv, or name a healthy period with --normal FROM..TO.")
        with _fetched(self._training()) as (data, logs):
            model = fit(data, self.config, None, logs, **self.reading)
        (self.out / _RECORD).write(b"{}")  # if the worker dies now, the old record must not vouch for the new model
        with (self.out / _MODEL).staged() as path:
            model.save(path)
        return model

    def _detect(self, model: Model, name: str) -> dict[str, Any]:
        try:
            with _fetched([self.asset.runs[name]]) as (data, logs), (self.out / name).staged() as folder:
                result = model.detect(data, logs, skip=self.config.choices.normal, **self.reading)
                result.write(folder, plotly=None if result.alarms else f"../../{PLOTLY}")  # alarms get passed on
                return _digest(result)
        except InputError as error:
            return {"error": str(error)}


@cache
def _release() -> str:
    return version("offnominal")


@contextmanager
def _fetched(recordings: list[Recording]) -> Iterator[tuple[list[Path], list[Path]]]:
    with ExitStack() as stack:
        data = [stack.enter_context(place.fetched()) for recording in recordings for place in recording.data]
        yield data, [stack.enter_context(place.fetched()) for recording in recordings for place in recording.logs]


def _digest(result: Result) -> dict[str, Any]:
    worst = max(result.alarms, key=lambda event: (event.end is None, event.peak), default=None)
    return {
        "error": None,
        "alarms": len(result.alarms),
        "open": sum(event.end is None for event in result.alarms),
        "data_events": len(result.events) - len(result.alarms),
        "share_in_alarm": result.scores["alarm"].mean() or 0.0,
        "peak": max((event.peak for event in result.alarms), default=0.0),
        "summary": worst.summary if worst else result.verdict,
    }


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
