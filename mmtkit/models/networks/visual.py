"""How image features enter a network."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from mmtkit.models.networks.base import Images, Rate
from mmtkit.models.networks.dropout import Dropout
from mmtkit.models.networks.layers import TransformerSettings


class FusionSettings(TransformerSettings):
    feature_dropout: Rate = 0.1
    standardize_features: bool = True


class FeatureInput(nn.Module):
    """Standardises features, so that one recipe suits every extractor, and applies dropout.

    Training calls `fit` on every such module of a network, before the first step.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, settings: FusionSettings, image_dim: int, *, pooled: bool = False) -> None:
        super().__init__()
        self.standardize, self.pooled = settings.standardize_features, pooled
        self.register_buffer("mean", torch.zeros(image_dim))
        self.register_buffer("scale", torch.ones(()))
        self.dropout = Dropout(settings.feature_dropout)

    def fit(self, sample: Iterable[Images]) -> None:
        """Take each dimension's mean and one scale for all, which lets no rare feature explode."""
        if not self.standardize:
            return
        count, total, squares = 0, torch.zeros(()), torch.zeros(())
        for images in sample:
            rows = (images.pooled() if self.pooled else images.features[~images.padding]).double()
            count, total, squares = (
                count + len(rows),
                total + rows.sum(0),
                squares + rows.square().sum(0),
            )
        mean = total / count
        variance = (squares / count - mean.square()).mean()
        self.mean.copy_(mean)
        self.scale.fill_(variance.rsqrt() if variance > 1e-8 else 1.0)

    def forward(self, images: Images) -> Tensor:
        """(batch, regions, image_dim), with one region if pooled."""
        features = images.pooled()[:, None] if self.pooled else images.features
        return self.dropout((features - self.mean) * self.scale)
