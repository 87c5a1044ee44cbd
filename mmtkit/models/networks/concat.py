"""The concatenation Transformer (Caglayan et al., 2021): the encoder reads [regions; source]."""

import torch

from mmtkit.models.networks.base import Batch, Memory
from mmtkit.models.networks.regions import RegionReader, RegionSettings
from mmtkit.models.networks.transformer import Transformer
from mmtkit.models.networks.visual import FusionSettings


class ConcatSettings(FusionSettings, RegionSettings):
    pass


class ConcatTransformer(RegionReader, Transformer):
    settings_class = ConcatSettings

    def encode(self, batch: Batch) -> Memory:
        images, source = batch.require_images(), self.source_of(batch)
        regions = self.embed_regions(self.project_regions(images), images.boxes)
        return self.run_encoder(
            torch.cat([regions, self.embed_source(source)], 1),
            torch.cat([images.padding, source == self.special_ids.pad], 1),
        )
