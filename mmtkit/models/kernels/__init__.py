"""Every trick for a device. Each piece has a test that it equals the plain way."""

from typing import Any, TypeVar

import torch
from torch import nn

from mmtkit.models.kernels.attention import FastAttention
from mmtkit.models.kernels.dropout import FastDropout
from mmtkit.models.kernels.linear import FastLinear, FastTiedLinear
from mmtkit.models.kernels.lora import FastLora
from mmtkit.models.networks.attention import Attention
from mmtkit.models.networks.base import TiedLinear
from mmtkit.models.networks.pretrained import Lora
from mmtkit.models.networks.recurrent import Gru

M = TypeVar("M", bound=nn.Module)


class _Float32Gru(nn.GRU):
    """Mixed precision would run cuDNN's GRU in float16, whose small gradients vanish."""

    def forward(self, *arguments: Any) -> Any:  # type: ignore[override]
        with torch.autocast("cuda", enabled=False):
            return super().forward(*arguments)


_STAND_INS: dict[type, type] = {
    nn.Linear: FastLinear,
    nn.Dropout: FastDropout,
    nn.GRU: _Float32Gru,
    Attention: FastAttention,
    TiedLinear: FastTiedLinear,
}
# A GRU's other layers run at every position, on so few rows that padding them would not pay.
_GRU_SENTENCE_LAYERS = ("key", "readout")


def use_kernels(network: M) -> M:
    """Swap the fast pieces in. Only classes change, so every tensor keeps its name."""
    recurrent = isinstance(network, Gru)
    for name, module in network.named_modules():
        if recurrent and type(module) is nn.Linear and not name.endswith(_GRU_SENTENCE_LAYERS):
            continue
        if isinstance(network, Lora) and getattr(module, "merged", None) is False:
            module.__class__ = FastLora
        module.__class__ = _STAND_INS.get(type(module), type(module))
    return network
