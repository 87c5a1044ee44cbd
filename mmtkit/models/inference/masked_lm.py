"""A pre-trained TLM or VTLM: it starts translators, and fills in gaps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from mmtkit.core import InputError, Picture
from mmtkit.core.sequences import as_strings
from mmtkit.models.data.masking import ALL_MASKED, joined, mask_at_random, showing
from mmtkit.models.devices import seeded
from mmtkit.models.inference.base import TrainedModel
from mmtkit.models.networks import Tlm
from mmtkit.models.tokenizer import SubwordTokenizer


class Guesses(NamedTuple):
    """One item for each token or region that was masked."""

    tokens: Tensor
    log_probs: Tensor
    labels: Tensor  # empty, unless the network classifies regions
    guessed_labels: Tensor

    def figures(self) -> dict[str, float]:
        loss = -self.log_probs.mean()
        figures = {"loss": loss.item(), "perplexity": loss.exp().item()}
        if len(self.labels):
            figures["region_accuracy"] = (self.labels == self.guessed_labels).float().mean().item()
        return figures


@dataclass(frozen=True, repr=False)
class Pretrained(TrainedModel):
    """`models.pretrain` and `models.load_pretrained` make one."""

    network: Tlm
    tokenizers: Sequence[SubwordTokenizer]

    @torch.inference_mode()
    def fill_in(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
        *,
        hide: Collection[str],
    ) -> list[list[str]]:
        """Mask the tokens `hide` in both sentences. For each pair, its guess at each, in order."""
        vocabulary, special = self.tokenizers[0].vocabulary, self.network.special_ids
        for word in (hide := as_strings("hide", hide)):
            if word not in vocabulary:
                pieces = " ".join(self.tokenizers[0].segment(word))
                raise InputError(
                    f"{word!r} is not one of the model's tokens. It splits as: {pieces}"
                )
        examples, rows = self._pairs(sources, targets, image_ids)
        found: list[list[str]] = [[] for _ in examples.sources]
        for members, batch in self._batches(examples, rows):
            tokens = joined(batch, special.end)
            hidden = torch.isin(tokens, tokens.new_tensor(vocabulary.encode(hide)))
            _, states = self.network(showing(batch, tokens.masked_fill(hidden, special.mask)))
            logits = self.network.logits(states[hidden])
            best = logits[:, len(special) :].argmax(-1) + len(special)
            for row, ids in zip(members, best.split(hidden.sum(1).tolist()), strict=True):
                found[row] = vocabulary.decode(ids.tolist())
        return found

    @torch.inference_mode()
    def guess_masked(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
    ) -> Guesses:
        """Mask tokens and regions at the rate of training, the same ones each time, and guess.

        None is swapped or left in view, so no answer can be copied.
        """
        network, parts = self.network, []
        fixed = replace(self, batch_size=64)  # the masks follow from the batches
        for members, batch in fixed._batches(*self._pairs(sources, targets, image_ids)):
            with seeded(network.device, members[0]):
                masked = mask_at_random(batch, network, ALL_MASKED)
            regions, text = network(masked.shown, masked.masked_regions)
            tokens = masked.tokens[masked.chosen_tokens]
            log_probs = network.logits(text[masked.chosen_tokens]).log_softmax(-1)
            labels = guessed = tokens[:0]
            known, logits = batch.labels, network.region_logits(regions)
            if known is not None and logits is not None:
                labels, guessed = (x[masked.chosen_regions] for x in (known, logits.argmax(-1)))
            parts.append((tokens, log_probs.gather(1, tokens[:, None])[:, 0], labels, guessed))
        return Guesses(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))
