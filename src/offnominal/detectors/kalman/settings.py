"""A `kalman` table of the config."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from offnominal.detectors.kalman.kernels.layout import MOST
from offnominal.detectors.protocol import Settings
from offnominal.records import Record

Positive = Annotated[float, Field(gt=0, lt=1e100)]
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
    filter: Literal["kf", "ekf", "ukf"] = "ekf"
    parameters: dict[str, Parameter] = Field({}, max_length=MOST)
    definitions: dict[str, str] = {}
    derivatives: Equations = {}  # of each state, per second
    updates: Equations = {}  # each state's value on the next row
    measurements: Equations = Field(min_length=1)
    initial: dict[str, FiniteFloat] = {}  # a typical value of a state, where the readings do not settle it
    noise: dict[str, Annotated[float, Field(ge=0, lt=1e100)]] = {}  # known deviations, of tags or of states per row
    limit: Positive | dict[str, Positive] | None = None  # in the measured tags' units
    hold: str = "1h"

    @model_validator(mode="after")
    def _has_one_kind_of_dynamics(self) -> Self:
        if bool(self.derivatives) == bool(self.updates):
            raise ValueError("give either derivatives (per second) or updates (the next row's value) for the states")
        return self
