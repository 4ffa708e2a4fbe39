"""What commands print: results on standard output, progress and refusals on standard error."""

import json
import math
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from offnominal import progress

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # in a tag's name these could drive the terminal
_PATIENCE, _REDRAW, _RELOG = 1.0, 0.1, 5.0  # seconds
_BAR = 30


def _print(line: str, stream: Any) -> None:
    if sys.stderr.isatty():
        sys.stderr.write("\r\x1b[K")
        sys.stderr.flush()
    encoding = stream.encoding or "utf-8"
    print(_CONTROL.sub("?", line).encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def warn(line: str) -> None:
    _print(line, sys.stderr)


def tell(lines: Iterable[str], document: Any = None, as_json: bool = False) -> None:
    """Print the lines or, with `--json`, the one document."""
    if as_json:
        _print(json.dumps(_finite(document), indent=2, default=str), sys.stdout)
    else:
        for line in lines:
            _print(line, sys.stdout)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the progress of work that takes over a second: a bar in a terminal, an occasional line elsewhere."""
    due = time.monotonic() + (_PATIENCE if sys.stderr.isatty() else _RELOG)

    def show(task: str, done: int, total: int | None) -> None:
        nonlocal due
        if time.monotonic() < due:
            return
        share = min(done / total, 1) if total else None
        if sys.stderr.isatty():
            bar = "." * (done % _BAR) if share is None else f"[{'#' * round(share * _BAR):{_BAR}}] {share:.0%}"
            print(f"\r\x1b[K{task} {bar}", end="", file=sys.stderr, flush=True)
        else:
            warn(f"{task}..." if share is None else f"{task}: {share:.0%}")
        due = time.monotonic() + (_REDRAW if sys.stderr.isatty() else _RELOG)

    token = progress.listener.set(show)
    try:
        yield
    finally:
        progress.listener.reset(token)
