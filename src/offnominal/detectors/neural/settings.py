"""Which of the four models, and how it is trained."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from offnominal.detectors.invariant.rules import InvariantSettings, Rules

Width = Annotated[int, Field(ge=1, le=1024)]


class NeuralSettings(InvariantSettings):
    model: Literal["ae", "vae", "vae-lstm", "pc-vae-lstm"] = Field(
        "vae-lstm", description="Which autoencoder. Only pc-vae-lstm reads context tags, the clock and rules."
    )
    tags: tuple[str, ...] = Field(("*",), description="Tags to watch, as names or globs.")
    rules: Rules = Field((), description="As for invariant. They feed the context sub-network and weigh in the loss.")
    hidden: tuple[Width, ...] = Field(
        (32,), min_length=1, max_length=4, description="Widths of the encoder's layers. The decoder mirrors them."
    )
    latent: Width | None = Field(None, description="Size of the latent state. The default is half the tags, up to 16.")
    window: int = Field(8, ge=2, le=256, description="Rows that the LSTMs read.")
    physics_weight: float = Field(1.0, ge=0, le=1e6, description="The weight of the rules in the loss.")
    drift: float = Field(
        0.1, gt=0, le=10, description="The share of a tag's spread that always counts as ordinary error."
    )
    level_weight: float = Field(
        1.0, ge=0, le=100, description="How much a tag's distance from its usual level counts, beside its rebuilding."
    )
    smoothing: int = Field(4, ge=1, le=10_000, description="Rows over which the score falls. It rises at once.")
    epochs: int = Field(30, ge=1, le=100_000, description="The most passes over the training rows.")
    patience: int = Field(3, ge=1, description="Epochs without a gain on held-out time before training stops.")
    batch: Width = Field(32, description="Windows in each step of training.")
    learning_rate: float = Field(0.003, gt=0, le=1, description="Adam's. It halves after each epoch without a gain.")
    seed: int = Field(0, ge=0, description="Fixes the first weights, the order of the rows and the latent noise.")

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
