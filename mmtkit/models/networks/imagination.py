"""Imagination (Elliott & Kádár, 2017): the encoder also predicts the image's vector."""

from typing import Annotated

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.base import TUNABLE, Batch, Memory, Rate, Sizes
from mmtkit.models.networks.transformer import Transformer
from mmtkit.models.networks.visual import FeatureInput, FusionSettings


class ImaginationSettings(FusionSettings):
    feature_dropout: Rate = 0.0
    margin: Annotated[PositiveFloat, TUNABLE] = 0.1
    """How much nearer the imagined vector must be to its own image's than to another's."""
    translation_weight: Annotated[Rate, Field(gt=0)] = 0.5
    """The weight of the translation loss. The image loss gets the rest."""


class Imagination(Transformer):
    """Learns from the images that its data has, and translates without any."""

    settings_class = ImaginationSettings
    default_extractor = "resnet50-avgpool"
    imagines = True
    reads_boxes = False
    compares_rows = True

    def __init__(self, settings: ImaginationSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.text_loss_weight = settings.translation_weight
        self.image_input = FeatureInput(settings, sizes.image_dim, pooled=True)
        self.image_prediction = nn.Linear(settings.dim, self.image_input.dim, bias=False)

    def imagine(self, memory: Memory) -> Tensor:
        """(batch, the width of the features)."""
        return self.image_prediction(memory.mean()).tanh()

    def extra_loss(self, batch: Batch, memory: Memory) -> Tensor | None:
        """Each prediction must lie nearer to its own image than to the batch's others."""
        if batch.images is None:
            return None
        images, tokens = self.image_input(batch.images)[:, 0], (~memory.padding).sum()
        if batch.rest is not None:
            images = torch.cat([images, self.image_input(batch.rest.require_images())[:, 0]])
            tokens = tokens + (self.source_of(batch.rest) != self.special_ids.pad).sum()
        cosines = (F.normalize(self.imagine(memory)) @ F.normalize(images).T).float()
        hinges = (self.settings.margin - cosines.diagonal()[:, None] + cosines).relu()
        own = torch.eye(len(cosines), len(images), dtype=torch.bool, device=cosines.device)
        # Per token, as the translation loss is, so that the weight means what it does per sentence.
        loss = hinges.masked_fill(own, 0).sum() / tokens
        return (1 - self.text_loss_weight) * loss
