"""Layers that call the compiled loops of training, with their gradients. They work on a CPU."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from mmtkit.models.kernels import training_loops as loops
from mmtkit.models.kernels.attention import FastAttention
from mmtkit.models.kernels.dropout import FastDropout, cpu_mask
from mmtkit.models.kernels.linear import FastTiedLinear, compute_dtype
from mmtkit.models.kernels.loops import array_or_bits
from mmtkit.models.kernels.loss import Misses
from mmtkit.models.kernels.tiles import COLUMNS, ROWS
from mmtkit.models.networks.attention import KeyValues
from mmtkit.models.networks.layers import Residual, SwiGlu

MOST_KEYS = 256  # the weights of all the heads are kept for the backward pass

_ONE_AT_A_TIME = threading.Lock()  # without OpenMP, Numba's threads serve only one caller


def _shared(tensor: Tensor) -> Any:
    if tensor.dtype not in (torch.float32, torch.bfloat16):  # the loop would fill a copy
        raise TypeError(f"A long training on a CPU cannot compute in {tensor.dtype}.")
    return array_or_bits(tensor.detach())


def _run(loop: Any, *arguments: Any) -> None:
    """On as many threads as torch has. The tensors that the loop fills must be contiguous."""
    threads = torch.get_num_threads()
    arrays = [_shared(a) if isinstance(a, Tensor) else a for a in arguments]
    with _ONE_AT_A_TIME:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        loop(*arrays)
    if torch.get_num_threads() != threads:  # Numba's start sets them for all of OpenMP
        torch.set_num_threads(threads)


class _Norm(torch.autograd.Function):
    """Also hands on its (rows, dim) input, so that one loop sums both of that input's gradients."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        normed, moments = torch.empty(x.shape, dtype=dtype), torch.empty(len(x), 2)
        _run(loops.normalize, x, weight, bias, np.float32(epsilon), normed, moments)
        ctx.save_for_backward(x, weight, moments)
        ctx.set_materialize_grads(False)
        return normed, x

    @staticmethod
    def backward(
        ctx: Any, grad: Tensor | None, skipped_grad: Tensor | None
    ) -> tuple[Tensor | None, ...]:
        if grad is None:  # the block did not read its input
            return skipped_grad, None, None, None, None
        x, weight, moments = ctx.saved_tensors
        x_grad, sums = torch.empty(x.shape), torch.zeros(2, loops.BLOCKS, len(weight))
        _run(loops.normalize_backward, grad, skipped_grad, x, weight, moments, x_grad, *sums)
        return x_grad, *sums.sum(1), None, None


class _AddMasked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, change: Tensor, mask: Tensor) -> Tensor:
        ctx.mask, out = mask, torch.empty(x.shape)
        _run(loops.add_masked, x.flatten(), change.flatten(), mask.flatten(), out.view(-1))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        change_grad = torch.empty_like(ctx.mask)
        _run(loops.masked, grad.flatten(), ctx.mask.flatten(), change_grad.view(-1))
        return grad, change_grad, None


class TrainingResidual(Residual):
    """A pre-trained translator may have another kind of norm, and an adapter for its dropout."""

    def forward(self, x: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
        if type(self.norm) is not nn.LayerNorm or self.norm.bias is None:
            return super().forward(x, block)
        dtype = compute_dtype(x.device, torch.float32)
        if not self.norm_first:
            # Its output feeds products, so it needs no more than their precision.
            return self._normed(self._plus(x, block(x)), dtype)[0]
        normed, x = self._normed(x.float(), dtype)
        return self._plus(x, block(normed))

    def _normed(self, x: Tensor, dtype: torch.dtype) -> list[Tensor]:
        both = _Norm.apply(x.flatten(0, -2), self.norm.weight, self.norm.bias, self.norm.eps, dtype)
        return [rows.view(x.shape) for rows in both]

    def _plus(self, x: Tensor, change: Tensor) -> Tensor:
        dropout = self.dropout
        drops = isinstance(dropout, FastDropout) and dropout.training and 0 < dropout.p < 1
        if not drops or change.shape != x.shape:
            return x.float() + dropout(change)
        return _AddMasked.apply(x, change, cpu_mask(change, dropout.p))


class _SwiGlu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, halves: Tensor) -> Tensor:
        ctx.save_for_backward(halves)
        _run(loops.swiglu, halves, out := halves.new_empty(len(halves), halves.size(2)))
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (halves,) = ctx.saved_tensors
        _run(loops.swiglu_backward, grad, halves, halves_grad := halves.new_empty(halves.shape))
        return halves_grad


class TrainingSwiGlu(SwiGlu):
    def forward(self, x: Tensor) -> Tensor:
        return _SwiGlu.apply(x.reshape(-1, 2, x.size(-1) // 2)).view(*x.shape[:-1], -1)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, both: Tensor, bias: Tensor, heads: int) -> Tensor:
        (batch, count, _), length = queries.shape, both.size(1)
        weights = torch.empty(batch, heads, count + -count % ROWS, length + -length % COLUMNS)
        context = queries.new_empty(queries.shape)
        _run(loops.attend, queries, both, bias, weights, context)
        ctx.save_for_backward(queries, both, weights)
        return context

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, both, weights = ctx.saved_tensors
        grads = queries.new_empty(queries.shape), both.new_empty(both.shape)
        _run(loops.attend_backward, grad, queries, both, weights, *grads)
        return *grads, None, None


@dataclass
class JoinedKeyValues:
    """Stands for KeyValues."""

    both: Tensor  # (batch, length, 2 * dim), as the projection gives them
    attention: FastAttention

    @cached_property
    def _apart(self) -> KeyValues:
        return self.attention.split(self.both)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._apart)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._apart, name)


class TrainingAttention(FastAttention):
    def project(self, memory: Tensor) -> Any:
        return JoinedKeyValues(self.key_value(memory), self)

    def forward(self, x: Tensor, memory: Any, bias: Tensor | None) -> Tensor:
        if not isinstance(memory, JoinedKeyValues) or not self._suits_loop(x, memory.both, bias):
            return super().forward(x, KeyValues(*memory), bias)
        (batch, count, _), length = x.shape, memory.both.size(1)
        bias = torch.zeros(length) if bias is None else bias.float()
        shape = torch.broadcast_shapes(bias.shape, (1, 1, 1, length))
        torch.broadcast_shapes(shape, (batch, 1, count, length))  # the loop checks no index
        return self.output(
            _Attend.apply(self.query(x), memory.both, bias.expand(shape)[:, 0], self.heads)
        )

    def _suits_loop(self, x: Tensor, both: Tensor, bias: Tensor | None) -> bool:
        if bias is not None and (bias.requires_grad or (bias.ndim > 2 and bias.size(-3) > 1)):
            return False
        whole_tiles = both.size(-1) // (2 * self.heads) % COLUMNS == 0
        drops = self.dropout.training and self.dropout.p > 0
        return whole_tiles and not drops and len(x) == len(both) and 0 < both.size(1) <= MOST_KEYS


class TrainingTiedLinear(FastTiedLinear):
    @staticmethod
    def misses(logits: Tensor, targets: Tensor) -> Misses:
        losses, scales = torch.empty(len(targets)), torch.empty(len(targets))
        _run(loops.misses, logits, targets.numpy(), losses, scales)
        return Misses(losses.sum(), logits, scales[:, None])


STAND_INS: dict[type, type] = {
    Residual: TrainingResidual,
    SwiGlu: TrainingSwiGlu,
    FastAttention: TrainingAttention,
    FastTiedLinear: TrainingTiedLinear,
}
