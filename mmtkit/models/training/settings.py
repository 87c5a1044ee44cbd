"""The trainer's settings. A preset gives the values of a recipe."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mmtkit.core.hardware import Precision
from mmtkit.core.settings import Settings
from mmtkit.models.networks.base import Rate

Share = Annotated[float, Field(ge=0, le=1)]


class TrainingSettings(Settings):
    batch_tokens: PositiveInt
    batch_sentences: PositiveInt | None = None  # a batch keeps within both
    max_steps: PositiveInt
    max_epochs: PositiveInt | None = None
    max_minutes: PositiveFloat | None = None
    label_smoothing: Rate = 0.0

    optimizer: Literal["muon", "adam"]
    learning_rate: PositiveFloat  # of AdamW; with Muon, that is for embeddings, norms and biases
    muon_learning_rate: PositiveFloat = 0.01
    betas: tuple[Rate, Rate] = (0.9, 0.98)
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: NonNegativeFloat = 0.0  # 0 is none
    clip_value: NonNegativeFloat = 0.0

    schedule: Literal["constant", "linear", "inverse-sqrt"] = "constant"
    warmup_steps: NonNegativeInt = 0
    decay_share: Share = 0.6  # linear: the last part of the run, over which the rate falls
    final_rate_share: Share = 0.1  # linear: what is left of the rate at the end

    average: Literal["none", "moving", "last"] = "none"
    average_decay: Rate = 0.99  # moving
    average_last: PositiveInt = 10  # last: how many validated weights go into the mean

    valid_every: PositiveInt | Literal["epoch"] = "epoch"
    patience: NonNegativeInt = 10  # validations without a better one; 0 never stops early
    checkpoint_minutes: PositiveFloat = 2.0
    precision: Precision = "auto"
    tensorboard: bool = False

    # Records name these only where they are set.
    micro_batches: PositiveInt = Field(1, exclude_if=lambda count: count == 1)  # for each process
    graphs: bool = Field(False, exclude_if=lambda on: not on)

    def rate_share(self, step: int, progress: float) -> float:
        """The share of the peak rate for `step`, counted from 1, at `progress` through the run."""
        if step < self.warmup_steps:
            return step / self.warmup_steps
        if self.schedule == "inverse-sqrt":
            return (max(self.warmup_steps, 1) / step) ** 0.5
        if self.schedule == "linear" and 1 - progress < self.decay_share:
            left = (1 - progress) / self.decay_share
            return self.final_rate_share + (1 - self.final_rate_share) * left
        return 1.0
