"""The objectives that teach a frozen translator to read a picture."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.networks import Batch
from mmtkit.models.networks.adapters import VisualAdapters
from mmtkit.models.networks.pretrained import PretrainedTranslator
from mmtkit.models.training.objectives import IGNORED, Loss, TranslationObjective


def mask_source(batch: Batch, network: VisualAdapters) -> tuple[Batch, Tensor]:
    """The batch with some source tokens masked, never an end, and which they are."""
    special, source = network.special_ids, batch.source
    drawn = torch.rand(source.shape, device=source.device) < network.settings.mask_rate
    masked = drawn & (source != special.pad) & (source != special.end)
    return replace(batch, source=source.masked_fill(masked, special.mask)), masked


class VgamtObjective(TranslationObjective):
    """Each batch is translated, or has masked words to fill in (Futeral et al., 2023)."""

    def __call__(self, network: VisualAdapters, batch: Batch) -> Loss:  # type: ignore[override]
        if batch.target is not None and torch.rand(()) >= network.settings.masked_share:
            return super().__call__(network, batch)
        shown, masked = mask_source(batch, network)
        prompt = network.copy_prompt  # the decoder writes the whole source, in its own language
        previous = F.pad(batch.source[:, :-1], (1, 0), value=prompt.decoder[-1])
        hidden = network.decode(previous, network.encode(shown, prompt))
        return self.token_loss(network, hidden, batch.source.masked_fill(~masked, IGNORED))


@dataclass(frozen=True)
class ZeroMmtObjective(TranslationObjective):
    """Translate a masked source, and stay near the base model (Futeral et al., 2025)."""

    _bases: dict[VisualAdapters, PretrainedTranslator] = field(default_factory=dict)

    def __call__(self, network: VisualAdapters, batch: Batch) -> Loss:  # type: ignore[override]
        mean, tokens = super().__call__(network, mask_source(batch, network)[0])
        if not (weight := network.settings.kl_weight):
            return Loss(mean, tokens)
        if network not in self._bases:
            self._bases[network] = network.base_network()
        with torch.no_grad():
            base = _log_probs(self._bases[network], batch)
        divergence = F.kl_div(_log_probs(network, batch), base, reduction="sum", log_target=True)
        return Loss(mean + weight * divergence / tokens, tokens)


def _log_probs(network: PretrainedTranslator, batch: Batch) -> Tensor:
    """(target tokens, vocabulary), without the padding."""
    assert batch.target is not None
    hidden = network.teacher_forced(batch.target, network.encode(batch))
    return network.logits(hidden[batch.target != network.special_ids.pad]).float().log_softmax(-1)
