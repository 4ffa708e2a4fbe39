"""The running monitor: the source, the watcher, the outputs and the dashboard, started and stopped together."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from offnominal.data.table import ReadOptions
from offnominal.errors import InputError
from offnominal.live import log
from offnominal.live.outputs import Courier, Output
from offnominal.live.readings import plant_now
from offnominal.live.sources import open_source
from offnominal.live.sources.protocol import Batch, Security, Setting
from offnominal.live.store import Store, StoreError
from offnominal.live.watcher import Policy, Watcher
from offnominal.model import load
from offnominal.records import checked

_IDLE_SECONDS = 0.2
_CONNECT_SECONDS = 10.0  # after a start, a source has this long before it can be called silent
_STALL_SECONDS = 120.0


@dataclass(frozen=True)
class Plan:
    model: Path
    source: str
    state: Path
    config: Path | None = None
    replay: float | None = None
    policy: Policy = field(default_factory=Policy)
    security: Security = field(default_factory=Security)
    reading: dict[str, Any] = field(default_factory=dict)  # the options of `read`
    outputs: Sequence[Output] = ()


class Service:
    def __init__(self, plan: Plan) -> None:
        self._plan, self.stopping = plan, threading.Event()
        self.problem = ""  # with the store
        self._model_seen = self._model_status()
        model = load(plan.model, plan.config)
        if any(member.kind == "log" for member in model.ensemble.members):
            log.warning("The model watches a log too. Only its tags are watched live.")
        with ExitStack() as exits:
            self.store = exits.enter_context(closing(Store(plan.state)))
            self.watcher = Watcher(model, self.store, plan.policy)
            self.couriers = [Courier(output, self.store, self.watcher.alarms) for output in plan.outputs]
            self._open_source()
            exits.callback(lambda: self.source.close())
            self._exits = exits.pop_all()
        self._started_at = self._looped_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    def run(self) -> None:
        """Watch until `stopping` is set."""
        threads = [threading.Thread(target=courier.run, args=[self.stopping], daemon=True) for courier in self.couriers]
        for thread in threads:
            thread.start()
        kept_at = 0.0
        try:
            while not self.stopping.is_set():
                batch = self.source.poll(min(self.watcher.intake.due_in(), _IDLE_SECONDS))
                if self._persist(partial(self.watcher.step, batch, self.source)):
                    self.source.stored()
                self._looped_at = time.monotonic()
                if self._looped_at - kept_at > _IDLE_SECONDS:
                    kept_at = self._looped_at
                    self._persist(self._follow_model)
                    self._persist(self.watcher.expire_shelves)
                    if self._age() > min(self.watcher.silence, _CONNECT_SECONDS):
                        self._persist(partial(self.watcher.keep_time, self.source))
        finally:
            self.stopping.set()
            for thread in threads:
                thread.join(15)

    def run_once(self) -> None:
        """Score what the source has now, and send what waits. A source that gave nothing readable is refused."""
        watcher, source = self.watcher, self.source
        began = plant_now(watcher.clock)
        watcher.expire_shelves()
        while not self.stopping.is_set():
            batch = source.poll(_IDLE_SECONDS)
            watcher.step(batch, source)
            source.stored()
            # A busy broker is never quiet, but readings from after the start show that its backlog is through.
            caught_up = batch.horizon is None and began <= (watcher.intake.frontier or 0) <= plant_now(watcher.clock)
            if source.drained or caught_up or (not source.connected and self._age() > _CONNECT_SECONDS):
                break
        watcher.step(Batch(), source, final=not self.stopping.is_set())
        watcher.keep_time(source)
        for courier in self.couriers:
            courier.deliver()
        if not source.connected or (source.problem and watcher.intake.frontier is None):
            raise InputError(
                f"{source.name}: {source.problem.removeprefix(f'{source.name}: ') or 'it does not answer'}"
            )

    def troubles(self) -> list[str]:
        """What keeps the monitor from doing its job. An alarm on the plant is no such thing."""
        source, watcher = self.source, self.watcher
        found = [self.problem] if self.problem else []
        if not source.connected:
            found.append(f"{source.name}: {source.problem or 'not connected yet'}")
        elif time.time() - watcher.heard > watcher.silence:
            found.append(f"{source.name} is silent")
        if time.monotonic() - self._looped_at > _STALL_SECONDS:
            found.append("Scoring has stalled")
        return found + [f"{one.output.name}: {one.output.problem}" for one in self.couriers if one.output.problem]

    def _age(self) -> float:
        return time.monotonic() - self._started_at

    def _persist(self, change: Callable[[], None]) -> bool:
        """Try until the store takes it. Meanwhile nothing is read or acknowledged, so the source keeps the backlog."""
        while True:
            try:
                change()
            except StoreError as error:
                if not self.problem:
                    log.error("%s", error)
                self.problem = str(error)
                if self.stopping.wait(1):
                    return False
            else:
                if self.problem:
                    log.info("%s can be written again", self.store.path)
                self.problem = ""
                return True

    def _open_source(self) -> None:
        plan, watcher = self._plan, self.watcher
        given = checked(ReadOptions, plan.reading, "Reading").model_dump(exclude_none=True)
        options = watcher.model.knowledge.options.but(**given)
        read = partial(watcher.model.monitor().read, **plan.reading)
        cursor, frontier = self.store.fact("cursor"), watcher.intake.frontier
        setting = Setting(watcher.schema, options, read, self.store.id, cursor, frontier, plan.security)
        self.source = open_source(plan.source, setting, plan.replay)

    def _model_status(self) -> tuple[int, int, int] | None:
        try:
            status = self._plan.model.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _follow_model(self) -> None:
        """Swap to the model file if someone has replaced it."""
        seen, tags = self._model_status(), self.watcher.schema.names
        if seen == self._model_seen:
            return
        try:
            model = load(self._plan.model, self._plan.config)
            if model.knowledge.fingerprint != self.watcher.model.knowledge.fingerprint:
                self.watcher.swap(model)
        except StoreError:
            raise
        except InputError as error:
            log.warning("The model in use stays: %s", error)
        self._model_seen = seen
        if self.watcher.schema.names != tags:
            self.source.close()
            self._open_source()
