"""Plain PyTorch: tensors in and tensors out, with no files, no strings and no device tricks."""

from mmtkit.models.networks.adapters import Adapters, VisualAdapters
from mmtkit.models.networks.base import (
    TUNABLE,
    Batch,
    DecoderState,
    Images,
    Memory,
    Network,
    NetworkSettings,
    Rate,
    Sizes,
    Trainable,
)
from mmtkit.models.networks.concat import ConcatTransformer
from mmtkit.models.networks.doubly_attentive import DoublyAttentive
from mmtkit.models.networks.gated import GatedTransformer
from mmtkit.models.networks.imagination import Imagination
from mmtkit.models.networks.masked import Tlm, Vtlm
from mmtkit.models.networks.object_relation import ObjectRelationTransformer
from mmtkit.models.networks.pretrained import FullTuning, Lora, PretrainedTranslator
from mmtkit.models.networks.recurrent import Gru
from mmtkit.models.networks.selective import SelectiveTransformer
from mmtkit.models.networks.transformer import Transformer, TransformerSettings
from mmtkit.models.networks.visual import FeatureInput, FusionSettings
from mmtkit.models.tokenizer import SpecialIds

PAD = SpecialIds().pad  # in our own vocabularies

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
# These start from a pre-trained translator.
TUNINGS: dict[str, type[Network]] = {"lora": Lora, "adapters": Adapters, "full": FullTuning}
NETWORKS: dict[str, type[Trainable]] = {
    **ARCHITECTURES,
    **OBJECTIVES,
    **TUNINGS,
    "visual-adapters": VisualAdapters,
}

__all__ = [
    "ARCHITECTURES",
    "NETWORKS",
    "OBJECTIVES",
    "PAD",
    "TUNABLE",
    "TUNINGS",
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
    "PretrainedTranslator",
    "Rate",
    "SelectiveTransformer",
    "Sizes",
    "Tlm",
    "Trainable",
    "Transformer",
    "TransformerSettings",
    "VisualAdapters",
    "Vtlm",
]
