"""Layers that call the compiled loops. They work on a CPU, and give no gradients.

Their caches stay where they are when beams reorder: only a list of places is copied.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmtkit.models.kernels import compiled
from mmtkit.models.kernels.attention import FastAttention
from mmtkit.models.kernels.loops import array, array_or_bits
from mmtkit.models.networks.attention import KeyValues
from mmtkit.models.networks.layers import Residual, SwiGlu
from mmtkit.models.networks.recurrent import AdditiveAttention, Attended

MOST_SCORES = 48 * 48  # of a head, with several queries; beyond that, matrix products are quicker
FIRST_STEPS = 64  # a cache has room for so many times its first rows, and then doubles
LARGEST_EXPONENT = 80.0  # of which float32 holds the exponential


class CompiledNorm(nn.Module):
    """Stands for a LayerNorm or an RMSNorm."""

    weight: Tensor | None
    eps: float | None
    normalized_shape: tuple[int, ...]

    def forward(self, x: Tensor, update: Tensor | None = None) -> Tensor:
        """With an `update`, the norm of their sum."""
        rows = array(x).reshape(-1, len(self._arguments[0]))
        added = None if update is None else array_or_bits(update).reshape(rows.shape)
        compiled.normalize(rows, added, *self._arguments, out := np.empty_like(rows))
        return torch.from_numpy(out.reshape(x.shape))

    @cached_property
    def _arguments(self) -> tuple[Any, ...]:
        weight = torch.ones(self.normalized_shape) if self.weight is None else self.weight
        bias = getattr(self, "bias", None)
        parts = weight, torch.zeros_like(weight) if bias is None else bias
        epsilon = np.float32(np.finfo(np.float32).eps if self.eps is None else self.eps)
        centre = isinstance(self, nn.LayerNorm)
        return *(array(part.detach()).ravel() for part in parts), epsilon, centre


class CompiledLayerNorm(CompiledNorm, nn.LayerNorm):  # type: ignore[misc]
    pass


class CompiledRmsNorm(CompiledNorm, nn.RMSNorm):  # type: ignore[misc]
    pass


class CompiledResidual(Residual):
    def forward(self, x: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.norm_first or not isinstance(self.norm, CompiledNorm):
            return super().forward(x, block)
        return self.norm(x, block(x))


class CompiledSwiGlu(SwiGlu):
    def forward(self, x: Tensor) -> Tensor:
        halves = array_or_bits(x).reshape(-1, 2, x.size(-1) // 2)
        compiled.swiglu(halves, out := np.empty_like(halves[:, 0]))
        return _tensor(out.reshape(*x.shape[:-1], -1))


def _tensor(values: NDArray[Any]) -> Tensor:
    """Undoes `array_or_bits`."""
    tensor = torch.from_numpy(values)
    return tensor.view(torch.bfloat16) if tensor.dtype == torch.uint16 else tensor


class _Table:
    """(places, 2, heads, head_dim) keys and values. Nothing in it is ever moved or changed."""

    def __init__(self, entries: NDArray[Any]) -> None:
        self.entries, self._used = entries, len(entries)

    def append(self, new: NDArray[Any]) -> NDArray[np.int64]:
        """Gives their places."""
        start, self._used = self._used, self._used + len(new)
        if self._used > len(self.entries):
            room = max(2 * self._used, FIRST_STEPS * start if start == len(new) else 0)
            earlier, self.entries = self.entries, np.empty((room, *new.shape[1:]), new.dtype)
            self.entries[:start] = earlier[:start]
        self.entries[start : self._used] = new
        return np.arange(start, self._used)


@dataclass
class PlacedKeyValues:
    """Stands for KeyValues."""

    table: _Table
    places: NDArray[np.int64]  # (batch, length)

    def select(self, rows: Tensor) -> PlacedKeyValues:
        return PlacedKeyValues(self.table, self.places.take(rows.numpy(), 0))

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.keys, self.values))

    @cached_property
    def keys(self) -> Tensor:
        return self._gathered(0)

    @cached_property
    def values(self) -> Tensor:
        return self._gathered(1)

    def _gathered(self, part: int) -> Tensor:
        entries = _tensor(self.table.entries)
        return entries[torch.from_numpy(self.places), part].float().transpose(1, 2)


class CompiledAttention(FastAttention):
    def project(self, memory: Tensor) -> Any:
        batch, length, _ = memory.shape
        places = np.arange(batch * length).reshape(batch, length)
        return PlacedKeyValues(_Table(self._entries(memory)), places)

    def forward(self, x: Tensor, memory: Any, bias: Tensor | None) -> Tensor:
        batch, count, _ = x.shape
        if not isinstance(memory, PlacedKeyValues) or (
            count > 1 and count * memory.places.shape[1] > MOST_SCORES
        ):
            return super().forward(x, KeyValues(*memory), bias)
        if len(memory.places) != batch:  # the loop would read past its arrays
            raise ValueError(f"{batch} rows of queries, and {len(memory.places)} of keys.")
        queries = array_or_bits(self.query(x)).reshape(batch, count, self.heads, -1)
        biases = np.empty((batch, self.heads, count, memory.places.shape[1]), np.float32)
        biases[:] = 0 if bias is None else array(bias)
        context, lanes = np.zeros(queries.shape, np.float32), (0,) * queries.shape[-1]
        compiled.attend(queries, memory.table.entries, memory.places, biases, context, lanes)
        return self.output(torch.from_numpy(context.reshape(batch, count, -1)))

    def step(self, x: Tensor, past: Any, position: int, bias: Tensor | None = None) -> Any:
        if past is None:
            seen = self.project(x)
        else:
            new = past.table.append(self._entries(x))
            seen = PlacedKeyValues(past.table, np.concatenate([past.places, new[:, None]], 1))
        return self(x, seen, bias), seen

    def _entries(self, memory: Tensor) -> NDArray[Any]:
        both = array_or_bits(self.key_value(memory))
        return both.reshape(-1, 2, self.heads, both.shape[-1] // (2 * self.heads))


@dataclass(frozen=True)
class PlacedAttended:
    """Stands for Attended."""

    whole: Attended  # of all the sentences
    arrays: tuple[NDArray[Any], ...]  # the same, as the loop takes it
    sentences: NDArray[np.int64]

    def select(self, sentences: Tensor) -> PlacedAttended:
        return replace(self, sentences=self.sentences[sentences.numpy()])

    def __getattr__(self, part: str) -> Tensor:
        """For a user's own network, which may read them."""
        return getattr(self.whole, part)[self.sentences]


