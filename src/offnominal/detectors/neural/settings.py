"""Which of the four models, and how it is trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from offnominal.detectors.invariant.rules import InvariantSettings, Rules

Width = Annotated[int, Field(ge=1, le=1024)]


class NeuralSettings(InvariantSettings):
    model: Literal["ae", "vae", "vae-lstm", "pc-vae-lstm"] = "vae-lstm"
    tags: tuple[str, ...] = ("*",)
    rules: Rules = ()
    hidden: tuple[Width, ...] = Field((32,), min_length=1, max_length=4)  # the decoder mirrors them
    latent: Width | None = None  # by default half the tags, and at most 16
    window: int = Field(8, ge=2, le=256)  # rows that an LSTM reads
    physics_weight: float = Field(1.0, ge=0, le=1e6)  # of the rules in the loss
    drift: float = Field(0.1, gt=0, le=10)  # of a tag's spread: the least error that counts as one standard deviation
    smoothing: int = Field(4, ge=1, le=10_000)  # rows over which the score is averaged
    epochs: int = Field(30, ge=1, le=100_000)  # at most
    patience: int = Field(3, ge=1)  # epochs without a gain on held-out time before training stops
    batch: Width = 32
    learning_rate: float = Field(0.003, gt=0, le=1)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _rules_need_the_prior(self) -> Self:
        if (self.rules or self.parameters) and not self.prior:
            raise ValueError(f'{self.model} takes no rules. Remove them, or set model = "pc-vae-lstm"')
        return self

    @property
    def prior(self) -> bool:
        return self.model == "pc-vae-lstm"

    @property
    def rows(self) -> int:
        """How many rows the network sees at once."""
        return self.window if self.model.endswith("lstm") else 1
