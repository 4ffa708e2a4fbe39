"""What a model fixes about its input at fit: the tags, the grid and the clock."""

from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from offnominal.errors import InputError, nearest
from offnominal.records import Record
from offnominal.words import duration, folded


class Tag(Record):
    name: str
    unit: str = ""
    states: tuple[str, ...] = ()  # a text tag's value is its index here; a state new since training counts on upward
    counter: bool = False  # its value is the rise over one step
    context: bool = False  # explains other tags and is never a suspect
    fresh_share: float = 1.0  # of training rows with a new reading: low if logged slowly or on change
    hold: int = 0  # microseconds for which a reading stands before it is stale


class Schema(Record):
    tags: tuple[Tag, ...]  # the columns of every block, sorted by name
    step: int  # microseconds between rows
    gap: int  # a longer silence of all tags ends a stretch
    slack: int = 0  # a reading this late for a row still belongs to it, where the logger's clock jitters
    zone: str | None = None  # None if times are naive
    elapsed: bool = False  # times are seconds into a run, so the hour and weekday mean nothing

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(tag.name for tag in self.tags)

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def column(self, name: str) -> int:
        """A tag's place in a block, or a refusal with the nearest name."""
        if name not in self.columns:
            raise InputError(f'The model has no tag "{name}".{nearest(name, self.names)}')
        return self.columns[name]

    @cached_property
    def _by_fold(self) -> dict[str, str]:
        return by_fold(self.names)

    def respelled(self, names: Collection[str]) -> dict[str, str]:
        """The model's spelling of each name that differs from it only in letter case, unless that is there too."""
        meant = {self._by_fold.get(folded(str(name))): name for name in names if name not in self.columns}
        return {name: own for own, name in meant.items() if own and own not in names}

    def unit(self, name: str) -> str:
        """The unit of a tag's values in a block; empty if unknown, or if the name is no tag's."""
        if name not in self.columns:
            return ""
        tag = self.tags[self.columns[name]]
        return f"{tag.unit} more in {duration(self.step)}".strip() if tag.counter else tag.unit

    def select(self, patterns: Sequence[str]) -> list[int]:
        """The columns of the tags that match. A pattern that matches none is refused."""
        return [self.columns[name] for name in matching(patterns, self.names)]


def by_fold(names: Sequence[str]) -> dict[str, str]:
    """Names by their folded form, less those that only their letter case tells apart."""
    folds = Counter(map(folded, names))
    return {folded(name): name for name in names if folds[folded(name)] == 1}


def matching(patterns: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names that equal or match one of the glob patterns. A pattern that matches none is refused."""
    found: set[str] = set()
    for pattern in patterns:
        hits = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        if not hits:
            raise InputError(f'No tag matches "{pattern}".{nearest(pattern, names)}')
        found.update(hits)
    return [name for name in names if name in found]
