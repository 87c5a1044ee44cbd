"""Several networks as one: the mean of their probabilities for each next token."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from mmtkit.models.networks.base import Batch, DecoderState, Memory, Network


@dataclass(frozen=True, kw_only=True)
class _Memories(Memory):
    parts: list[Memory]


class _States(list[DecoderState]):
    @property
    def repeats_sentences(self) -> bool:
        return all(getattr(state, "repeats_sentences", False) for state in self)

    def reorder(self, hypotheses: Tensor, sentences: Tensor | None) -> None:
        for state in self:
            state.reorder(hypotheses, sentences)


class Ensemble(Network):
    """Its states are the members' side by side. They share their vocabularies."""

    def __init__(self, members: Sequence[Network]) -> None:
        shortest = min(members, key=lambda member: member.settings.max_positions or math.inf)
        multimodal = max(members, key=lambda member: member.uses_images)
        super().__init__(shortest.settings, multimodal.sizes)
        self.uses_images = multimodal.uses_images  # type: ignore[misc]
        self.members: Any = nn.ModuleList(members)

    def encode(self, batch: Batch) -> _Memories:
        parts = [member.encode(batch) for member in self.members]
        return _Memories(parts[0].states, parts[0].padding, parts=parts)

    def decode(self, previous: Tensor, memory: Memory) -> Tensor:
        return torch.cat([m.decode(previous, part) for m, part in self._paired(memory)], -1)

    def start(self, memory: Memory) -> _States:
        return _States(member.start(part) for member, part in self._paired(memory))

    def step(self, tokens: Tensor, state: _States) -> Tensor:
        pairs = zip(self.members, state, strict=True)
        return torch.cat([member.step(tokens, own) for member, own in pairs], -1)

    @property
    def hidden_dim(self) -> int:
        return sum(member.hidden_dim for member in self.members)

    def logits(self, hidden: Tensor) -> Tensor:
        states = hidden.split([member.hidden_dim for member in self.members], -1)
        pairs = zip(self.members, states, strict=True)
        log_probs = [member.logits(own).float().log_softmax(-1) for member, own in pairs]
        return torch.stack(log_probs).logsumexp(0)

    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        raise TypeError("An ensemble has no one output layer.")

    def _paired(self, memory: Memory) -> "zip[tuple[Network, Memory]]":
        assert isinstance(memory, _Memories)
        return zip(self.members, memory.parts, strict=True)
