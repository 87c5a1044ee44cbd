"""An objective turns a batch into a loss. The trainer knows nothing else about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.data.masking import mask_at_random
from mmtkit.models.kernels.loss import misses, output_loss
from mmtkit.models.networks import Batch, Network, Tlm, Trainable

IGNORED = -100  # as a target of cross_entropy


class Loss(NamedTuple):
    mean: Tensor
    tokens: Tensor  # how many predictions it is the mean of


Objective = Callable[[Any, Batch], Loss]  # takes the kind of network that it is for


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
        targets: Tensor,  # (batch, length), IGNORED where nothing is to be predicted
        at_most: int | None = None,  # of the targets are not IGNORED
    ) -> Loss:
        states, targets, smoothing = states.flatten(0, 1), targets.flatten(), self.label_smoothing
        if not self.fixed_shapes:
            real = (targets != IGNORED).nonzero()[:, 0]
            states, targets = states.index_select(0, real), targets[real]
            softmax = getattr(network.to_logits, "misses", misses)  # a long training's is compiled
            total = output_loss(states, *network.output_layer(), targets, smoothing, softmax)
        else:
            if at_most is not None:
                targets, places = targets.topk(min(at_most, len(targets)))
                states = states.index_select(0, places)
            logits = network.logits(states)
            total = F.cross_entropy(logits, targets, reduction="sum", label_smoothing=smoothing)
        count = (targets != IGNORED).sum()
        return Loss(total / count.clamp_min(1), count)


def _weight(batch: Batch, pad: int) -> Tensor | int:
    """As `ParallelData.weight` counts it."""
    return len(batch.source) if batch.target is None else (batch.target != pad).sum()


class TranslationObjective(TokenLoss):
    def __call__(self, network: Network, batch: Batch) -> Loss:
        memory, pad = network.encode(batch), network.special_ids.pad
        extra = network.extra_loss(batch, memory)
        if extra is not None and batch.rest is not None:
            # The trainer weights a piece by its share, and this term is a share already.
            extra = extra * (1 + _weight(batch.rest, pad) / _weight(batch, pad))
        if batch.target is None:  # captions without translations
            assert extra is not None
            return Loss(extra, batch.source.new_zeros(()))
        hidden = network.teacher_forced(batch.target, memory)
        targets = batch.target.masked_fill(batch.target == pad, IGNORED)
        mean, tokens = self.token_loss(network, hidden, targets)
        mean = network.text_loss_weight * mean
        return Loss(mean if extra is None else mean + extra, tokens)


class MaskedObjective(TokenLoss):
    """The mean loss of the chosen tokens, plus that of the chosen regions' labels."""

    def __call__(self, network: Tlm, batch: Batch) -> Loss:
        masked = mask_at_random(batch, network)
        regions, text = network(masked.shown, masked.masked_regions)
        wanted = masked.tokens.masked_fill(~masked.chosen_tokens, IGNORED)
        # Six standard deviations above the mean, even if there were no padding.
        expected = network.settings.mask_rate * wanted.numel()
        mean, tokens = self.token_loss(network, text, wanted, int(expected + 6 * expected**0.5) + 1)
        known, chosen = batch.labels, masked.chosen_regions
        if known is None or chosen is None:
            return Loss(mean, tokens)
        regions, labels = regions.flatten(0, 1), known.masked_fill(~chosen, IGNORED).flatten()
        if not self.fixed_shapes:
            regions, labels = regions[chosen.flatten()], known[chosen]
        if (logits := network.region_logits(regions)) is not None:
            total = F.cross_entropy(logits, labels, reduction="sum")
            mean = mean + total / chosen.sum().clamp_min(1)
        return Loss(mean, tokens)
