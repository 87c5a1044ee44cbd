"""What the compiled loops of the search and of training are made of.

Numba keeps the loops on disk. They release the interpreter's lock, compute in float32, and check no
index. NumPy has no bfloat16, so an array of that comes as its 16 bits.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

# Sums may be reordered, so that they fill vector registers. Infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
ZERO, ONE, LOWEST = np.float32(0), np.float32(1), np.float32(-np.inf)
_NEGLIGIBLE = np.float32(-40)  # a score so far below the highest gets no weight
_HALF, _LN_2 = np.float32(0.5), np.float32(math.log(2))
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))  # of exp


def array(tensor: Tensor) -> NDArray[np.float32]:
    """Each call of torch lets another worker in, so it makes none that it need not."""
    return np.ascontiguousarray(
        (tensor if tensor.dtype == torch.float32 else tensor.float()).numpy()
    )


def array_or_bits(tensor: Tensor) -> NDArray[Any]:
    """For the arrays that a loop can also read in bfloat16."""
    if tensor.dtype == torch.bfloat16:
        return tensor.contiguous().view(torch.uint16).numpy()
    return array(tensor)


def compiled(function: Callable[..., Any], *, parallel: bool = False) -> Any:
    jit = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy", parallel=parallel)
    loop: Any = jit(function)
    with suppress(RuntimeError):  # there is no folder that it may write to
        loop.enable_caching()
    return loop


inlined: Any = numba.njit(inline="always")


def as_float(value: Any) -> Any:
    """A float32, or a bfloat16's bits, as a float32. Only compiled code can call it."""
    raise NotImplementedError


@overload(as_float)
def _float_of_type(value: Any) -> Any:
    def of_bfloat16(value: Any) -> Any:
        return np.uint32(np.uint32(value) << 16).view(np.float32)

    def of_float32(value: Any) -> Any:
        return value

    return of_bfloat16 if value == numba.uint16 else of_float32


def like(values: Any, value: Any) -> Any:
    """A float32 as an item of the array `values`. Only compiled code can call it."""
    raise NotImplementedError


@overload(like)
def _like_of_type(values: Any, value: Any) -> Any:
    def to_bfloat16(values: Any, value: Any) -> Any:
        bits = np.float32(value).view(np.uint32)
        return np.uint16(np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16)  # ties go to even

    def to_float32(values: Any, value: Any) -> Any:
        return value

    return to_bfloat16 if values.dtype == numba.uint16 else to_float32


@inlined
def exp(x: Any) -> Any:
    """For x <= 0: a power of two, times a series for the rest. `math.exp` would not vectorise."""
    bounded = x if x > _NEGLIGIBLE else _NEGLIGIBLE
    power = np.int32(bounded / _LN_2 - _HALF)
    rest, series = bounded - np.float32(power) * _LN_2, ZERO
    for coefficient in _SERIES:
        series = series * rest + coefficient
    power_of_two = np.int32((power + 127) << 23).view(np.float32)  # by the bits of a float32
    return ZERO if x < _NEGLIGIBLE else series * power_of_two


@inlined
def sigmoid(x: Any) -> Any:
    small = exp(-abs(x))
    return (ONE if x > ZERO else small) / (ONE + small)


@inlined
def swiglu_of_row(x: Any, row: int, out: Any) -> None:
    """From (rows, 2, width), the gates and the values, to (rows, width)."""
    for n in range(out.shape[1]):
        gate, value = as_float(x[row, 0, n]), as_float(x[row, 1, n])
        out[row, n] = like(out, gate * sigmoid(gate) * value)


@inlined
def norm_of_row(
    x: Any, row: int, weight: Any, bias: Any, epsilon: Any, centre: bool, out: Any
) -> tuple[Any, Any]:
    """LayerNorm or, without `centre`, RMSNorm. Gives the mean, and 1 over the deviation."""
    dim = x.shape[1]
    total = squares = ZERO
    if centre:
        for d in range(dim):
            total += x[row, d]
    mean = total / np.float32(dim)
    for d in range(dim):
        squares += (x[row, d] - mean) * (x[row, d] - mean)
    scale = ONE / np.sqrt(squares / np.float32(dim) + epsilon)
    for d in range(dim):
        out[row, d] = like(out, (x[row, d] - mean) * scale * weight[d] + bias[d])
    return mean, scale


@inlined
def _in_order(bits: Any) -> Any:
    """Between the bits of a float32 and an integer that sorts as it does, in either direction."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@inlined
def highest_in(values: Any, row: int) -> Any:
    """By integers, since a maximum of floats would not vectorise."""
    highest = np.int32(-(2**31))
    for n in range(values.shape[1]):
        highest = max(highest, _in_order(np.float32(as_float(values[row, n])).view(np.int32)))
    return np.int32(_in_order(highest)).view(np.float32)


@inlined
def softmax(scores: Any) -> None:
    """Of each row, in place."""
    rows, count = scores.shape
    for row in range(rows):
        highest = highest_in(scores, row)
        for key in range(count):
            scores[row, key] -= highest
    flat = scores.reshape(-1)
    for n in range(len(flat)):
        flat[n] = exp(flat[n])
    for row in range(rows):
        total = ZERO
        for key in range(count):
            total += scores[row, key]
        for key in range(count):
            scores[row, key] /= total
