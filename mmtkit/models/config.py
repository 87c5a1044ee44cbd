"""The settings of a training, by section. `recipe` gives them their values."""

import json
from collections.abc import Mapping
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
from mmtkit.core.arguments import as_count
from mmtkit.core.hardware import Precision
from mmtkit.core.settings import Settings
from mmtkit.models.networks import NetworkSettings, Rate

Share = Annotated[float, Field(ge=0, le=1)]

BLEU = "bleu"


class TextSettings(Settings):
    merges: NonNegativeInt
    """How many merges the BPE learns. More give longer subwords, and 0 keeps words whole."""
    lossless: bool = True
    """Split text so that it can always be restored. False uses Moses and MeCab, as the papers
    do."""
    joint_bpe: bool = True
    """Learn one BPE for both languages."""
    joint_vocabulary: bool = True
    """Both languages share one vocabulary, and its embeddings."""
    max_length: PositiveInt = 250
    """Training drops a pair that has more tokens on either side."""

    of_segmenters: ClassVar = ("merges", "lossless", "joint_bpe")  # which --init brings with it


class TrainingSettings(Settings):
    batch_tokens: PositiveInt
    """The most tokens in a batch."""
    batch_sentences: PositiveInt | None = None
    """The most sentences in a batch. A batch keeps within both limits."""
    max_steps: PositiveInt
    """Training ends after so many batches. The learning rate is scheduled to fit."""
    max_epochs: PositiveInt | None = None
    """It ends sooner after so many passes over the data."""
    max_minutes: PositiveFloat | None = None
    """It ends sooner after so much time."""
    label_smoothing: Rate = 0.0
    """The share of each target's probability that is spread over all tokens."""
    both_directions: Share = 0.0
    """Over this first share of the training, every other batch is translated from the target to the
    source. Only a translator with a joint vocabulary does so."""

    optimizer: Literal["muon", "adam"]
    """`adam` is AdamW. `muon` trains the weight matrices with Muon, and the rest with AdamW."""
    learning_rate: PositiveFloat
    """AdamW's highest learning rate."""
    muon_learning_rate: PositiveFloat = 0.01
    """Muon's highest learning rate."""
    betas: tuple[Rate, Rate] = (0.9, 0.98)
    """How slowly AdamW's two moving averages forget."""
    weight_decay: NonNegativeFloat = 0.0
    """How strongly each step pulls the weights towards 0."""
    clip_norm: NonNegativeFloat = 0.0
    """A longer gradient is scaled down to this length. 0 turns that off."""
    clip_value: NonNegativeFloat = 0.0
    """Each value of the gradient is kept within this size. 0 turns that off."""

    schedule: Literal["constant", "linear", "inverse-sqrt"] = "constant"
    """How the learning rate falls after the warm-up: `constant`, `linear` or `inverse-sqrt`."""
    warmup_steps: NonNegativeInt = 0
    """The learning rate rises from 0 over so many steps."""
    decay_share: Share = 0.6
    """With `linear`, the rate falls over this last share of the training."""
    final_rate_share: Share = 0.1
    """With `linear`, this share of the rate is left at the end."""

    average: Literal["none", "moving", "last"] = "none"
    """Which weights are validated and saved: the latest (`none`), a `moving` average, or the mean
    of the `last` validations."""
    average_decay: Rate = 0.99
    """With `moving`, the share of the average that each step keeps."""
    average_last: PositiveInt = 10
    """With `last`, how many validations go into the mean."""

    valid_every: PositiveInt | Literal["epoch"] = "epoch"
    """The number of steps between validations, or `epoch`."""
    # The default goes unrecorded, so that trainings and studies from before this key still match.
    valid_metric: str = Field(BLEU, exclude_if=lambda name: name == BLEU)
    """The metric by which the best weights are chosen."""
    patience: NonNegativeInt = 10
    """Training stops after so many validations without a better one. 0 never stops early."""
    checkpoint_minutes: PositiveFloat = 2.0
    """How often the state is saved, so that a killed training can resume."""
    precision: Precision = "auto"
    """`float32`, `bfloat16`, or `auto`, which is bfloat16 on a processor that has it."""
    tensorboard: bool = False
    """Also write a log for TensorBoard. It needs the extra of that name."""
    micro_batches: PositiveInt = 1
    """Each process computes a batch in so many pieces, which takes less memory."""
    graphs: bool = False
    """Replay each step as a CUDA graph, in one process on a GPU."""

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
    """How many unfinished translations the search keeps. 1 is greedy."""
    length_penalty: NonNegativeFloat = 1.0
    """A score is the log-probability divided by the length to this power."""
    exact: bool = False
    """Turn off the shortcuts of the search, which drop very unlikely beginnings and the tokens that
    only sources had. It is slower."""
    early_stopping: bool = False
    """End a search by the rule of the transformers library."""
    no_repeat: NonNegativeInt = 0
    """No run of so many tokens may come twice in a translation. 0 allows any."""
    sample: bool = False
    """Draw each token at random, in place of the beam search."""
    temperature: PositiveFloat = 1.0
    """When sampling, a value below 1 favours the likely tokens."""
    top_k: NonNegativeInt = 0
    """Sample only among so many of the likeliest tokens. 0 is all."""
    seed: NonNegativeInt = 1
    """The seed of sampling. That of a training is the option `--seed`."""

    @model_validator(mode="after")
    def _only_for_sampling(self) -> Self:
        if not self.sample and (self.temperature != 1 or self.top_k):
            raise ValueError("temperature and top_k need sample (--sample)")
        return self

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """These settings with the `changes` that are not None."""
        given = {name: value for name, value in changes.items() if value is not None}
        return self.parse(self.model_dump() | given, "search")

    def for_outputs(self, n: int) -> Self:
        """With the beam that it takes to give `n` outputs for each line."""
        if as_count("n", n, least=1) > 1 and self.sample:
            raise InputError("Sampling gives one output. For more, sample again with other seeds.")
        return self.changed({"beam": 1 if self.sample else max(n, self.beam)})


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
