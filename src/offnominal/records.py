"""The base of everything that is configured or stored."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from offnominal.errors import InputError, nearest


class Record(BaseModel):
    """Immutable, checked data: JSON values, numpy arrays and other records. Derived values are cached properties."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)


R = TypeVar("R", bound=Record)


def checked(record: type[R], fields: Any, place: str) -> R:
    """Build a record from what a user wrote, or refuse with the place of the first mistake."""
    try:
        return record.model_validate(fields)
    except ValidationError as error:
        # A mistyped key also leaves its field missing, and the typo is the useful half.
        mistake = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in mistake["loc"])
        problem = mistake["msg"].removeprefix("Value error, ").rstrip(".") + "."
        if mistake["type"] == "extra_forbidden":
            problem = "no such setting." + nearest(str(mistake["loc"][-1]), record.model_fields)
        raise InputError(f"{place}: {key}: {problem}" if key else f"{place}: {problem}") from None
