"""Matrix products as a CPU is quick at them.

On a CPU, torch compiles a bfloat16 kernel for each shape that it meets, and keeps the last
thousand. Batches of text have more shapes than that, which costs time and a gigabyte of memory.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.base import TiedLinear

ROW_STEP = 64
MANY_ROWS = 176  # below that, torch does not use oneDNN


def compute_dtype(device: torch.device, otherwise: torch.dtype) -> torch.dtype:
    """The precision of matrix products, where mixed precision is on."""
    mixed = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if mixed else otherwise


def padded_rows(rows: Tensor) -> Tensor:
    """(count, dim), with rows of zeros up to a multiple of ROW_STEP where that saves kernels."""
    return rows if not rows.is_cpu or rows.dtype != torch.bfloat16 else _in_steps(rows, ROW_STEP)


def _in_steps(rows: Tensor, step: int) -> Tensor:
    missing = -len(rows) % step
    return F.pad(rows, (0, 0, 0, missing)) if missing else rows


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`, by the quickest way for this device, precision and size."""
    if not x.is_cpu:
        return F.linear(x, weight, bias)
    count, dtype = x.numel() // x.size(-1), compute_dtype(x.device, x.dtype)
    if dtype == torch.bfloat16:
        outputs = F.linear(padded_rows(x.reshape(count, x.size(-1)).to(dtype)), weight, bias)
    elif dtype == torch.float32 and count >= MANY_ROWS and not torch.is_grad_enabled():
        outputs = _by_convolution(x.reshape(count, -1), weight, bias)
    else:
        return F.linear(x, weight, bias)
    return outputs[:count].view(*x.shape[:-1], len(weight))


def _by_convolution(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Torch gives float32 products to MKL and convolutions to oneDNN, on AMD twice as fast."""
    picture = _in_steps(rows, 16)[None, None]  # (1, 1, rows, dim)
    outputs = F.conv2d(picture.permute(0, 3, 1, 2), weight[..., None, None], bias)
    return outputs[0, :, 0].T.contiguous()


class FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class FastTiedLinear(TiedLinear):
    forward = staticmethod(linear)  # type: ignore[assignment]
