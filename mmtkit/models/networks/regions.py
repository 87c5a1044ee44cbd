"""Regions as part of an encoder's input sequence."""

from typing import Any, Literal

from torch import Tensor, nn

from mmtkit.models.networks.base import Images, Rate, Sizes, Trainable
from mmtkit.models.networks.layers import embedding_table
from mmtkit.models.networks.visual import FeatureInput, FeatureSettings


class RegionSettings(FeatureSettings):
    region_dropout: Rate = 0.1
    """The dropout of a region, once it is projected to the width of the network."""
    region_activation: Literal["identity", "relu"] = "identity"
    """The function after the projections of a region and of its box: `identity` or `relu`."""
    box_bias: bool = True
    """Whether the projection of a box has a bias."""


class RegionReader(Trainable):
    """The visual layers that VTLM trains, and hands on to the concatenation Transformer."""

    uses_images = True

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.image_input = FeatureInput(settings, sizes.image_dim)
        self.image_projection = nn.Linear(self.image_input.dim, settings.dim)
        self.image_boxes = nn.Linear(4, settings.dim, settings.box_bias)
        self.image_language = embedding_table(1, settings.dim)
        self.activation = nn.ReLU() if settings.region_activation == "relu" else nn.Identity()
        self.region_dropout = nn.Dropout(settings.region_dropout)

    def project_regions(self, images: Images) -> Tensor:
        """(batch, regions, dim)."""
        return self.activation(self.image_projection(self.image_input(images)))

    def embed_regions(self, projected: Tensor, boxes: Tensor) -> Tensor:
        """Add the box and the image's "language". A region has no position and no norm."""
        place = self.activation(self.image_boxes(boxes))
        return self.region_dropout(projected + place + self.image_language.weight)
