"""How image features enter a network."""

from collections.abc import Iterable
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from mmtkit.models.networks.base import TUNABLE, Images, NetworkSettings, Rate
from mmtkit.models.networks.layers import TransformerSettings

# A network learns a wide vector by heart unless much of it is dropped; a narrow one has no
# dimension to spare.
WIDE_FEATURES, WIDE_DROPOUT = 128, 0.5


class FeatureSettings(NetworkSettings):
    feature_dropout: Annotated[Rate | Literal["auto"], TUNABLE] = "auto"
    """The dropout of image features. `auto` is 0.5 from 128 dimensions up, and 0 below."""
    standardize_features: bool = True
    """Centre and scale the features by the training images, so that one recipe suits every
    extractor."""


class FusionSettings(TransformerSettings, FeatureSettings):
    pass


class FeatureInput(nn.Module):
    """Standardises features, so that one recipe suits every extractor, and applies dropout.

    Training calls `fit` on every such module of a network, before the first step.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, settings: FeatureSettings, image_dim: int, *, pooled: bool = False) -> None:
        super().__init__()
        self.standardize, self.pooled = settings.standardize_features, pooled
        self.register_buffer("mean", torch.zeros(image_dim))
        self.register_buffer("scale", torch.ones(()))
        rate = settings.feature_dropout
        if rate == "auto":
            rate = WIDE_DROPOUT if image_dim >= WIDE_FEATURES else 0.0
        self.dropout = nn.Dropout(rate)

    def fit(self, sample: Iterable[Images]) -> None:
        """Take each dimension's mean and one scale for all, which lets no rare feature explode."""
        if not self.standardize:
            return
        count, total, squares = 0, torch.zeros(()), torch.zeros(())
        for images in sample:
            rows = (images.pooled() if self.pooled else images.features[~images.padding]).double()
            count += len(rows)
            total, squares = total + rows.sum(0), squares + rows.square().sum(0)
        mean = total / count
        variance = (squares / count - mean.square()).mean()
        self.mean.copy_(mean)
        self.scale.fill_(variance.rsqrt() if variance > 1e-8 else 1.0)

    def forward(self, images: Images) -> Tensor:
        """(batch, regions, image_dim), with one region if pooled."""
        features = images.pooled()[:, None] if self.pooled else images.features
        # The largest tensor of a step, so it stays in its precision and is copied once.
        return self.dropout((features - self.mean.to(features.dtype)).mul_(self.scale))
