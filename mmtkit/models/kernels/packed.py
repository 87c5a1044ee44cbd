"""Matrix products in inference, with each weight laid out once as oneDNN wants it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.kernels.linear import HAS_ONEDNN, in_few_shapes
from mmtkit.models.networks.base import TiedLinear

SMALL_PRODUCT = 2**19  # multiplications; for fewer, calling oneDNN costs more than it saves
FEW_ROWS = 1024  # more of them gain nothing from a packed weight, which is a second copy
TYPICAL_ROWS = 256


class PackedProducts:
    """Stands for `F.linear` on a CPU, for as long as no weight changes.

    Its products are in `dtype`. Without `packs`, a float32 weight is never copied.
    """

    def __init__(self, dtype: torch.dtype, *, packs: bool = True) -> None:
        self._dtype, self._packs = dtype, packs
        self._onednn = HAS_ONEDNN and (
            dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )
        # By the weight's id, which no other tensor can get while the entry holds the weight.
        self._ready: dict[int, tuple[Tensor, Tensor, Tensor | None]] = {}

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rows = x.numel() // x.size(-1)
        if self._dtype == torch.float32:
            if not self._onednn or rows * weight.numel() < SMALL_PRODUCT:
                return F.linear(x, weight, bias)
            if rows > FEW_ROWS or not self._packs:
                return in_few_shapes(x, weight, bias)
            return in_few_shapes(x, *self._prepared(weight, bias))
        product = in_few_shapes if self._onednn else F.linear
        return product(x.to(self._dtype), *self._prepared(weight, bias))

    def _prepared(self, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
        if id(weight) not in self._ready:
            packed = weight.detach().to(self._dtype).contiguous()
            if self._onednn:
                packed = torch.ops.mkldnn._reorder_linear_weight(packed, TYPICAL_ROWS)
            cast = None if bias is None else bias.detach().to(self._dtype)
            self._ready[id(weight)] = weight, packed, cast
        return self._ready[id(weight)][1:]


class PackedLinear(nn.Linear):
    products: PackedProducts

    def forward(self, x: Tensor) -> Tensor:
        return self.products(x, self.weight, self.bias)


class PackedTiedLinear(TiedLinear):
    products: PackedProducts

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self.products(x, weight, bias)
