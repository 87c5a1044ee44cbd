"""Matrix products as a CPU is quick at them.

On a CPU, torch compiles a bfloat16 kernel for each shape that it meets, and keeps the last
thousand. Batches of text have more shapes than that, which costs time and a gigabyte of memory.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.weak import WeakIdKeyDictionary

from mmtkit.models.networks.base import TiedLinear

ROW_STEP = 64
LARGE_PRODUCT = 2**21  # multiplications; for fewer, calling oneDNN costs more than it saves
MANY_ROWS = 256  # from here on, copying them all costs more than a second product
HAS_ONEDNN = torch.backends.mkldnn.is_available()
_ONEDNN_REPAYS_A_COPY = HAS_ONEDNN and torch.backends.cpu.get_cpu_capability() == "AVX512"
_FAST_TYPES = torch.float32, torch.bfloat16


def compute_dtype(device: torch.device, otherwise: torch.dtype) -> torch.dtype:
    """The precision of matrix products, where mixed precision is on."""
    mixed = torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if mixed else otherwise


def _is_padded(rows: Tensor) -> bool:
    return rows.is_cpu and rows.dtype == torch.bfloat16


def padded_rows(rows: Tensor) -> Tensor:
    """(count, dim), with rows of zeros up to a multiple of ROW_STEP where that saves kernels."""
    missing = -len(rows) % ROW_STEP if _is_padded(rows) else 0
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
    trains = torch.is_grad_enabled() and (x.requires_grad or weight.requires_grad)
    if trains and large and HAS_ONEDNN and count >= MANY_ROWS and dtype in _FAST_TYPES:
        rows = x.reshape(count, -1).to(dtype)
        outputs = _Product.apply(rows, in_precision(weight, dtype).to(dtype))
        outputs = outputs if bias is None else outputs + bias.to(dtype)
    elif dtype == torch.bfloat16:
        rows = padded_rows(x.reshape(count, x.size(-1)).to(dtype))
        outputs = F.linear(rows, in_precision(weight, dtype), bias)
    elif dtype == torch.float32 and large and HAS_ONEDNN and not torch.is_grad_enabled():
        return in_few_shapes(x, weight, bias)
    else:
        return F.linear(x, weight, bias)
    return first_rows(outputs, count).view(*x.shape[:-1], len(weight))


def by_onednn(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Torch gives float32 products to MKL, which on AMD is half as fast. It has no gradient."""
    return torch.ops.mkldnn._linear_pointwise.default(rows, weight, bias, "none", [], "")


def round_rows(count: int) -> int:
    """A little more, so that there are only eight sizes from one power of two to the next."""
    step = max(8, 2 ** (count.bit_length() - 4))
    return count + -count % step


def in_few_shapes(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`by_onednn` with rounded rows, or its kernels would pile up as a long input goes by."""
    count = x.numel() // x.size(-1)
    if not (missing := round_rows(count) - count):
        return by_onednn(x, weight, bias)
    rows = F.pad(x.reshape(count, -1), (0, 0, 0, missing))
    return by_onednn(rows, weight, bias)[:count].view(*x.shape[:-1], -1)


def product(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`, without a gradient. Only the last few rows are copied to be padded."""
    if rows.is_cpu and rows.dtype == torch.float32 and HAS_ONEDNN:
        return by_onednn(rows, matrix.T, None)
    whole, out = _whole_steps(rows), rows.new_empty(len(rows), matrix.size(1))
    torch.mm(rows[:whole], matrix, out=out[:whole])
    if rest := len(rows) - whole:
        out[whole:] = (padded_rows(rows[whole:]) @ matrix)[:rest]
    return out


def weight_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    """`grad.T @ rows`, likewise."""
    if rows.is_cpu and rows.dtype == torch.float32 and _ONEDNN_REPAYS_A_COPY:
        return by_onednn(rows.T, grad.T, None).T  # this way round, it is `rows` that is copied
    whole = _whole_steps(rows)
    total = grad[:whole].T @ rows[:whole]
    if whole < len(rows):
        total.addmm_(padded_rows(grad[whole:]).T, padded_rows(rows[whole:]))
    return total


def _whole_steps(rows: Tensor) -> int:
    """How many of the rows need no padding."""
    return len(rows) - (len(rows) % ROW_STEP if _is_padded(rows) else 0)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(rows if ctx.needs_input_grad[1] else None, weight)
        return product(rows, weight.T)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = ctx.saved_tensors
        return (
            product(grad, weight) if ctx.needs_input_grad[0] else None,
            weight_gradient(grad, rows) if ctx.needs_input_grad[1] else None,
        )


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
