"""AdamW, and Muon for the weight matrices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from mmtkit.models.config import TrainingSettings
from mmtkit.models.networks import Trainable

MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Jordan et al. (2024)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each of (count, rows, columns) near 1, in five steps."""
    tall = matrices.size(1) > matrices.size(2)
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp_min(1e-7)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.mT if tall else x


class StackedMuon(torch.optim.Optimizer):
    """`torch.optim.Muon`, with all the matrices of one shape orthogonalised in one product.

    Torch's own also insists on bfloat16, which is slow on processors that lack it.
    """

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for (rows, columns), matrices in by_shape.items():
                updates = orthogonalize(self._nesterov(matrices)).to(matrices[0].dtype)
                rate = group["lr"] * max(1, rows / columns) ** 0.5
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(matrices, updates.contiguous().unbind(), alpha=rate)

    def _nesterov(self, matrices: list[Tensor]) -> Tensor:
        """(count, rows, columns). On a GPU, each `_foreach` is one launch."""
        grads: list[Any] = [matrix.grad for matrix in matrices]
        for matrix in matrices:
            if not self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        torch._foreach_lerp_(momenta, grads, 1 - MOMENTUM)
        return torch.stack(torch._foreach_lerp(grads, momenta, MOMENTUM)).to(self.dtype)


class Optimizers:
    """The optimisers of one network, stepped together."""

    def __init__(self, network: Trainable, settings: TrainingSettings, dtype: torch.dtype) -> None:
        layers = (m for m in network.modules() if isinstance(m, nn.Linear | nn.RNNBase))
        linear = {id(p) for layer in layers for p in layer.parameters() if p.ndim == 2}
        linear.discard(id(network.output_layer()[0]))  # embeddings, whatever module holds them
        use_muon = linear if settings.optimizer == "muon" else set()
        matrices = [p for p in network.trained_parameters() if id(p) in use_muon]
        others = [p for p in network.trained_parameters() if id(p) not in use_muon]
        decay = settings.weight_decay
        self._all: list[torch.optim.Optimizer] = []
        if others:  # LoRA trains matrices alone
            rate, betas = settings.learning_rate, settings.betas
            self._all.append(torch.optim.AdamW(others, rate, betas, weight_decay=decay, fused=True))
        if matrices:
            self._all.append(StackedMuon(matrices, settings.muon_learning_rate, decay, dtype))

    def step(self, rate_share: float) -> None:
        for optimizer in self._all:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * rate_share
            optimizer.step()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{number}.{parameter}.{name}": tensor
            for number, optimizer in enumerate(self._all)
            for parameter, state in optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        saved = [optimizer.state_dict() for optimizer in self._all]
        for key, tensor in tensors.items():
            number, parameter, name = key.split(".")
            saved[int(number)]["state"].setdefault(int(parameter), {})[name] = tensor
        for optimizer, state in zip(self._all, saved, strict=True):
            optimizer.load_state_dict(state)
