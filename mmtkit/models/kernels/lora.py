"""A layer with a low-rank update, without peft's passes over its input and output."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.kernels.linear import compute_dtype, first_rows, padded_rows


class FastLora(nn.Module):
    """Stands for a `peft.tuners.lora.Linear` that has one update, and no dropout."""

    base_layer: nn.Module
    lora_A: Any
    lora_B: Any
    scaling: dict[str, float]

    def forward(self, x: Tensor) -> Tensor:
        ((name, scale),) = self.scaling.items()
        rows = x.flatten(0, -2).to(compute_dtype(x.device, x.dtype))
        count, rows = len(rows), padded_rows(rows)
        low = F.linear(rows, self.lora_A[name].weight)  # (rows, rank)
        outputs = torch.addmm(self.base_layer(rows), low, self.lora_B[name].weight.T, alpha=scale)
        return first_rows(outputs, count).view(*x.shape[:-1], -1)
