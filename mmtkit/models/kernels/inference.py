"""Choosing the kernels for one call of a model, by its device, its precision and its size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import torch
from torch import nn

from mmtkit.models.kernels.linear import FastLinear, FastTiedLinear
from mmtkit.models.kernels.packed import PackedLinear, PackedProducts, PackedTiedLinear
from mmtkit.models.kernels.selection import Selection, best_continuations, normalization
from mmtkit.models.networks import Trainable

N = TypeVar("N", bound=Trainable)

# A search repays loading the compiled loops from so many tokens of hypotheses, if those times the
# network's weights are also so many. That is about 280 captions for Transformer-Tiny at beam 5.
LARGE_TOKENS, LARGE_WORK = 2000, 4 * 10**10
FEW_TOKENS, FEW_WEIGHTS = 2000, 10**7  # below both, a second thread only slows a search
MOST_PACKED = 2**28  # weights; a larger network may have no room for a second copy

_PACKED = {nn.Linear: PackedLinear, FastLinear: PackedLinear, FastTiedLinear: PackedTiedLinear}


class InferenceKernels(Generic[N]):
    """For a search whose hypotheses have about `tokens` in all. No weight may change meanwhile.

    With `always_compiled`, the time to load the compiled loops does not count.
    """

    def __init__(
        self, network: N, *, bfloat16: bool = False, tokens: int = 0, always_compiled: bool = False
    ) -> None:
        weights, on_cpu = sum(p.numel() for p in network.parameters()), network.device.type == "cpu"
        large = tokens >= LARGE_TOKENS and tokens * weights >= LARGE_WORK
        self.compiled = on_cpu and (large or always_compiled)
        self.suits_one_thread = on_cpu and 0 < tokens < FEW_TOKENS and weights < FEW_WEIGHTS
        self.selection: Selection = best_continuations
        self.normalization = normalization
        self._network, self._bfloat16 = network, bfloat16
        self._products = PackedProducts(
            torch.bfloat16 if bfloat16 else torch.float32, packs=weights <= MOST_PACKED
        )
        self._stand_ins: dict[type, type] = {}
        if self.compiled or (bfloat16 and on_cpu):
            self._stand_ins |= _PACKED
        if self.compiled:
            from mmtkit.models.kernels import compiled_layers

            self._stand_ins |= compiled_layers.STAND_INS
            self.selection = compiled_layers.compiled_continuations
            self.normalization = compiled_layers.compiled_normalization

    @contextmanager
    def running(self) -> Iterator[N]:
        """The network with these kernels, for one thread. The original stays as it is."""
        device = self._network.device.type
        with torch.inference_mode(), torch.autocast(device, torch.bfloat16, self._bfloat16):
            yield self._twin(self._network)  # type: ignore[misc]

    def _twin(self, module: nn.Module) -> nn.Module:
        """It shares the weights, and has attributes of its own, which `forward` may then set."""
        twin: nn.Module = object.__new__(self._stand_ins.get(type(module), type(module)))
        children = {
            name: None if child is None else self._twin(child)
            for name, child in module._modules.items()
        }
        vars(twin).update(vars(module), _modules=children)
        vars(twin).update(children | module._parameters)  # where Python finds them far quicker
        if isinstance(twin, PackedLinear | PackedTiedLinear):
            twin.products = self._products
        return twin
