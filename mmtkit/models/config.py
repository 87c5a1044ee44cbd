"""The settings of a training, by section. `recipe` gives them their values."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mmtkit.core import FeatureInfo, InputError
from mmtkit.core.hardware import Precision
from mmtkit.core.settings import Settings
from mmtkit.models.networks import NetworkSettings, Rate

Share = Annotated[float, Field(ge=0, le=1)]

BLEU = "bleu"


class TextSettings(Settings):
    merges: NonNegativeInt  # of a learned BPE; 0 keeps words whole
    lossless: bool = True  # the default steps: joiners, or else Moses and MeCab as the papers have
    joint_bpe: bool = True
    joint_vocabulary: bool = True
    max_length: PositiveInt = 250  # training drops pairs with more tokens on a side

    of_segmenters: ClassVar = ("merges", "lossless", "joint_bpe")  # which --init brings with it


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
    # The default goes unrecorded, so that trainings and studies from before this key still match.
    valid_metric: str = Field(BLEU, exclude_if=lambda name: name == BLEU)
    patience: NonNegativeInt = 10  # validations without a better one; 0 never stops early
    checkpoint_minutes: PositiveFloat = 2.0
    precision: Precision = "auto"
    tensorboard: bool = False
    micro_batches: PositiveInt = 1  # for each process
    graphs: bool = False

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


class SearchSettings(Settings):
    beam: int = Field(5, ge=1, le=1000)
    length_penalty: NonNegativeFloat = 1.0  # a score is log-probability / length ** this
    exact: bool = True  # go on while any hypothesis could yet win; see `beam_search`
    sample: bool = False  # draw each token, in place of the beam
    temperature: PositiveFloat = 1.0
    top_k: NonNegativeInt = 0  # draw among the likeliest so many; 0 is all
    seed: NonNegativeInt = 1

    @model_validator(mode="after")
    def _only_for_sampling(self) -> Self:
        if not self.sample and (self.temperature != 1 or self.top_k):
            raise ValueError("temperature and top_k need sample (--sample)")
        return self


@dataclass(frozen=True)
class Recipe:
    text: TextSettings
    model: NetworkSettings
    training: TrainingSettings
    search: SearchSettings | None = None  # pre-training has none

    def check_labels(self, features: FeatureInfo, name: str) -> None:
        if self.model.needs_labels and not features.labels:
            raise InputError(
                f"VTLM predicts the labels of masked regions, and {name} has none. They come from "
                "--extractor detr, and from `features import --format vtlm`. "
                "To do without, set classify_regions=false."
            )

    def to_dict(self) -> dict[str, Any]:
        return {name: part.model_dump(mode="json") for name, part in vars(self).items() if part}

    def __str__(self) -> str:
        sections = self.to_dict()
        sections["training"]["valid_metric"] = self.training.valid_metric
        return "\n".join(
            f"  [{section}] " + " ".join(f"{k}={json.dumps(v)}" for k, v in values.items())
            for section, values in sections.items()
        )
