"""What a user may say about a log, and the part that each of its fields plays."""

import re
from collections.abc import Sequence

from pydantic import Field

from offnominal.records import Record

FIELD = re.compile(r"<([^<>:]+)(?::([^<>]+))?>")
FORMAT_HINT = 'Name the fields in the log detector\'s settings, as in format = "<time> <host> <level> <message>".'
_LAST_WORDS = {  # of a field's name, which give its part away; the surest first
    "time": "timestamp datetime time ts date zeitstempel zeit datum",
    "level": "level severity priority levelname lvl",
    "message": "message msg content text meldung meldetext description desc log event",
    "subject": "tag tagname point source component logger module",
    "change": "condition state status action type code",
    "value": "value",
}


class LogLayout(Record):
    format: str | None = Field(
        default=None,
        max_length=1000,
        description="The fields of a line, such as `<time> <host> <level> <message>`. By default the time is found, "
        "and the rest is the message.",
    )
    fields: tuple[str, ...] = Field(
        default=(),
        description="The fields or columns to watch, in order. By default the message, and those whose names mark "
        "them as its tag, source, condition, level or value.",
    )
    group_by: str | None = Field(
        default=None,
        max_length=1000,
        description="A field or column, or a regular expression, that gives the key of lines to be judged together.",
    )

    @property
    def named(self) -> list[str]:
        return FIELD.split(self.format or "")[1::3]

    @property
    def timed(self) -> dict[str, str]:
        """The fields that are given a time format."""
        return {name: form for name, form in FIELD.findall(self.format or "") if form}

    @property
    def punctuated(self) -> bool:
        """Whether the format describes a line of text, and cannot be a mere list of columns."""
        return bool(FIELD.sub("", self.format or "").strip())


def playing(part: str, names: Sequence[str]) -> list[str]:
    """The fields whose names suggest this part, the surest first."""
    words = {name: re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()) for name in names}
    last = {name: [word for word in own if word not in ("name", "display", "utc")][-1:] for name, own in words.items()}
    return [name for word in _LAST_WORDS[part].split() for name in names if last[name] == [word]]
