"""A monitor as a process: its log on standard error, and a clean stop at Ctrl-C or SIGTERM."""

import gc
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from offnominal import progress
from offnominal.errors import import_extra
from offnominal.live import log
from offnominal.live.credentials import secret
from offnominal.live.intake import OUTCOMES
from offnominal.live.service import Plan, Service


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """A payload or a tag's name can neither forge a line nor drive the terminal."""
        return "".join(letter if letter.isprintable() else " " for letter in super().format(record))


def run_with_dashboard(plan: Plan, host: str, port: int) -> None:
    dashboard, token = import_extra("offnominal.live.dashboard", "live"), secret("TOKEN")
    with (
        dashboard.listen(host, port, token) as listener,
        _started(plan, logging.INFO) as service,
        dashboard.serving(service, listener, token) as address,
    ):
        log.info("Watching %s. The dashboard is at %s", service.source.name, address)
        gc.freeze()  # or each full collection walks the libraries, and delays an alarm
        service.run()


def run_once(plan: Plan) -> dict[str, Any]:
    """Returns all stored events, with the counts so far."""
    with _started(plan, logging.WARNING) as service:
        service.run_once()
        counts = service.watcher.intake.counts
        return {
            "rows": counts["rows"],
            "readings": {name: counts[name] for name in OUTCOMES},
            "notices": list(filter(None, [*service.troubles(), service.source.remark])),
            "events": service.watcher.alarms.select(),
        }


@contextmanager
def _started(plan: Plan, level: int) -> Iterator[Service]:
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainLines("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    with ExitStack() as exits:
        log.addHandler(handler)
        log.setLevel(level)
        exits.callback(log.removeHandler, handler)
        exits.callback(progress.listener.reset, progress.listener.set(None))  # cron mails whatever is printed
        service = exits.enter_context(Service(plan))
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            exits.callback(signal.signal, number, signal.signal(number, lambda *_: service.stopping.set()))
        yield service
