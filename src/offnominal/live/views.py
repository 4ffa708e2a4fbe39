"""What the dashboard and Prometheus are shown of a running monitor."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from offnominal.live.intake import OUTCOMES
from offnominal.live.lifecycle import FLOOD, event_of
from offnominal.live.readings import as_table
from offnominal.live.service import Service
from offnominal.live.watcher import Watcher
from offnominal.report.details import event_figures, surroundings, suspects_table
from offnominal.report.figures import score_figure
from offnominal.report.page import Figure, fill
from offnominal.report.plotting import encode
from offnominal.words import SECOND, count, duration, number

_MOST_SHOWN = 200
_MOST_FIGURE_ROWS = 100_000


def overview(service: Service) -> dict[str, Any]:
    watcher, source = service.watcher, service.source
    with service.store.lock:
        order = "ORDER BY returned IS NOT NULL, acknowledged IS NOT NULL, id DESC LIMIT ?"
        alarms = watcher.alarms.select(order, _MOST_SHOWN)
        counts, shelves, recent = dict(watcher.intake.counts), watcher.alarms.shelves(), watcher.recent
    events = [event_of(alarm) for alarm in alarms]
    sizes = Counter(alarm["incident"] for alarm in alarms)
    for alarm, event in zip(alarms, events):
        ending = f" to {watcher.clock.text(event.end)}" if event.end else ""
        alarm |= {"when": watcher.clock.text(event.start) + ending, "flood": sizes[alarm["incident"]] >= FLOOD}

    troubles, score = service.troubles(), watcher.monitor.latest.score
    active = [alarm for alarm in alarms if alarm["state"] == "active"]
    known = sum(alarm["state"] == "acknowledged" for alarm in alarms)
    if active:
        tone, lead = "alarm", f"{count(len(active), 'active alarm')}: {active[0]['summary']}"
    elif troubles or known:
        tone, lead = "warning", troubles[0] if troubles else f"{count(known, 'acknowledged alarm')} still open"
    elif math.isnan(score):
        tone, lead = "plain", "The plant is stopped" if recent["stopped"].tail(1).any() else "Nothing to judge yet"
    else:
        tone, lead = "plain", "Normal"

    figure = None
    if recent.height:
        shown = [event for event in events if event.start >= recent["time"][0]]
        figure = _drawn(score_figure(recent, shown, watcher.schema, watcher.clock, calm=tone == "plain"))
    quiet = round(time.time() - watcher.heard)
    health = {
        "Source": source.name,
        "Connection": "connected" if source.connected else "not connected",
        "Latest problem": source.problem,
        "Last news": f"{duration(quiet * SECOND)} ago" if quiet else "just now",
        **{label: f"{counts.get(name, 0):,}" for name, label in OUTCOMES.items()},
        **{f"Waiting for {courier.output.name}": f"{courier.backlog()[0]:,}" for courier in service.couriers},
        "Stored": f"{service.store.size() / 1e6:,.1f} MB",
    }
    facts = {
        "Score (1 is the limit)": "–" if math.isnan(score) else number(round(score, 2)),
        "Latest row": watcher.clock.text(recent["time"][-1]) if recent.height else "–",
        "Tags watched": f"{len(watcher.schema.columns.keys() - shelves):,} of {len(watcher.schema.tags):,}",
    }
    return {"tone": tone, "lead": lead, "facts": facts, "troubles": troubles, "figure": figure} | {
        "alarms": alarms,
        "shelves": shelves,
        "health": {label: text for label, text in health.items() if text},
        "tags": watcher.schema.names,
    }


def details(watcher: Watcher, alarm: int) -> dict[str, Any]:
    """An alarm's figure, from playing the stored rows again, with its suspects and its audit trail."""
    with watcher.store.lock:
        model, schema, frontier = watcher.model, watcher.schema, watcher.intake.frontier or 0
        event = event_of(watcher.alarms.get(alarm))
        trail = watcher.alarms.messages("WHERE alarm = ? ORDER BY id", alarm)
        first, last = surroundings(event, frontier, schema, watcher.clock)
        first = max(first, min(last, frontier) - _MOST_FIGURE_ROWS * schema.step)
        checkpoint = watcher.history.checkpoint(model.knowledge.fingerprint, first)
    figures = {}
    if event.suspects:
        state, since = checkpoint or (None, first)
        rows = list(watcher.history.rows(first if since is None else since, last))
        figures = event_figures(model.monitor(state).update(as_table("the history", lambda: rows, schema)), [event])
    several = len(model.ensemble.members) > 1
    return {
        "figure": _drawn(figures[alarm]) if figures else None,
        "caption": "" if checkpoint or not figures else "Raised by an earlier model; the bands are the present one's.",
        "suspects": fill("part.html", part=suspects_table(event, several)) if event.suspects else "",
        "trail": [{name: message[name] for name in ("at", "action", "who", "why")} for message in trail],
    }


class Metrics(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service, watcher = self._service, self._service.watcher
        with service.store.lock:
            counts = watcher.intake.counts.copy()
            states = Counter(alarm["state"] for alarm in watcher.alarms.select("WHERE returned IS NULL"))
            backlogs = {courier.output.name: courier.backlog() for courier in service.couriers}
        gauges = {
            "score": ("The latest row's score; 1 is the alarm limit.", watcher.monitor.latest.score),
            "healthy": ("1 if the monitor can do its job.", not service.troubles()),
            "source_connected": ("1 if the source is connected.", service.source.connected),
            "last_reading_timestamp_seconds": ("When the source last gave news.", watcher.heard),
            "shelved_tags": ("Tags that are out of the score.", len(watcher.alarms.shelves())),
            "store_bytes": ("The size of the state.", service.store.size()),
        }
        for name, (text, value) in gauges.items():
            yield GaugeMetricFamily(f"offnominal_{name}", text, float(value))
        yield CounterMetricFamily("offnominal_rows", "Rows scored.", counts["rows"])
        outcomes = {name: counts[name] for name in OUTCOMES}
        yield _labelled(CounterMetricFamily, "readings", "Readings, by what became of them.", "outcome", outcomes)
        by_state = {state: states[state] for state in ("active", "acknowledged", "shelved")}
        yield _labelled(GaugeMetricFamily, "alarms", "Open alarms.", "state", by_state)
        waiting, dropped = ({name: backlog[at] for name, backlog in backlogs.items()} for at in range(2))
        yield _labelled(GaugeMetricFamily, "outbox_waiting", "Messages still to send.", "output", waiting)
        yield _labelled(CounterMetricFamily, "outbox_dropped", "Messages lost to a full outbox.", "output", dropped)


def _labelled(kind: Any, name: str, text: str, label: str, values: dict[str, int]) -> Metric:
    family = kind(f"offnominal_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _drawn(figure: Figure) -> dict[str, Any]:
    return {"spec": encode(figure.spec), "height": figure.height}
