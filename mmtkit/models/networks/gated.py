"""Gated fusion (Wu et al., 2021): add a gated image vector to each source state."""

import torch
from torch import nn

from mmtkit.models.networks.base import Batch, Memory, Sizes
from mmtkit.models.networks.transformer import Transformer
from mmtkit.models.networks.visual import FeatureInput, GateSettings, gate_layer


class GatedTransformer(Transformer):
    settings_class = GateSettings
    default_extractor = "resnet50-avgpool"
    uses_images = True
    reads_boxes = False

    def __init__(self, settings: GateSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.image_input = FeatureInput(settings, sizes.image_dim, pooled=True)
        self.image_projection = nn.Linear(self.image_input.dim, settings.dim)
        self.image_gate = gate_layer(settings)

    def encode(self, batch: Batch) -> Memory:
        text = super().encode(batch)
        image = self.image_projection(self.image_input(batch.require_images()))  # (batch, 1, dim)
        both = torch.cat([text.states, image.expand_as(text.states)], -1)
        gate = self.image_gate(both).sigmoid()  # (batch, src_len, dim)
        return Memory(text.states + gate * image, text.padding, gate)
