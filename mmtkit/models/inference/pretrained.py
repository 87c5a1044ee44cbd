"""A pre-trained TLM or VTLM: it starts translators, and fills in gaps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from mmtkit.core.errors import InputError
from mmtkit.core.sequences import as_strings
from mmtkit.models.inference.bound import BoundNetwork
from mmtkit.models.masking import ALL_MASKED, MaskedBatch, joined, mask_at_random, showing
from mmtkit.models.networks import Tlm
from mmtkit.models.randomness import seeded
from mmtkit.models.vocabulary import MARKERS, MASK, UNKNOWN


class Guesses(NamedTuple):
    """One item for each token or region that was masked."""

    tokens: Tensor
    log_probs: Tensor
    labels: Tensor  # empty, unless the network classifies regions
    guessed_labels: Tensor


@dataclass(frozen=True, repr=False)
class Pretrained(BoundNetwork):
    """`models.pretrain` and `models.load_pretrained` make one."""

    network: Tlm

    def __repr__(self) -> str:
        languages = " and ".join(side.lang for side in self.sides)
        return f"<Pretrained {languages}: {type(self.network).__name__}>"

    @torch.inference_mode()
    def fill_in(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        image_ids: Sequence[str] | None = None,
        *,
        hide: Collection[str],
    ) -> list[list[str]]:
        """Mask the tokens `hide` in both sentences. For each pair, its guess at each, in order."""
        hide, sources = as_strings("hide", hide), as_strings("sources", sources)
        vocabulary, found = self.sides[0].vocabulary, [list[str]() for _ in sources]
        if UNKNOWN in (known := vocabulary.encode(hide)):
            word = hide[known.index(UNKNOWN)]
            pieces = " ".join(self.sides[0].segmenter.segment(word))
            raise InputError(f"{word!r} is not one of the model's tokens. It splits as: {pieces}")
        for members, batch in self._batches(*self._pairs(sources, targets, image_ids)):
            tokens = joined(batch)
            hidden = torch.isin(tokens, tokens.new_tensor(known))
            masked = MaskedBatch(showing(batch, tokens.masked_fill(hidden, MASK)), tokens, hidden)
            logits = self.network.logits(masked.states(self.network)[1][hidden])
            best = logits[:, MARKERS:].argmax(-1) + MARKERS
            for row, ids in zip(members, best.split(hidden.sum(1).tolist()), strict=True):
                found[row] = vocabulary.decode(ids.tolist())
        return found

    @torch.inference_mode()
    def guess_masked(
        self, sources: Sequence[str], targets: Sequence[str], image_ids: Sequence[str] | None = None
    ) -> Guesses:
        """Mask tokens and regions at the rate of training, the same ones each time, and guess.

        None is swapped or left in view, so no answer can be copied.
        """
        network, parts = self.network, []
        rate, vocabulary = network.settings.mask_rate, network.sizes.target_vocabulary
        fixed = replace(self, batch_size=64)  # the masks follow from the batches
        for members, batch in fixed._batches(*self._pairs(sources, targets, image_ids)):
            with seeded(network.device, members[0]):
                masked = mask_at_random(batch, rate, vocabulary, ALL_MASKED)
            regions, text = masked.states(network)
            tokens = masked.tokens[masked.chosen_tokens]
            log_probs = network.logits(text[masked.chosen_tokens]).log_softmax(-1)
            labels = guessed = tokens[:0]
            known, logits = batch.labels, network.region_logits(regions)
            if known is not None and logits is not None:
                labels, guessed = (x[masked.chosen_regions] for x in (known, logits.argmax(-1)))
            parts.append((tokens, log_probs.gather(1, tokens[:, None])[:, 0], labels, guessed))
        return Guesses(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))
