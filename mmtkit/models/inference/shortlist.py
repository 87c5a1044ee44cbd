"""An output layer cut to the tokens that a line's translation can have."""

import math
from collections.abc import Collection, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.data.batches import Ids
from mmtkit.models.networks import Network
from mmtkit.models.tokenizer import SubwordTokenizer
from mmtkit.tokenize import fallback_tokens

COLUMN_STEP = 64  # each width of the layer needs kernels of its own


def source_only_ids(
    tokenizer: SubwordTokenizer, sources: NDArray[np.integer], targets: NDArray[np.integer]
) -> tuple[int, ...]:
    """The ids that training saw in `sources` alone, but for those that can spell any text."""
    vocabulary, size = tokenizer.vocabulary, len(tokenizer.vocabulary)
    only = (np.bincount(sources, minlength=size) > 0) & (np.bincount(targets, minlength=size) == 0)
    only[vocabulary.encode(fallback_tokens(tokenizer.segmenter))] = False
    only[[*tokenizer.special_ids, *tokenizer.silent_ids]] = False
    return tuple(only.nonzero()[0].tolist())


class Shortlist:
    """Its columns are the tokens that any line can have, then the rest as one, then a line's own.

    A line's own are the `source_only` tokens that its source has, so that it can copy a name. The
    rest is never written. It keeps the probabilities close to those of the whole softmax.
    """

    @torch.inference_mode()
    def __init__(self, network: Network, source_only: Collection[int], sources: Sequence[Ids]):
        weight, bias = network.output_layer()
        self._whole = weight, weight.new_zeros(len(weight)) if bias is None else bias
        self._source_only = frozenset(source_only)
        rest = sorted(self._source_only)
        self.common = np.setdiff1d(np.arange(len(weight)), rest)  # the special ids keep their place
        room = max(len(self._source_only.intersection(ids)) for ids in sources)
        room += -(len(self.common) + 1 + room) % COLUMN_STEP
        weight, bias = (
            torch.cat([part[self.common], part[rest].mean(0, keepdim=True)]) for part in self._whole
        )
        bias[-1] += math.log(len(rest))
        self.layer = F.pad(weight, (0, 0, 0, room)), F.pad(bias, (0, room), value=-torch.inf)

    def own_tokens(self, sources: Sequence[Ids]) -> NDArray[np.int64]:
        """(sentences, most): each line's own, and then -1."""
        own = [sorted(self._source_only.intersection(ids)) for ids in sources]
        tokens = np.full((len(own), max(map(len, own))), -1)
        for row, ids in zip(tokens, own, strict=True):
            row[: len(ids)] = ids
        return tokens

    def own_layer(self, tokens: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """The (sentences, most, dim) weights of `own_tokens`, and their (sentences, most) bias."""
        weight, bias = self._whole
        ids = torch.as_tensor(tokens, device=weight.device)
        return weight[ids], bias[ids].masked_fill(ids < 0, -torch.inf)
