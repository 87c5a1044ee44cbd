"""An objective turns a batch into a loss. The trainer knows nothing else about it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from mmtkit.models.networks import Batch, Network
from mmtkit.models.training.loss import output_loss
from mmtkit.models.vocabulary import PAD


class Loss(NamedTuple):
    mean: Tensor
    tokens: int  # how many predictions it is the mean of


class Objective(Protocol):
    def __call__(self, network: Any, batch: Any, /) -> Loss: ...


@dataclass(frozen=True)
class TranslationObjective:
    label_smoothing: float = 0.0

    def __call__(self, network: Network, batch: Batch) -> Loss:
        memory = network.encode(batch)
        extra = network.extra_loss(batch, memory)
        if batch.target is None:  # captions without translations
            assert extra is not None
            return Loss(extra, 0)
        hidden = network.teacher_forced(batch.target, memory).flatten(0, 1)
        real = (batch.target != PAD).flatten().nonzero()[:, 0]  # (tokens,)
        total = output_loss(
            hidden.index_select(0, real),
            *network.output_layer(),
            batch.target.flatten()[real],
            self.label_smoothing,
        )
        mean = network.text_loss_weight * total / len(real)
        return Loss(mean if extra is None else mean + extra, len(real))
