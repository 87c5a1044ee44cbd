"""Pure `nn.Module`s: tensors in and tensors out, with no files and no strings."""

from mmtkit.models.networks.base import (
    Batch,
    DecoderState,
    Images,
    Memory,
    Network,
    NetworkSettings,
    Sizes,
)
from mmtkit.models.networks.concat import ConcatTransformer
from mmtkit.models.networks.gated import GatedTransformer
from mmtkit.models.networks.selective import SelectiveTransformer
from mmtkit.models.networks.transformer import Transformer, TransformerSettings

ARCHITECTURES: dict[str, type[Network]] = {
    "transformer": Transformer,
    "concat": ConcatTransformer,
    "gated": GatedTransformer,
    "selective": SelectiveTransformer,
}

__all__ = [
    "ARCHITECTURES",
    "Batch",
    "ConcatTransformer",
    "DecoderState",
    "GatedTransformer",
    "Images",
    "Memory",
    "Network",
    "NetworkSettings",
    "SelectiveTransformer",
    "Sizes",
    "Transformer",
    "TransformerSettings",
]
