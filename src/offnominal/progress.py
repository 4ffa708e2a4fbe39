"""Long work reports its progress here. Nothing is shown unless the caller listens."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextvars import ContextVar

listener: ContextVar[Callable[[str, int, int | None], None] | None] = ContextVar("listener", default=None)


def track[Item](items: Iterable[Item], task: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, telling the listener the task, how many are done, and how many there are if that is known."""
    tell = listener.get()
    total = len(items) if isinstance(items, Sized) else total
    for done, item in enumerate(items):
        if tell:
            tell(task, done, total)
        yield item
