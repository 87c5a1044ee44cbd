"""How image features enter a network."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.base import (
    TUNABLE,
    Batch,
    Images,
    NetworkSettings,
    Rate,
    TiedLinear,
    Trainable,
)
from mmtkit.models.networks.layers import TransformerSettings

# A network learns wide features by heart unless much of them is hidden. Narrow ones have nothing to
# spare, so `auto` hides none of those.
WIDE_FEATURES = 128
WIDE_DROPOUT, COMPONENT_DROPOUT, PICTURE_DROPOUT, TRAINING_REGIONS = 0.5, 0.3, 0.5, 8
FITTED_REGIONS = 4  # about so many of an image count towards the principal components


class FeatureSettings(NetworkSettings):
    feature_dropout: Annotated[Rate | Literal["auto"], TUNABLE] = "auto"
    """The dropout of image features. From 128 dimensions up, `auto` is 0.5, or 0.3 for their
    components. Below that it is 0."""
    standardize_features: bool = True
    """Centre and scale the features by the training images, so that one recipe suits every
    extractor."""
    feature_components: NonNegativeInt = 0
    """Keep only so many principal components of the features, as the training images give them.
    With 0, the features stay whole."""
    picture_dropout: Annotated[Rate | Literal["auto"], TUNABLE] = 0.0
    """The share of training sentences that get the mean picture in place of their own. `auto` is
    0.5 for features of 128 dimensions and up, and 0 below."""


class SampledRegionSettings(FeatureSettings):
    training_regions: Annotated[NonNegativeInt | Literal["auto"], TUNABLE] = 0
    """A training step reads at most so many regions of a picture, drawn at random, or all with 0.
    `auto` is 8 for features of 128 dimensions and up, and 0 below. Translating reads them all."""


class FusionSettings(TransformerSettings, FeatureSettings):
    pass


class GateSettings(FusionSettings):
    initial_gate: Annotated[float, Field(gt=0, lt=1), TUNABLE] = 0.5
    """About how far the picture's gate is open when training starts."""


def gate_layer(settings: GateSettings) -> nn.Linear:
    """From a token's state and what it sees of the picture, to the logits of their gate."""
    layer = nn.Linear(2 * settings.dim, settings.dim)
    layer.bias.data += math.log(settings.initial_gate / (1 - settings.initial_gate))
    return layer


def _chosen(setting: Any, for_wide: Any, image_dim: int) -> Any:
    """The value of a setting that may be `auto`."""
    if setting != "auto":
        return setting
    return for_wide if image_dim >= WIDE_FEATURES else 0


def images_to_read(network: Trainable, batch: Batch) -> Images:
    """For a network with SampledRegionSettings."""
    images = batch.require_images()
    count = _chosen(network.settings.training_regions, TRAINING_REGIONS, network.sizes.image_dim)
    return images.sample(count) if network.training and count else images


class FeatureInput(nn.Module):
    """Standardises features, so that one recipe suits every extractor, and applies dropout.

    Training calls `fit` on every such module of a network, before the first step. `dim` is the
    width of what it gives.
    """

    mean: Tensor
    scale: Tensor
    axes: Tensor | None  # (dim, image_dim)

    def __init__(self, settings: FeatureSettings, image_dim: int, *, pooled: bool = False) -> None:
        super().__init__()
        self.standardize, self.pooled = settings.standardize_features, pooled
        self.dim = min(image_dim, settings.feature_components or image_dim)
        self.register_buffer("mean", torch.zeros(image_dim))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer(
            "axes", torch.eye(self.dim, image_dim) if self.dim < image_dim else None
        )
        self.project = TiedLinear()
        rate = WIDE_DROPOUT if self.axes is None else COMPONENT_DROPOUT
        self.dropout = nn.Dropout(_chosen(settings.feature_dropout, rate, image_dim))
        self.picture_dropout = _chosen(settings.picture_dropout, PICTURE_DROPOUT, image_dim)

    def fit(self, sample: Iterable[Images]) -> None:
        """Take each dimension's mean and one scale for all, which lets no rare feature explode."""
        if not self.standardize and self.axes is None:
            return
        count, total, squares, few = 0, torch.zeros(()), torch.zeros(()), []
        for images in sample:
            rows = (images.pooled() if self.pooled else images.features[~images.padding]).double()
            count += len(rows)
            total, squares = total + rows.sum(0), squares + rows.square().sum(0)
            if self.axes is not None:
                few.append(rows[:: 1 + len(rows) // len(images.features) // FITTED_REGIONS].float())
        mean = total / count
        variance = (squares / count - mean.square()).mean()
        if self.axes is not None:
            variances, axes = principal_axes(torch.cat(few) - mean.float(), self.dim)
            self.axes.copy_(axes)
            variance = variances.mean()
        if self.standardize:
            self.mean.copy_(mean)
            self.scale.fill_(variance.rsqrt() if variance > 1e-8 else 1.0)

    def forward(self, images: Images) -> Tensor:
        """(batch, regions, dim), with one region if pooled."""
        features = images.pooled()[:, None] if self.pooled else images.features
        scale = self.scale
        if self.training and self.picture_dropout:
            draws = torch.rand(len(features), 1, 1, device=features.device)
            scale = scale * (draws >= self.picture_dropout)
        # The largest tensor of a step, so it stays in its precision and is copied once.
        centred = features - self.mean.to(features.dtype)
        if self.axes is not None:
            centred = self.project(centred, self.axes, None)
        return self.dropout(centred.mul_(scale))


def principal_axes(centred: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` greatest variances of (rows, dim), rising, and their (count, dim) axes."""
    rows = F.pad(centred, (0, 0, 0, max(0, count - len(centred))))  # an axis needs a row
    _, values, vectors = torch.linalg.svd(rows, full_matrices=False)
    variances, axes = values[:count].flip(0).square() / len(centred), vectors[:count].flip(0)
    # Libraries differ in the signs that they give, and the processes of a training must agree.
    signs = axes.take_along_dim(axes.abs().argmax(1, keepdim=True), 1).sign()
    return variances, axes * signs
