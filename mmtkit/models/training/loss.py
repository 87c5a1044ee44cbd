"""The output layer and its cross-entropy, without ever holding all the logits."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from mmtkit.models.networks.linear import compute_dtype, padded_rows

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
        hidden_grad, weight_grad = torch.empty_like(hidden), torch.zeros_like(weight)
        bias_grad = None if bias is None else torch.zeros_like(bias)
        hidden, weight = hidden.to(dtype), weight.to(dtype)
        bias = None if bias is None else bias.to(dtype)
        size = GPU_CHUNK if hidden.is_cuda else CPU_CHUNK
        for start in range(0, len(hidden), size):
            states = padded_rows(hidden[start : start + size])  # zeros add nothing to weight_grad
            wanted = targets[start : start + size, None]
            probs = F.linear(states, weight, bias).softmax(-1)  # (chunk, vocabulary)
            chosen = probs.gather(1, wanted)
            loss -= chosen.to(loss.dtype).clamp_min(torch.finfo(dtype).tiny).log().sum()
            logit_grad = probs.scatter_(1, wanted, chosen - 1)
            hidden_grad[start : start + size] = (logit_grad @ weight)[: len(wanted)]
            weight_grad += logit_grad.T @ states
            if bias_grad is not None:
                bias_grad += logit_grad[: len(wanted)].sum(0)
        ctx.grads = hidden_grad, weight_grad, bias_grad
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(None if grad is None else grad * scale for grad in ctx.grads), None, None
