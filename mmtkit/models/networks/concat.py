"""The concatenation Transformer (Caglayan et al., 2021): the encoder reads [regions; source]."""

from typing import Literal

import torch
from torch import nn

from mmtkit.models.networks.base import Batch, Memory, Rate, Sizes
from mmtkit.models.networks.dropout import Dropout
from mmtkit.models.networks.layers import embedding_table
from mmtkit.models.networks.transformer import Transformer
from mmtkit.models.networks.visual import FeatureInput, FusionSettings
from mmtkit.models.vocabulary import PAD


class ConcatSettings(FusionSettings):
    region_dropout: Rate = 0.1
    region_activation: Literal["identity", "relu"] = "identity"
    box_bias: bool = True


class ConcatTransformer(Transformer):
    settings_class = ConcatSettings
    uses_images = True

    def __init__(self, settings: ConcatSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.image_input = FeatureInput(settings, sizes.image_dim)
        self.image_projection = nn.Linear(sizes.image_dim, settings.dim)
        self.image_boxes = nn.Linear(4, settings.dim, settings.box_bias)
        self.image_language = embedding_table(1, settings.dim)
        self.activation = nn.ReLU() if settings.region_activation == "relu" else nn.Identity()
        self.region_dropout = Dropout(settings.region_dropout)

    def encode(self, batch: Batch) -> Memory:
        images = batch.require_images()
        regions = self.region_dropout(  # (batch, regions, dim); no position and no norm
            self.activation(self.image_projection(self.image_input(images)))
            + self.activation(self.image_boxes(images.boxes))
            + self.image_language.weight
        )
        return self.run_encoder(
            torch.cat([regions, self.embed_source(batch.source)], 1),
            torch.cat([images.padding, batch.source == PAD], 1),
        )
