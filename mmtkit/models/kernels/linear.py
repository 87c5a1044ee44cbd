"""Matrix products as a CPU is quick at them.

On a CPU, torch compiles a bfloat16 kernel for each shape that it meets, and keeps the last
thousand. Batches of text have more shapes than that, which costs time and a gigabyte of memory.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.weak import WeakIdKeyDictionary

from mmtkit.models.networks.base import TiedLinear

ROW_STEP = 64
LARGE_PRODUCT = 2**21  # multiplications; for fewer, calling oneDNN costs more than it saves
HAS_ONEDNN = torch.backends.mkldnn.is_available()


def compute_dtype(device: torch.device, otherwise: torch.dtype) -> torch.dtype:
    """The precision of matrix products, where mixed precision is on."""
    mixed = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if mixed else otherwise


def padded_rows(rows: Tensor) -> Tensor:
    """(count, dim), with rows of zeros up to a multiple of ROW_STEP where that saves kernels."""
    missing = -len(rows) % ROW_STEP if rows.is_cpu and rows.dtype == torch.bfloat16 else 0
    return F.pad(rows, (0, 0, 0, missing)) if missing else rows


def first_rows(rows: Tensor, count: int) -> Tensor:
    """Undo `padded_rows`. Even a slice of all the rows would copy their gradient."""
    return rows if len(rows) == count else rows[:count]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear`, by the quickest way for this device, precision and size."""
    if not x.is_cpu:
        return F.linear(x, weight, bias)
    count, dtype = x.numel() // x.size(-1), compute_dtype(x.device, x.dtype)
    large = count * weight.numel() >= LARGE_PRODUCT
    if dtype == torch.bfloat16:
        rows = padded_rows(x.reshape(count, x.size(-1)).to(dtype))
        outputs = F.linear(rows, in_precision(weight, dtype), bias)
    elif dtype == torch.float32 and large and HAS_ONEDNN and not torch.is_grad_enabled():
        outputs = by_onednn(x.reshape(count, -1), weight, bias)
    else:
        return F.linear(x, weight, bias)
    return first_rows(outputs, count).view(*x.shape[:-1], len(weight))


def by_onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Torch gives float32 products to MKL, which on AMD is half as fast. It has no gradient."""
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


_cast_weights = WeakIdKeyDictionary()


def in_precision(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """On a CPU, a frozen weight is cast once, and not at every step of a training."""
    if weight.requires_grad or weight.dtype == dtype or not weight.is_cpu:
        return weight
    state = weight._version, dtype
    if _cast_weights.get(weight, [None])[0] != state:
        with torch.inference_mode(False):
            _cast_weights[weight] = state, weight.to(dtype)
    return _cast_weights[weight][1]


class FastLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


class FastTiedLinear(TiedLinear):
    forward = staticmethod(linear)  # type: ignore[assignment]
