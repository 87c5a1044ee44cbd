"""An objective turns a batch into a loss. The trainer knows nothing else about it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.networks import Batch, Network, Trainable
from mmtkit.models.training.loss import output_loss
from mmtkit.models.vocabulary import PAD


class Loss(NamedTuple):
    mean: Tensor
    tokens: Tensor  # how many predictions it is the mean of


class Objective(Protocol):
    def __call__(self, network: Any, batch: Batch, /) -> Loss: ...


@dataclass(frozen=True)
class TokenLoss:
    """With `fixed_shapes`, no tensor's shape depends on the values in a batch.

    That spends some work on padding, and lets a GPU run without the host waiting for it.
    """

    label_smoothing: float = 0.0
    fixed_shapes: bool = False

    def token_loss(
        self,
        network: Trainable,
        states: Tensor,  # (batch, length, dim)
        targets: Tensor,  # (batch, length), PAD where nothing is to be predicted
        at_most: int | None = None,  # of the targets are not PAD
    ) -> Loss:
        states, targets, smoothing = states.flatten(0, 1), targets.flatten(), self.label_smoothing
        if not self.fixed_shapes:
            real = (targets != PAD).nonzero()[:, 0]
            states, targets = states.index_select(0, real), targets[real]
            total = output_loss(states, *network.output_layer(), targets, smoothing)
        else:
            if at_most is not None:
                targets, places = targets.topk(min(at_most, len(targets)))  # PAD is the lowest id
                states = states.index_select(0, places)
            total = F.cross_entropy(
                network.logits(states),
                targets,
                ignore_index=PAD,
                reduction="sum",
                label_smoothing=smoothing,
            )
        count = (targets != PAD).sum()
        return Loss(total / count.clamp_min(1), count)


def _weight(batch: Batch) -> Tensor | int:
    """As `ParallelData.weight` counts it."""
    return len(batch.source) if batch.target is None else (batch.target != PAD).sum()


class TranslationObjective(TokenLoss):
    def __call__(self, network: Network, batch: Batch) -> Loss:
        memory = network.encode(batch)
        extra = network.extra_loss(batch, memory)
        if extra is not None and batch.rest is not None:
            # The trainer weights a piece by its share, and this term is a share already.
            extra = extra * (1 + _weight(batch.rest) / _weight(batch))
        if batch.target is None:  # captions without translations
            assert extra is not None
            return Loss(extra, batch.source.new_zeros(()))
        hidden = network.teacher_forced(batch.target, memory)
        mean, tokens = self.token_loss(network, hidden, batch.target)
        mean = network.text_loss_weight * mean
        return Loss(mean if extra is None else mean + extra, tokens)
