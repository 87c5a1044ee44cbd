"""Choosing the kernels for one training, by its device and its size."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmtkit.models.networks import Trainable

# A training repays compiling the loops if its target tokens times its weights are so many. That is
# about two minutes of one core.
LARGE_WORK = 10**12


@contextmanager
def training_kernels(network: Trainable, tokens: int) -> Iterator[None]:
    """Swap the compiled layers in, for a training on `tokens` in all, if it is long enough."""
    stand_ins: dict[type, type] = {}
    weights = sum(parameter.numel() for parameter in network.parameters())
    if network.device.type == "cpu" and tokens * weights >= LARGE_WORK:
        from mmtkit.models.kernels.training_layers import STAND_INS

        stand_ins = STAND_INS
    originals = {module: type(module) for module in network.modules()}
    try:
        for module, original in originals.items():
            module.__class__ = stand_ins.get(original, original)
        yield
    finally:
        for module, original in originals.items():
            module.__class__ = original
