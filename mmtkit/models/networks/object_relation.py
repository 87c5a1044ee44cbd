"""The Object Relation Transformer (Herdade et al., 2019): a captioner that sees where boxes lie."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from mmtkit.models.networks.attention import padding_bias
from mmtkit.models.networks.base import Batch, Memory, Rate, Sizes
from mmtkit.models.networks.transformer import Transformer
from mmtkit.models.networks.visual import FeatureInput, FusionSettings

WAVES = 8
GEOMETRY_DIM = 4 * WAVES * 2
_FLOOR = 1e-3  # of a box's size, and of the distance between two relative to it


class ObjectRelationSettings(FusionSettings):
    region_dropout: Rate = 0.5
    """The dropout of a region, once it is projected to the width of the network."""
    box_size_offset: NonNegativeFloat = 0.0
    """Added to each box's width and height. The code of Herdade et al. (2019) adds 1, which makes
    all boxes seem of nearly one size."""


def box_relations(boxes: Tensor, size_offset: float = 0.0) -> Tensor:
    """(batch, regions, 4) boxes to (batch, queries, keys, 64) waves of their relative geometry."""
    corners, far_corners = boxes.chunk(2, -1)
    centres = (corners + far_corners) / 2
    sizes = (far_corners - corners + size_offset).clamp_min(_FLOOR)
    distances = (centres[:, :, None] - centres[:, None]).abs() / sizes[:, :, None]
    relations = torch.cat([distances.clamp_min(_FLOOR), sizes[:, :, None] / sizes[:, None]], -1)
    rates = 100 / 1000 ** (torch.arange(WAVES, device=boxes.device) / WAVES)
    angles = (relations.log()[..., None] * rates).flatten(-2)
    return torch.cat([angles.sin(), angles.cos()], -1)


class ObjectRelationTransformer(Transformer):
    settings_class = ObjectRelationSettings
    default_preset = "captioner"
    uses_images = True
    reads_text = False

    def __init__(self, settings: ObjectRelationSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        del self.source_input
        self.image_input = FeatureInput(settings, sizes.image_dim)
        self.image_projection = nn.Linear(self.image_input.dim, settings.dim)
        self.region_dropout = nn.Dropout(settings.region_dropout)
        self.image_geometry = nn.Linear(GEOMETRY_DIM, settings.encoder_layers * settings.heads)
        # At first every region can see every other: behind a closed ReLU, a pair learns nothing.
        nn.init.ones_(self.image_geometry.bias)

    def encode(self, batch: Batch) -> Memory:
        images = batch.require_images()
        x = self.region_dropout(self.image_projection(self.image_input(images)).relu()).float()
        # The pictures of a grid share their boxes, and a copy for each would take gigabytes.
        boxes = images.boxes[:1] if images.same_boxes else images.boxes
        relations = box_relations(boxes, self.settings.box_size_offset)
        # (batch, layers * heads, queries, keys); the floor also does the ReLU's work.
        geometry = self.image_geometry(relations).clamp_min(1e-6).log().permute(0, 3, 1, 2)
        # A GPU's fused attention takes only a bias whose keys lie side by side in memory.
        biases = geometry.contiguous() + padding_bias(images.padding)
        for layer, bias in zip(self.encoder, biases.split(self.settings.heads, 1), strict=True):
            x = layer(x, bias)
        return Memory(self.encoder_norm(x), images.padding)
