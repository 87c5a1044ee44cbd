"""The output layer and its cross-entropy, without ever holding all the logits."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.kernels.linear import compute_dtype, in_precision, product, weight_gradient

CPU_CHUNK = 256  # tokens: their logits stay in the processor's cache
GPU_CHUNK = 8192


class Misses(NamedTuple):
    """A summed cross-entropy. Its gradient for the logits is `direction * scale`."""

    loss: Tensor
    direction: Tensor  # (tokens, vocabulary)
    scale: Tensor  # (tokens, 1)


def misses(logits: Tensor, targets: Tensor) -> Misses:
    """It overwrites the logits."""
    exact = torch.promote_types(logits.dtype, torch.float32)
    # The target stays out of the softmax: its probability would round to 1, or to 0.
    chosen = logits.gather(1, targets[:, None]).to(exact)
    # By index, since scatter_ would copy all the bfloat16 logits to float32 and back.
    places = torch.arange(len(targets), device=logits.device), targets
    others = logits.index_put_(places, logits.new_full((), -torch.inf)).softmax(-1)
    highest, its_share = (x.amax(-1, True).to(exact) for x in (logits, others))
    odds_against = highest - its_share.log() - chosen  # (tokens, 1), as logarithms
    direction = others.index_put_(places, others.new_full((), -1))
    return Misses(-F.logsigmoid(-odds_against).sum(), direction, odds_against.sigmoid())


def output_loss(
    hidden: Tensor,  # (tokens, dim), without padding
    weight: Tensor,  # (vocabulary, dim)
    bias: Tensor | None,
    targets: Tensor,  # (tokens,)
    smoothing: float = 0.0,
    misses: Callable[[Tensor, Tensor], Misses] = misses,
) -> Tensor:
    """The summed cross-entropy of `F.linear(hidden, weight, bias)`, with label smoothing."""
    dtype = compute_dtype(hidden.device, hidden.dtype)
    with torch.autocast(hidden.device.type, enabled=False):
        loss = _ChunkedCrossEntropy.apply(hidden, weight, bias, targets, dtype, misses)
        if not smoothing:
            return loss
        # Smoothing adds the target's logit less the mean logit. Both are linear in the output
        # layer, so neither needs the logits.
        hidden = hidden.to(weight.dtype)
        lead = (hidden * (F.embedding(targets, weight) - weight.mean(0))).sum()
        if bias is not None:
            lead = lead + (bias.index_select(0, targets) - bias.mean()).sum()
        return loss + smoothing * lead


class _ChunkedCrossEntropy(torch.autograd.Function):
    """Computes each chunk's gradients in the forward pass, while its logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        targets: Tensor,
        dtype: torch.dtype,
        misses: Callable[[Tensor, Tensor], Misses],
    ) -> Tensor:
        loss = weight.new_zeros(())
        hidden_grad = torch.empty_like(hidden)
        weight_grad = torch.zeros_like(weight) if ctx.needs_input_grad[1] else None
        bias_grad = None if bias is None else torch.zeros_like(bias)
        hidden, weight = hidden.to(dtype), in_precision(weight, dtype).to(dtype)
        bias = None if bias is None else bias.to(dtype)
        size = CPU_CHUNK if hidden.is_cpu else GPU_CHUNK
        for start in range(0, len(hidden), size):
            chunk = slice(start, start + size)
            states, logits = hidden[chunk], product(hidden[chunk], weight.T)  # (chunk, vocabulary)
            missed = misses(logits if bias is None else logits.add_(bias), targets[chunk])
            loss += missed.loss
            hidden_grad[chunk] = product(missed.direction, weight) * missed.scale
            if weight_grad is not None:
                weight_grad += weight_gradient(missed.direction, (states * missed.scale).to(dtype))
            if bias_grad is not None:
                bias_grad += weight_gradient(missed.direction, missed.scale.to(dtype))[:, 0]
        ctx.grads = hidden_grad, weight_grad, bias_grad
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if grad is None else grad * scale for grad in ctx.grads), None, None, None
