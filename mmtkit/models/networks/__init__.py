"""Pure `nn.Module`s: tensors in and tensors out, with no files and no strings."""

from mmtkit.models.networks.base import (
    Batch,
    DecoderState,
    Images,
    Memory,
    Network,
    NetworkSettings,
    Sizes,
    Trainable,
)
from mmtkit.models.networks.concat import ConcatTransformer
from mmtkit.models.networks.doubly_attentive import DoublyAttentive
from mmtkit.models.networks.gated import GatedTransformer
from mmtkit.models.networks.gru import Gru
from mmtkit.models.networks.imagination import Imagination
from mmtkit.models.networks.masked import Tlm, Vtlm
from mmtkit.models.networks.object_relation import ObjectRelationTransformer
from mmtkit.models.networks.selective import SelectiveTransformer
from mmtkit.models.networks.transformer import Transformer, TransformerSettings
from mmtkit.models.networks.visual import FeatureInput, FusionSettings
from mmtkit.models.vocabulary import PAD

ARCHITECTURES: dict[str, type[Network]] = {
    "transformer": Transformer,
    "concat": ConcatTransformer,
    "gated": GatedTransformer,
    "selective": SelectiveTransformer,
    "imagination": Imagination,
    "gru": Gru,
    "doubly-attentive": DoublyAttentive,
    "object-relation": ObjectRelationTransformer,
}
OBJECTIVES: dict[str, type[Tlm]] = {"tlm": Tlm, "vtlm": Vtlm}  # of pre-training
NETWORKS: dict[str, type[Trainable]] = {**ARCHITECTURES, **OBJECTIVES}

__all__ = [
    "ARCHITECTURES",
    "NETWORKS",
    "OBJECTIVES",
    "PAD",
    "Batch",
    "ConcatTransformer",
    "DecoderState",
    "DoublyAttentive",
    "FeatureInput",
    "FusionSettings",
    "GatedTransformer",
    "Gru",
    "Images",
    "Imagination",
    "Memory",
    "Network",
    "NetworkSettings",
    "ObjectRelationTransformer",
    "SelectiveTransformer",
    "Sizes",
    "Tlm",
    "Trainable",
    "Transformer",
    "TransformerSettings",
    "Vtlm",
]
