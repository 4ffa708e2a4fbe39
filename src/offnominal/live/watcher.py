"""One step of the monitor: take a batch, score what is due, and store all that changed in one transaction.

Memory holds nothing that the store cannot give back. After a crash, or a write that failed, it is rebuilt from there.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import polars as pl

from offnominal.alarms.events import Event
from offnominal.data.clock import Clock
from offnominal.errors import InputError
from offnominal.live.history import History, Retention
from offnominal.live.intake import Intake
from offnominal.live.lifecycle import Alarms
from offnominal.live.readings import as_table, plant_now
from offnominal.live.sources.protocol import Batch, Source
from offnominal.live.store import Store, StoreError, pack, unpack
from offnominal.model import Model
from offnominal.result import Result
from offnominal.words import SECOND, duration

RECENT_ROWS = 1500  # of the score, for the dashboard
_WARM_ROWS = 5000  # a new model first reads this much history
_PRUNE_SECONDS = 600


@dataclass(frozen=True)
class Policy:
    wait: float = 2.0  # seconds that a reading waits for earlier ones
    silence: float | None = None  # seconds without news that raise an alarm; the default suits the model
    retention: Retention = field(default_factory=Retention)


class Watcher:
    """Other threads hold `store.lock` while they look at it."""

    heard: float  # when the source last gave news, in seconds since 1970
    _outage: tuple[int, str] | None  # the start and the summary of an open alarm for silence
    _advanced: int

    def __init__(self, model: Model, store: Store, policy: Policy) -> None:
        self.store, self._policy, self.history = store, policy, History(store)
        self._stepped_at = self._pruned_at = time.monotonic()
        self._in_backlog = False
        self._use(model)
        start = self.history.start()
        if start and start[0] == model.knowledge.fingerprint:
            self._resume()
        else:
            self._restore_intake()
            self.swap(model)

    def step(self, batch: Batch, source: Source, final: bool = False) -> None:
        """`final` scores what is still waiting. After a StoreError, nothing has changed: give the batch again."""
        with self.store.lock, self._undone_on_failure():
            intake, before, self._stepped_at = self.intake, self._stepped_at, time.monotonic()
            if not self._in_backlog and (source.connected or self._outage):
                intake.tick(self._stepped_at - before)
            self._in_backlog = batch.horizon is not None
            latest = intake.latest()
            news = intake.take(batch)
            entry = intake.release(batch.horizon, final=final, vouched=source.vouches)
            if news:
                self.heard = time.time()
            if entry is None and not (news or batch.cursor or batch.unreadable or batch.standing.height):
                return
            with self.store.transaction():
                if news and (self._outage or batch.missed):
                    self._end_outage(latest, batch.readings["time"], source)
                if entry is not None:
                    self._score(entry)
                if batch.cursor is not None:
                    self.store.keep("cursor", batch.cursor)
                self._keep_intake()

    def expire_shelves(self) -> None:
        with self.store.lock:
            for tag, shelf in self.alarms.shelves().items():
                if shelf["until"] <= time.time():
                    self.shelve(tag, None, "", "Its time ran out.")

    def keep_time(self, source: Source) -> None:
        """What falls due without a reading: the alarm for a silent source, rows of a quiet plant, and retention."""
        quiet, frontier = time.time() - self.heard, self.intake.frontier
        with self.store.lock, self._undone_on_failure():
            if quiet > self.silence and not self._outage:
                start = plant_now(self.clock) if frontier is None else frontier + self.schema.step
                why = f" ({source.problem})" if source.problem else ""
                self._outage = start, f"No readings from {source.name} for over {duration(self.silence * SECOND)}{why}"
                with self.store.transaction():
                    self._record_outage(*self._outage, None)
                    self._keep_intake()
            # Where tags report only changes, a sound connection is what shows that time passes.
            due = (frontier or 0) + int((quiet - self._policy.wait) * SECOND) - self.schema.step
            on_change = frontier and source.vouches and source.connected and not self.intake.sampled
            if on_change and quiet < self.silence and due > max(self._advanced, frontier or 0) + self.schema.step:
                self._advanced = due
                with self.store.transaction():
                    self._score(due)
            if time.monotonic() - self._pruned_at > _PRUNE_SECONDS:
                with self.store.transaction():
                    self._prune()

    def shelve(self, tag: str, until: float | None, who: str, why: str) -> None:
        """Take a tag out of the score until a time in seconds since 1970, or with None put it back."""
        if until is None and tag not in self.alarms.shelves():
            raise InputError(f'"{tag}" is not shelved.')
        with self.store.lock, self._undone_on_failure(), self.store.transaction():
            if until:
                self.monitor.shelve(tag)
            elif tag in self.schema.columns:
                self.monitor.unshelve(tag)
            self.alarms.shelve(tag, until, who, why)
            self._begin_segment()

    def swap(self, model: Model) -> None:
        """Go on with another model. It reads the recent history first, so a fault that stands is not dropped."""
        zone = model.knowledge.layout.zone
        if bool(zone) != bool(self.store.fact("zone", zone)):
            raise InputError(
                "Only one of this model and the stored history has a time zone. Name a new --state folder."
            )
        with self.store.lock:
            old, frontier = self.model, self.intake.frontier
            monitor, schema = model.monitor(), model.knowledge.layout
            for tag in self.alarms.shelves().keys() & schema.names:
                monitor.shelve(tag)
            rows = list(self.history.rows((frontier or 0) - _WARM_ROWS * schema.step))
            warmed = monitor.update(as_table("the history", lambda: rows, schema))
            self._use(model)
            self.monitor, self.recent = monitor, warmed.scores.tail(RECENT_ROWS)
            self._epoch = self.store.fact("epoch", 0) + 1
            try:
                with self.store.transaction():
                    if self._epoch > 1:
                        self.alarms.tell("model swapped", None, model=model.knowledge.fingerprint[:12])
                    standing = {self._key(event): event for event in warmed.events if event.end is None}
                    self.alarms.hand_over(standing, frontier or 0)
                    self.store.keep("epoch", self._epoch)
                    self.store.keep("zone", zone or "")
                    self._keep_intake()
                    self._begin_segment()
            except StoreError:
                if old is not model:
                    self._use(old)
                    self._resume()
                raise
            self._restore_intake()

    def _use(self, model: Model) -> None:
        self.model, self.schema = model, model.knowledge.layout
        self.clock, self.alarms = Clock(self.schema.zone), Alarms(self.store, self.schema)
        self.silence = self._policy.silence or max(self.schema.gap / SECOND, 60)

    def _restore_intake(self) -> None:
        progress = self.store.fact("progress", {})
        waiting = [unpack(row[0]) for row in self.store.run("SELECT readings FROM inbox ORDER BY batch")]
        self.intake = Intake(self.schema, self._policy.wait, progress, waiting)
        self.heard = progress.get("heard", time.time())
        self._outage = progress.get("outage")
        self._advanced = 0

    def _resume(self) -> None:
        self._restore_intake()
        self._epoch = self.store.fact("epoch")
        _, state = self.history.start() or ("", None)
        self.monitor, self.recent = self.model.monitor(state), self.history.recent_scores()
        for entry in self.history.journal():
            self._apply(entry)

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        try:
            yield
        except StoreError:
            self._resume()
            raise

    def _apply(self, entry: pl.DataFrame | int) -> Result:
        if isinstance(entry, int):
            result = self.monitor.advance(self.clock.moment(entry))
        else:
            result = self.monitor.update(as_table("the source", lambda: [entry], self.schema))
        self.recent = pl.concat([self.recent, result.scores.tail(RECENT_ROWS)], rechunk=True).tail(RECENT_ROWS)
        return result

    def _score(self, entry: pl.DataFrame | int) -> None:
        result = self._apply(entry)
        for event in result.events:
            self.alarms.record(self._key(event), event)
        self.intake.counts["rows"] += result.scores.height
        if self.history.append(entry):
            self._begin_segment()

    def _key(self, event: Event) -> str:
        return f"{self._epoch}:{event.id}"

    def _begin_segment(self) -> None:
        self.history.begin_segment(self.model.knowledge.fingerprint, self.monitor.dump(), self.recent)
        self._prune()

    def _prune(self) -> None:
        self._pruned_at = time.monotonic()
        self.alarms.prune(self._policy.retention.seconds)
        self.history.prune(self._policy.retention)

    def _keep_intake(self) -> None:
        intake = self.intake
        batches = intake.waiting["batch"].to_numpy()
        if len(batches) and batches[-1] == intake.batches:
            newest = pack(intake.waiting[int(batches.searchsorted(intake.batches)) :])
            self.store.run("INSERT OR REPLACE INTO inbox VALUES (?, ?)", intake.batches, newest)
        self.store.run("DELETE FROM inbox WHERE batch < ?", int(batches[0]) if len(batches) else 2**62)
        self.store.keep("progress", intake.state() | {"heard": self.heard, "outage": self._outage})

    def _end_outage(self, latest: int | None, times: pl.Series, source: Source) -> None:
        step = self.schema.step
        later = times.to_numpy()[times.to_numpy() > (latest or -(2**62))]
        resumed = int(later.min()) if len(later) else latest or 0
        if self._outage:
            self._record_outage(*self._outage, max(resumed - step, self._outage[0]))
        elif latest is not None and resumed - latest > 1.5 * step:
            summary = f"Readings from {source.name} were missed, and left a gap"
            self._record_outage(latest + step, summary, max(resumed - step, latest + step))
        self._outage = None

    def _record_outage(self, start: int, summary: str, end: int | None) -> None:
        ended = None if end is None else self.clock.moment(end)
        self.alarms.record(f"source:{start}", Event(0, self.clock.moment(start), ended, "data", summary, []))
