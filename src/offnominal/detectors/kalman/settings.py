"""A `kalman` table of the config."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from offnominal.detectors.kalman.kernels.layout import MOST
from offnominal.detectors.protocol import Settings
from offnominal.records import Record

Positive = Annotated[float, Field(gt=0, lt=1e100)]
Deviation = Annotated[float, Field(ge=0, lt=1e100)]
Equations = Annotated[dict[str, str], Field(max_length=MOST)]


class Parameter(Record):
    start: FiniteFloat
    min: FiniteFloat | None = None
    max: FiniteFloat | None = None
    fixed: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        if self.fixed:
            return self.start, self.start
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, written: Any) -> Any:
        return written if isinstance(written, dict | cls) else {"start": written}

    @model_validator(mode="after")
    def _starts_within_bounds(self) -> Self:
        if not self.bounds[0] <= self.start <= self.bounds[1]:
            raise ValueError("start must lie between min and max")
        return self


class KalmanSettings(Settings):
    filter: Literal["kf", "ekf", "ukf"] = Field("ekf", description="The linear, extended or unscented filter.")
    parameters: dict[str, Parameter] = Field(
        {}, max_length=MOST, description="What to estimate: a starting value, or a table of start, min, max and fixed."
    )
    definitions: dict[str, str] = Field({}, description="Named sub-expressions.")
    derivatives: Equations = Field({}, description="Each state's rate of change, per second.")
    updates: Equations = Field({}, description="Each state's value on the next row, in place of `derivatives`.")
    measurements: Equations = Field(min_length=1, description="What each measured tag should read.")
    initial: dict[str, FiniteFloat] = Field({}, description="A state's typical value, where readings leave it open.")
    noise: dict[str, Deviation] = Field({}, description="Known standard deviations, of tags or of states per row.")
    limit: Positive | dict[str, Positive] | None = Field(
        None, description="The residual that alarms, in plant units: one number, or one for each measured tag."
    )
    hold: str | None = Field(
        None, description="How long a drift stays in alarm once it is steady: 1h, or 1d if the states settle quickly."
    )

    @model_validator(mode="after")
    def _has_one_kind_of_dynamics(self) -> Self:
        if bool(self.derivatives) == bool(self.updates):
            raise ValueError("give either derivatives (per second) or updates (the next row's value) for the states")
        return self
