"""The concatenation Transformer (Caglayan et al., 2021): the encoder reads [regions; source]."""

from typing import Annotated

import torch
from pydantic import NonNegativeFloat
from torch.nn import functional as F

from mmtkit.models.networks.base import TUNABLE, Batch, Memory
from mmtkit.models.networks.regions import RegionReader, RegionSettings
from mmtkit.models.networks.transformer import Transformer
from mmtkit.models.networks.visual import FusionSettings, SampledRegionSettings, images_to_read


class ConcatSettings(FusionSettings, RegionSettings, SampledRegionSettings):
    picture_weight: Annotated[NonNegativeFloat, TUNABLE] = 0.0
    """Attention starts by giving all the regions together as much weight as so many words. With 0,
    each region counts as a word."""


class ConcatTransformer(RegionReader, Transformer):
    settings_class = ConcatSettings

    def encode(self, batch: Batch) -> Memory:
        images, source = images_to_read(self, batch), self.source_of(batch)
        regions = self.embed_regions(self.project_regions(images), images.boxes)
        prior = None
        if weight := self.settings.picture_weight:
            share = weight / (~images.padding).sum(1, keepdim=True)  # (batch, 1)
            prior = F.pad(share.log().expand_as(images.padding), (0, source.size(1)))
        return self.run_encoder(
            torch.cat([regions, self.embed_source(source)], 1),
            torch.cat([images.padding, source == self.special_ids.pad], 1),
            prior,
        )
