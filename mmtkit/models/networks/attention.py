"""Multi-head attention, with keys and values that can be kept between decoding steps."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.dropout import Dropout
from mmtkit.models.networks.linear import Linear

SHORT = 64  # up to so many keys, the fused kernel does not pay on a CPU


class KeyValues(NamedTuple):
    keys: Tensor  # (batch, heads, length, head_dim)
    values: Tensor

    def select(self, rows: Tensor) -> KeyValues:
        return KeyValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def followed_by(self, new: KeyValues) -> KeyValues:
        return KeyValues(
            torch.cat([self.keys, new.keys], 2), torch.cat([self.values, new.values], 2)
        )


def padding_bias(padding: Tensor) -> Tensor:
    """(batch, length) to (batch, 1, 1, length), minus infinity at padding."""
    return torch.where(padding, -torch.inf, 0.0)[:, None, None]


def causal_bias(length: int, device: torch.device) -> Tensor:
    """(length, length), minus infinity where a key lies after its query."""
    return torch.full((length, length), -torch.inf, device=device).triu(1)


def _laid_out(heads: Tensor) -> Tensor:
    """Contiguous and, on a CPU, not in bfloat16: these small products come in too many shapes."""
    if heads.dtype == torch.bfloat16 and not heads.is_cuda:
        return heads.to(torch.float32, memory_format=torch.contiguous_format)
    return heads.contiguous()


class Attention(nn.Module):
    def __init__(
        self, dim: int, heads: int, *, bias: bool, dropout: float, memory_dim: int | None = None
    ) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(dim, dim, bias)
        self.key_value = Linear(memory_dim or dim, 2 * dim, bias)
        self.output = Linear(dim, dim, bias)
        self.dropout = Dropout(dropout)

    def project(self, memory: Tensor) -> KeyValues:
        """The keys and values of a (batch, length, memory_dim) sequence."""
        both = self.key_value(memory).unflatten(-1, (2, self.heads, -1))
        return KeyValues(*_laid_out(both.permute(2, 0, 3, 1, 4)))

    def forward(self, x: Tensor, memory: KeyValues, bias: Tensor | None) -> Tensor:
        """Attend from (batch, queries, dim). `bias` is added to the scores."""
        if x.is_cuda or memory.keys.size(2) > SHORT:
            return self.fused(x, memory, bias)
        return self.plain(x, memory, bias)[0]

    def plain(self, x: Tensor, memory: KeyValues, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        """The result, and the (batch, heads, queries, keys) weights."""
        queries = self._queries(x)
        with torch.autocast("cpu", enabled=False):
            scores = (queries * queries.size(-1) ** -0.5) @ memory.keys.mT
            weights = (scores if bias is None else scores + bias.to(scores.dtype)).softmax(-1)
            context = self.dropout(weights) @ memory.values
        return self._merge_heads(context), weights

    def fused(self, x: Tensor, memory: KeyValues, bias: Tensor | None) -> Tensor:
        queries = self._queries(x)
        mask = None if bias is None else bias.to(queries.dtype)
        rate = self.dropout.rate if self.training else 0.0
        with torch.autocast("cpu", enabled=False):
            context = F.scaled_dot_product_attention(queries, *memory, mask, rate)
        return self._merge_heads(context)

    def _queries(self, x: Tensor) -> Tensor:
        return _laid_out(self.query(x).unflatten(-1, (self.heads, -1)).transpose(1, 2))

    def _merge_heads(self, context: Tensor) -> Tensor:
        return self.output(context.transpose(1, 2).flatten(2))  # (batch, queries, dim)