class CompiledAdditiveAttention(AdditiveAttention):
    def project(self, values: Tensor, padding: Tensor) -> Any:
        plain = super().project(values, padding)
        keys, bias = array(_exponentials(plain.keys[:, 0])), array(plain.bias[:, 0])
        return PlacedAttended(
            plain, (keys, array_or_bits(plain.values), bias), np.arange(len(values))
        )

    def forward(self, state: Tensor, attended: Attended | PlacedAttended) -> tuple[Tensor, Tensor]:
        if not isinstance(attended, PlacedAttended):
            return super().forward(state, attended)
        count, beams = len(attended.sentences), state.size(1)
        owners, (_, length, width) = attended.sentences.repeat(beams), attended.arrays[1].shape
        queries = array(_exponentials(self.query(state)).view(len(owners), state.size(2)))
        weights = np.empty((len(owners), length), np.float32)
        context = np.zeros((len(owners), width), np.float32)
        score = array(self.score.weight.detach())[0]
        compiled.attend_additively(queries, owners, *attended.arrays, score, weights, context)
        context_of, weights_of = (torch.from_numpy(part) for part in (context, weights))
        return context_of.view(count, beams, -1), weights_of.view(count, beams, -1)


def _exponentials(x: Tensor) -> Tensor:
    """exp(2 * x)."""
    return (2 * x.float()).clamp_(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp_()


STAND_INS: dict[type, type] = {
    nn.LayerNorm: CompiledLayerNorm,
    nn.RMSNorm: CompiledRmsNorm,
    Residual: CompiledResidual,
    SwiGlu: CompiledSwiGlu,
    FastAttention: CompiledAttention,
    AdditiveAttention: CompiledAdditiveAttention,
}


def compiled_normalization(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Stands for `normalization`. It only reads the logits."""
    compiled.log_sum_exp(array_or_bits(logits), totals := np.empty(len(logits), np.float32))
    return logits, torch.from_numpy(totals)


def compiled_continuations(
    scores: Tensor, logits: Tensor, rows: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Stands for `best_continuations`."""
    totals = np.full((len(scores), count), -np.inf, np.float32)
    beams, tokens = np.zeros((2, *totals.shape), np.int64)
    places = np.ascontiguousarray(rows.numpy())
    compiled.select(array(scores), array_or_bits(logits), places, totals, beams, tokens)
    return torch.from_numpy(totals), torch.from_numpy(beams), torch.from_numpy(tokens)
