"""Matrix products as a CPU is quick at them.

On a CPU, torch compiles a bfloat16 kernel for each shape that it meets, and keeps the last
thousand. Batches of text have more shapes than that, which costs time and a gigabyte of memory.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ROW_STEP = 64
WIDE, MANY = 1000, 176  # outputs and rows; below that, torch does not use oneDNN


def compute_dtype(device: torch.device, otherwise: torch.dtype) -> torch.dtype:
    """The precision of matrix products, where mixed precision is on."""
    mixed = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if mixed else otherwise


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


def wide_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` for an output layer in inference, as a 1 by 1 convolution.

    Torch gives float32 products to MKL and convolutions to oneDNN. On AMD, oneDNN is twice as fast.
    """
    rows = x.reshape(-1, x.size(-1))
    if not x.is_cpu or torch.is_grad_enabled() or len(weight) < WIDE or len(rows) < MANY:
        return F.linear(x, weight, bias)
    picture = F.pad(rows, (0, 0, 0, -len(rows) % 16))[None, None].permute(0, 3, 1, 2)
    outputs = F.conv2d(picture, weight[..., None, None], bias)[0, :, 0].T  # (rows, outputs)
    return outputs[: len(rows)].contiguous().view(*x.shape[:-1], -1)
