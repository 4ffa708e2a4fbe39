"""What a config may say about a `surrogate` detector."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, FiniteFloat, ValidationInfo, field_validator, model_validator

from offnominal.detectors.protocol import Settings
from offnominal.records import ConfigPath, config_folder

MOST_INPUTS, MOST_OUTPUTS, FEWEST_RUNS, MOST_RUNS = 200, 500, 20, 100_000


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if not 0 < bounds[1] - bounds[0] < 1e100:
        raise ValueError("write [low, high], with low below high")
    return bounds


Range = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_rising)]


class SurrogateSettings(Settings):
    uncertain: dict[str, Range] = Field(
        min_length=1, max_length=MOST_INPUTS, description="`[low, high]` for each input that nobody measures."
    )
    known: dict[str, Range] = Field(
        {},
        max_length=MOST_INPUTS,
        description="`[low, high]` for inputs that are tags: where the model is run, or holds.",
    )
    outputs: dict[str, str] | tuple[str, ...] = Field(
        (), max_length=MOST_OUTPUTS, description="An equation for each output; with `runs` or `function`, their names."
    )
    runs: ConfigPath | None = Field(None, description="A table of simulator runs, relative to the config.")
    function: str | None = Field(None, description="`file.py:name`, relative to the config, or `package.module:name`.")
    samples: int = Field(1000, ge=FEWEST_RUNS, le=MOST_RUNS, description="How many times to run the function.")
    sensors: tuple[str, ...] = Field((), description="The outputs that are read; by default, each that is a tag.")
    noise: dict[str, Annotated[float, Field(gt=1e-100, lt=1e100)]] = Field(
        {}, description="Each sensor's standard deviation; estimated where left out."
    )
    level: float = Field(0.95, gt=0, lt=1, description="Of the bands and intervals shown; alarms have their own limit.")

    @field_validator("function")
    @classmethod
    def _beside_the_config(cls, function: str, info: ValidationInfo) -> str:
        place, _, name = function.rpartition(":")
        if not place or not name.isidentifier():
            raise ValueError('write "file.py:function" or "package.module:function"')
        folder = config_folder(info)  # which refuses a config that the user did not pass in
        return f"{folder / place}:{name}" if place.endswith(".py") else function

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum([isinstance(self.outputs, dict) and bool(self.outputs), bool(self.runs), bool(self.function)]) > 1:
            raise ValueError("give only one of: equations under `outputs`, a table under `runs`, or a `function`")
        roles = [*self.uncertain, *self.known, *self.outputs]
        if twice := next((name for name in roles if roles.count(name) > 1), None):
            raise ValueError(f'"{twice}" is named twice among `uncertain`, `known` and `outputs`')
        return self
