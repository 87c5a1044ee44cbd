"""Selective attention (Li et al., 2022): each source state mixes in the regions it attends to."""

import torch

from mmtkit.models.networks.attention import Attention, padding_bias
from mmtkit.models.networks.base import Batch, Memory, Rate, Sizes
from mmtkit.models.networks.transformer import Transformer
from mmtkit.models.networks.visual import (
    FeatureInput,
    GateSettings,
    SampledRegionSettings,
    gate_layer,
    images_to_read,
)


class SelectiveSettings(GateSettings, SampledRegionSettings):
    image_attention_dropout: Rate = 0.1
    """The dropout of the attention from words to regions."""


class SelectiveTransformer(Transformer):
    settings_class = SelectiveSettings
    uses_images = True
    reads_boxes = False

    def __init__(self, settings: SelectiveSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.image_input = FeatureInput(settings, sizes.image_dim)
        self.image_attention = Attention(
            settings.dim,
            heads=1,
            bias=settings.bias,
            dropout=settings.image_attention_dropout,
            memory_dim=self.image_input.dim,
        )
        self.image_gate = gate_layer(settings)

    def encode(self, batch: Batch) -> Memory:
        text, images = super().encode(batch), images_to_read(self, batch)
        regions = self.image_attention.project(self.image_input(images))
        bias = padding_bias(images.padding)
        attended, weights = self.image_attention.with_weights(text.states, regions, bias)
        both = torch.cat([attended, text.states], -1)
        gate = self.image_gate(both).sigmoid()  # (batch, src_len, dim)
        return Memory((1 - gate) * text.states + gate * attended, text.padding, gate, weights[:, 0])
