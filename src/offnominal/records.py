"""The base of everything that is configured or stored."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from offnominal.errors import InputError, nearest


class Record(BaseModel):
    """Immutable, checked data: JSON values, numpy arrays and other records. Derived values are cached properties."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed. Unlike `model_copy`, it drops the cached properties."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)


def config_folder(info: ValidationInfo) -> Path:
    """The folder of the config being read. A config that came out of a model file has none, and may name no code."""
    folder = (info.context or {}).get("folder", Path())
    if folder is None:
        raise ValueError("only a config that you pass in may name a file or Python code. Give it with --config")
    return folder


ConfigPath = Annotated[Path, AfterValidator(lambda path, info: config_folder(info) / path)]


def checked[R: Record](record: type[R], fields: Any, place: str, folder: Path | None = Path()) -> R:
    """Build a record from what a user wrote, or refuse with the place of the first mistake."""
    try:
        return record.model_validate(fields, context={"folder": folder})
    except ValidationError as error:
        # A mistyped key also leaves its field missing, and the typo is the useful half.
        mistake = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in mistake["loc"])
        problem = mistake["msg"].removeprefix("Value error, ").rstrip(".") + "."
        if mistake["type"] == "extra_forbidden":
            problem = "no such setting." + nearest(str(mistake["loc"][-1]), record.model_fields)
        raise InputError(f"{place}: {key}: {problem}" if key else f"{place}: {problem}") from None
