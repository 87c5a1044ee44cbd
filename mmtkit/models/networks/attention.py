"""Multi-head attention, with keys and values that can be kept between decoding steps."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.dropout import Dropout
from mmtkit.models.networks.linear import Linear

SHORT = 64  # up to so many keys, the fused kernel does not pay on a CPU
VECTOR = 16  # floats in a CPU's widest register


class KeyValues(NamedTuple):
    keys: Tensor  # (batch, heads, length, head_dim)
    values: Tensor

    def select(self, rows: Tensor) -> KeyValues:
        return KeyValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))

    def with_step(self, new: KeyValues, position: int) -> KeyValues:
        """One more position, written in place. `step_bias` hides the zeros after it."""
        missing = _room(position) - self.keys.size(2)
        copies = missing or torch.is_grad_enabled()  # autograd still needs the earlier ones
        grown = KeyValues(*(F.pad(part, (0, 0, 0, missing)) for part in self)) if copies else self
        for part, step in zip(grown, new, strict=True):
            part[:, :, position : position + 1] = step
        return grown


def _room(position: int) -> int:
    """A cache's length. Growing it is a copy, and short products are slow."""
    return max(VECTOR, position // 4 * 4 + 4)


def step_bias(position: int, device: torch.device) -> Tensor:
    """(1, room), minus infinity after `position`."""
    unwritten = torch.arange(_room(position), device=device)[None] > position
    return torch.where(unwritten, -torch.inf, 0.0)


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


def short_softmax(scores: Tensor) -> Tensor:
    """On a CPU, rows shorter than a vector register take five times as long as full ones."""
    if not scores.is_cpu or (length := scores.size(-1)) >= VECTOR:
        return scores.softmax(-1)
    return F.pad(scores, (0, VECTOR - length), value=-torch.inf).softmax(-1)[..., :length]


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
            weights = short_softmax(scores if bias is None else scores + bias.to(scores.dtype))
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
