"""Dropout with cheap random numbers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LEVELS = 2**16


class Dropout(nn.Module):
    """On a CPU, drawing a number for each element is slow, so one 64-bit draw serves four."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if x.device.type != "cpu":
            return F.dropout(x, self.rate)
        dropped = int(self.rate * _LEVELS)
        bits = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
        uniform = bits.view(torch.int16)[: x.numel()].view(x.shape)
        # 0 or 1 by arithmetic: comparisons and masks are several times slower on a CPU.
        threshold = dropped - _LEVELS // 2
        keep = uniform.clamp_(threshold - 1, threshold).sub_(threshold - 1) if dropped else 1
        return x * (torch.as_tensor(keep).to(x.dtype) * (_LEVELS / (_LEVELS - dropped)))
