"""A network's decoder over one batch, as the search sees it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.models.data.batches import Ids
from mmtkit.models.inference.search import Indices, row_numbers
from mmtkit.models.inference.shortlist import Shortlist
from mmtkit.models.inference.workers import end_if_abandoned
from mmtkit.models.kernels.inference import InferenceKernels
from mmtkit.models.kernels.linear import round_rows
from mmtkit.models.networks import Batch, Network


class NetworkDecoder:
    """A `search.Decoder`. Where the batch has targets, it goes on after them.

    With compiled kernels, selecting a sentence of the state copies next to nothing. Each live
    hypothesis is then a sentence of its own to the network, and the dropped ones cost no work.
    """

    def __init__(self, network: Network, batch: Batch, kernels: InferenceKernels[Network]) -> None:
        self._network, self._device = network, batch.source.device
        self._state = network.start(network.encode(batch))
        self._ragged = kernels.compiled and getattr(self._state, "repeats_sentences", False)
        self._normalization = kernels.normalization
        self._continues = batch.target is not None
        if batch.target is not None:
            for tokens in network.previous_tokens(batch.target).split(1, 1):
                network.step(tokens, self._state)
        self._rows = np.arange(len(batch.source))  # if ragged: each hypothesis's row of the state

    def step(self, tokens: Indices, live: NDArray[np.bool_]) -> tuple[Tensor, Tensor]:
        end_if_abandoned()
        special, places = self._network.special_ids, live.ravel().nonzero()[0]
        if self._continues:  # what is given has ended, and that starts the rest
            tokens = np.where(tokens == special.start, special.end, tokens)
        count = len(places)
        if self._ragged:
            places = np.resize(places, round_rows(count))
            parents = self._tensor(self._rows[places])
            self._state.reorder(parents, parents)
            self._rows = row_numbers(live).ravel()
            hidden = self._network.step(self._tensor(tokens.ravel()[places, None]), self._state)
            hidden = hidden[:, 0]
        else:
            hidden = self._network.step(self._tensor(tokens), self._state).flatten(0, 1)
            hidden = hidden if live.all() else hidden[self._tensor(places)]
        return self._normalization(self._logits(hidden, live)[:count])

    def reorder(self, hypotheses: Indices, sentences: Indices | None) -> None:
        if self._ragged:
            self._rows = self._rows[hypotheses]
        else:
            going = None if sentences is None else self._tensor(sentences)
            self._state.reorder(self._tensor(hypotheses), going)

    def columns(self, ids: Sequence[int]) -> Sequence[int]:
        """What the search is to call these tokens, which any line can have."""
        return ids

    def ids(self, sentence: int, columns: list[int]) -> list[int]:
        """The tokens that the search means."""
        return columns

    def _logits(self, hidden: Tensor, live: NDArray[np.bool_]) -> Tensor:
        return self._network.logits(hidden)

    def _tensor(self, array: Indices) -> Tensor:
        return torch.from_numpy(array).to(self._device)


class ShortlistDecoder(NetworkDecoder):
    """The search sees the columns of the `shortlist` as its vocabulary."""

    def __init__(
        self,
        network: Network,
        batch: Batch,
        kernels: InferenceKernels[Network],
        shortlist: Shortlist,
        sources: Sequence[Ids],
    ) -> None:
        super().__init__(network, batch, kernels)
        self._shortlist, self._rest = shortlist, len(shortlist.common)
        self._own = shortlist.own_tokens(sources)
        self._own_layer = shortlist.own_layer(self._own)
        self._sentences = np.arange(len(sources))

    def step(self, tokens: Indices, live: NDArray[np.bool_]) -> tuple[Tensor, Tensor]:
        logits, excess = super().step(self._ids(self._sentences, tokens), live)
        logits[:, self._rest] = -torch.inf
        return logits, excess

    def reorder(self, hypotheses: Indices, sentences: Indices | None) -> None:
        super().reorder(hypotheses, sentences)
        if sentences is not None:
            self._sentences, going = self._sentences[sentences], self._tensor(sentences)
            self._own_layer = self._own_layer[0][going], self._own_layer[1][going]

    def columns(self, ids: Sequence[int]) -> Sequence[int]:
        return self._shortlist.common.searchsorted(ids).tolist()

    def ids(self, sentence: int, columns: list[int]) -> list[int]:
        return self._ids(np.array([sentence]), np.array([columns]))[0].tolist()

    def _ids(self, sentences: Indices, columns: Indices) -> Indices:
        """Of (sentences, any) columns. One that a line lacks has no chance, so any id will do."""
        ids, own = self._shortlist.common.take(columns, mode="clip"), columns - self._rest - 1
        rows, places = ((own >= 0) & (own < self._own.shape[1])).nonzero()
        ids[rows, places] = self._own[sentences[rows], own[rows, places]].clip(0)
        return ids

    def _logits(self, hidden: Tensor, live: NDArray[np.bool_]) -> Tensor:
        logits = self._network.to_logits(hidden, *self._shortlist.layer)
        weight, bias = self._own_layer
        states = hidden[self._tensor(row_numbers(live))]  # (sentences, beams, dim)
        with torch.autocast(self._device.type, enabled=False):  # it is small, and in many shapes
            own = torch.baddbmm(bias[:, None], states.float(), weight.mT).flatten(0, 1)
        own = own[self._tensor(live.ravel().nonzero()[0])]  # (rows, most)
        logits[: len(own), self._rest + 1 : self._rest + 1 + own.size(1)] = own
        return logits
