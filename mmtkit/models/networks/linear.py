"""Matrix products in few shapes.

On a CPU, torch compiles a bfloat16 kernel for each shape that it meets, and keeps the last
thousand. Batches of text have more shapes than that, which costs time and a gigabyte of memory.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.base import compute_dtype

ROW_STEP = 64


def padded_rows(rows: Tensor) -> Tensor:
    """(count, dim), with rows of zeros up to a multiple of ROW_STEP where that saves kernels."""
    if rows.is_cuda or rows.dtype != torch.bfloat16 or not (missing := -len(rows) % ROW_STEP):
        return rows
    return F.pad(rows, (0, 0, 0, missing))


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or (dtype := compute_dtype(x.device, x.dtype)) != torch.bfloat16:
            return super().forward(x)
        rows = x.reshape(-1, x.size(-1)).to(dtype)
        return (
            super().forward(padded_rows(rows))[: len(rows)].view(*x.shape[:-1], self.out_features)
        )
