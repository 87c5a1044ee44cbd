"""Multi-head attention, with keys and values that can be kept between decoding steps."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class KeyValues(NamedTuple):
    keys: Tensor  # (batch, heads, length, head_dim)
    values: Tensor

    def select(self, rows: Tensor) -> KeyValues:
        return KeyValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))


def padding_bias(padding: Tensor, prior: Tensor | None = None) -> Tensor:
    """(batch, length) to (batch, 1, 1, length): minus infinity at padding, and else the `prior`."""
    return torch.where(padding, -torch.inf, 0.0 if prior is None else prior)[:, None, None]


def causal_bias(length: int, device: torch.device) -> Tensor:
    """(length, length), minus infinity where a key lies after its query."""
    return torch.full((length, length), -torch.inf, device=device).triu(1)


class Attention(nn.Module):
    def __init__(
        self, dim: int, heads: int, *, bias: bool, dropout: float, memory_dim: int | None = None
    ) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(dim, dim, bias)
        self.key_value = nn.Linear(memory_dim or dim, 2 * dim, bias)
        self.output = nn.Linear(dim, dim, bias)
        self.dropout = nn.Dropout(dropout)

    def project(self, memory: Tensor) -> KeyValues:
        """The keys and values of a (batch, length, memory_dim) sequence."""
        both = self.key_value(memory).unflatten(-1, (2, self.heads, -1))
        return KeyValues(*both.permute(2, 0, 3, 1, 4))

    def forward(self, x: Tensor, memory: KeyValues, bias: Tensor | None) -> Tensor:
        """Attend from (batch, queries, dim). `bias` is added to the scores."""
        return self._merge_heads(self._context(self._queries(x), memory, bias))

    def with_weights(self, x: Tensor, memory: KeyValues, bias: Tensor) -> tuple[Tensor, Tensor]:
        """The same, and its (batch, heads, queries, keys) weights."""
        context, weights = self._context_and_weights(self._queries(x), memory, bias)
        return self._merge_heads(context), weights

    def step(
        self, x: Tensor, past: KeyValues | None, position: int, bias: Tensor | None = None
    ) -> tuple[Tensor, KeyValues]:
        """Attend from one new position to itself and the `past`. Also gives the longer past."""
        seen = self.project(x)
        if past is not None:
            seen = KeyValues(*(torch.cat(parts, 2) for parts in zip(past, seen, strict=True)))
        return self(x, seen, bias), seen

    def _queries(self, x: Tensor) -> Tensor:
        return self.query(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _context(self, queries: Tensor, memory: KeyValues, bias: Tensor | None) -> Tensor:
        mask = None if bias is None else bias.to(queries.dtype)
        rate = self.dropout.p if self.training else 0.0
        return F.scaled_dot_product_attention(queries, *memory, mask, rate)

    def _context_and_weights(
        self, queries: Tensor, memory: KeyValues, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        scores = (queries * queries.size(-1) ** -0.5) @ memory.keys.mT
        weights = self._softmax(scores if bias is None else scores + bias.to(scores.dtype))
        return self.dropout(weights) @ memory.values, weights

    def _softmax(self, scores: Tensor) -> Tensor:
        return scores.softmax(-1)

    def _merge_heads(self, context: Tensor) -> Tensor:
        return self.output(context.transpose(1, 2).flatten(2))  # (batch, queries, dim)
