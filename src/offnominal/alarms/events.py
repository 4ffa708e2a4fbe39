"""What the user is told: events and their suspects."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from offnominal.data.clock import Clock

Reading = float | str | None  # a number in plant units, a text state, or None where there is none


@dataclass(frozen=True)
class Suspect:
    """A tag, rule or log template behind an event, as it stood on the row where it was furthest off."""

    tag: str
    share: float  # of the event's score; an event's shares add up to 1
    observed: Reading
    expected: Reading
    low: Reading
    high: Reading
    unit: str = ""
    detector: str = ""  # the one whose band this is


@dataclass(frozen=True)
class Event:
    """One alarm from start to end, or one spell of bad data."""

    id: int  # counts from 1 in order of start, and stays the same while the event is updated
    start: datetime
    end: datetime | None  # its last row; None while it is open
    kind: Literal["process", "sensor", "data"]
    summary: str
    suspects: list[Suspect]  # best first; none for a data event
    peak: float = 0.0  # the highest score
    peak_time: datetime | None = None
    standing: bool = False  # it has lasted more than a day
    notes: tuple[str, ...] = ()  # quoted log lines, broken rules
    keys: tuple[str, ...] = ()  # the jobs, batches or blocks that it is about
    tags: tuple[str, ...] = ()  # for a data event, the tags that were bad or stale

    def as_json(self, clock: Clock) -> dict[str, Any]:
        """The fields with ISO times and, for files timed in elapsed seconds, the run and the seconds into it."""
        fields = asdict(self)
        fields |= {name: value.isoformat() for name, value in fields.items() if isinstance(value, datetime)}
        if clock.runs:
            fields["run"], fields["start_seconds"] = clock.run(self.start)
            fields["end_seconds"] = clock.run(self.end)[1] if self.end else None
        return fields
