"""Attention over the short sequences of captions."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.networks.attention import Attention, KeyValues

SHORT = 64  # up to so many keys, torch's fused kernel does not pay on a CPU
VECTOR = 16  # floats in a CPU's widest register


class FastAttention(Attention):
    """On a CPU its products stay in float32: they are small, and come in too many shapes."""

    def project(self, memory: Tensor) -> KeyValues:
        return self.split(self.key_value(memory))

    def split(self, both: Tensor) -> KeyValues:
        """From (batch, length, 2 * dim)."""
        heads = both.unflatten(-1, (2, self.heads, -1))
        return KeyValues(*_laid_out(heads.permute(2, 0, 3, 1, 4)))

    def step(
        self, x: Tensor, past: KeyValues | None, position: int, bias: Tensor | None = None
    ) -> tuple[Tensor, KeyValues]:
        """The past has room to spare, which a bias hides, and is written in place."""
        new = self.project(x)
        seen, room = past or new, max(VECTOR, position // 4 * 4 + 4)
        missing = room - seen.keys.size(2)
        if missing or torch.is_grad_enabled():  # autograd still needs the earlier one
            seen = KeyValues(*(F.pad(part, (0, 0, 0, missing)) for part in seen))
        for part, value in zip(seen, new, strict=True):
            part[:, :, position : position + 1] = value
        if bias is None:
            bias = torch.zeros(1, position + 1, device=x.device)
        return self(x, seen, F.pad(bias, (0, room - position - 1), value=-torch.inf)), seen

    def _queries(self, x: Tensor) -> Tensor:
        return _laid_out(super()._queries(x))

    def _context(self, queries: Tensor, memory: KeyValues, bias: Tensor | None) -> Tensor:
        if queries.is_cpu and memory.keys.size(2) <= SHORT:
            return self._context_and_weights(queries, memory, bias)[0]
        with torch.autocast("cpu", enabled=False):
            return super()._context(queries, memory, bias)

    def _context_and_weights(
        self, queries: Tensor, memory: KeyValues, bias: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        with torch.autocast("cpu", enabled=False):
            return super()._context_and_weights(queries, memory, bias)

    def _softmax(self, scores: Tensor) -> Tensor:
        """On a CPU, rows shorter than a vector register take five times as long as full ones."""
        if not scores.is_cpu or (length := scores.size(-1)) >= VECTOR:
            return scores.softmax(-1)
        return F.pad(scores, (0, VECTOR - length), value=-torch.inf).softmax(-1)[..., :length]


def _laid_out(heads: Tensor) -> Tensor:
    if heads.dtype == torch.bfloat16 and heads.is_cpu:
        return heads.to(torch.float32, memory_format=torch.contiguous_format)
    return heads.contiguous()
