"""The output layer and its cross-entropy, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.kernels.linear import compute_dtype, in_precision, padded_rows

CPU_CHUNK = 256  # tokens: their logits stay in the processor's cache
GPU_CHUNK = 8192


def output_loss(
    hidden: Tensor,  # (tokens, dim), without padding
    weight: Tensor,  # (vocabulary, dim)
    bias: Tensor | None,
    targets: Tensor,  # (tokens,)
    smoothing: float = 0.0,
) -> Tensor:
    """The summed cross-entropy of `F.linear(hidden, weight, bias)`, with label smoothing."""
    dtype = compute_dtype(hidden.device, hidden.dtype)
    with torch.autocast(hidden.device.type, enabled=False):
        loss = _ChunkedCrossEntropy.apply(hidden, weight, bias, targets, dtype)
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
    ) -> Tensor:
        loss = weight.new_zeros(())
        hidden_grad = torch.empty_like(hidden)
        weight_grad = torch.zeros_like(weight) if ctx.needs_input_grad[1] else None
        bias_grad = None if bias is None else torch.zeros_like(bias)
        hidden, weight = hidden.to(dtype), in_precision(weight, dtype).to(dtype)
        bias = None if bias is None else bias.to(dtype)
        size = CPU_CHUNK if hidden.is_cpu else GPU_CHUNK
        for start in range(0, len(hidden), size):
            states = padded_rows(hidden[start : start + size])  # zeros add nothing to weight_grad
            wanted = targets[start : start + size, None]
            count, logits = len(wanted), F.linear(states, weight, bias)  # (chunk, vocabulary)
            # The target stays out of the softmax: its probability would round to 1, or to 0.
            chosen = logits.gather(1, wanted).to(loss.dtype)
            # By index, since scatter_ would copy all the bfloat16 logits to float32 and back.
            places = torch.arange(count, device=hidden.device), wanted[:, 0]
            others = logits.index_put_(places, logits.new_full((), -torch.inf)).softmax(-1)
            highest, its_share = (x[:count].amax(-1, True).to(loss.dtype) for x in (logits, others))
            odds_against = highest - its_share.log() - chosen  # (count, 1), as logarithms
            loss -= F.logsigmoid(-odds_against).sum()
            # A row's gradient is `direction` times the probability of missing its target.
            miss = F.pad(odds_against.sigmoid(), (0, 0, 0, len(states) - count)).to(dtype)
            direction = others.index_put_(places, others.new_full((), -1))
            hidden_grad[start : start + size] = (direction @ weight * miss)[:count]
            if weight_grad is not None:
                weight_grad += direction.T @ (states * miss)
            if bias_grad is not None:
                bias_grad += (miss.T @ direction)[0]
        ctx.grads = hidden_grad, weight_grad, bias_grad
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if grad is None else grad * scale for grad in ctx.grads), None, None
