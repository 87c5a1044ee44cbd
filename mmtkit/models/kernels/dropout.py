"""Dropout with cheap random numbers."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TABLE = 2**22


@lru_cache(maxsize=8)
def _mask_table(rate: float, dtype: torch.dtype) -> Tensor:
    """Zero with probability `rate`, and otherwise the factor that keeps the mean."""
    with torch.inference_mode(False):
        draws = torch.rand(TABLE, generator=torch.Generator().manual_seed(0))
        return ((draws >= rate) / (1 - rate)).to(dtype)


def cpu_mask(x: Tensor, rate: float) -> Tensor:
    """Slices of one long mask, at random offsets: drawing a number for each element is slow."""
    table, longest = _mask_table(rate, x.dtype), TABLE // 2
    sizes = [min(longest, x.numel() - start) for start in range(0, x.numel(), longest)]
    offsets = torch.randint(longest, (len(sizes),)).tolist()
    slices = [table[offset : offset + size] for offset, size in zip(offsets, sizes, strict=True)]
    return (slices[0] if len(slices) == 1 else torch.cat(slices)).view(x.shape)


class FastDropout(nn.Dropout):
    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.p == 0 or not x.numel():
            return x
        return x * cpu_mask(x, self.p) if x.is_cpu and self.p < 1 else F.dropout(x, self.p)
