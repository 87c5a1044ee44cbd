"""TLM and VTLM (Conneau & Lample, 2019; Caglayan et al., 2021): encoders that fill in gaps."""

from dataclasses import replace
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from mmtkit.models.networks.attention import padding_bias
from mmtkit.models.networks.base import TUNABLE, Batch, Rate, Sizes
from mmtkit.models.networks.layers import EncoderLayer, EncoderSettings, InputEmbedding, layer_norm
from mmtkit.models.networks.regions import RegionReader, RegionSettings
from mmtkit.models.networks.tokens import TokenTables


class TlmSettings(EncoderSettings):
    language_embeddings: bool = True
    mask_rate: Annotated[Rate, Field(gt=0)] = 0.15
    """The share of tokens, and in VTLM of regions, that the model must guess."""

    @property
    def max_positions(self) -> int | None:
        positions = super().max_positions
        return positions - 1 if positions else None  # each sentence opens with the end id


class VtlmSettings(TlmSettings, RegionSettings):
    region_mask: Annotated[Literal["embedding", "zero"], TUNABLE] = "embedding"
    """A masked region gets the mask token's `embedding`, or features that are `zero`."""
    classify_regions: bool = True
    """Also learn to guess the labels of masked regions."""

    @property
    def needs_labels(self) -> bool:
        return self.classify_regions


class Tlm(TokenTables):
    """Reads a source and its target as one sequence, in one vocabulary."""

    settings_class = TlmSettings
    default_preset = "pretraining"

    def __init__(self, settings: TlmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.add_token_tables(settings.dim, settings.tie_output, settings.output_bias)
        self.input = InputEmbedding(settings, languages=2)
        self.encoder = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.encoder_layers))
        self.encoder_norm = layer_norm(settings) if settings.norm == "pre" else nn.Identity()

    def forward(self, batch: Batch, masked_regions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The (batch, regions, dim) states of the regions, and those of [source; target].

        Here each sentence of `batch` also opens with the end id.
        """
        assert batch.target is not None
        x, padding = self.embed(batch, masked_regions)
        bias = padding_bias(padding)
        for layer in self.encoder:
            x = layer(x, bias)
        regions = x.size(1) - batch.source.size(1) - batch.target.size(1)
        x = self.encoder_norm(x)
        return x[:, :regions], x[:, regions:]

    def embed(self, batch: Batch, masked_regions: Tensor | None) -> tuple[Tensor, Tensor]:
        """The whole sequence, and its padding. Positions start again with each sentence."""
        assert batch.target is not None
        sentences = [batch.source, batch.target]
        vectors = [self.input(self.target_tokens(s), language=n) for n, s in enumerate(sentences)]
        return torch.cat(vectors, 1), torch.cat(sentences, 1) == self.special_ids.pad

    def region_logits(self, states: Tensor) -> Tensor | None:
        """(..., dim) to (..., labels), for a network that classifies regions."""
        return None


class Vtlm(RegionReader, Tlm):
    """Reads the image's regions before the two sentences."""

    settings_class = VtlmSettings
    default_extractor = "detr"

    def __init__(self, settings: VtlmSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        classifies = settings.classify_regions
        self.image_classifier = nn.Linear(settings.dim, sizes.region_labels) if classifies else None

    def embed(self, batch: Batch, masked_regions: Tensor | None) -> tuple[Tensor, Tensor]:
        images = batch.require_images()
        masked = (images.padding if masked_regions is None else masked_regions)[..., None]
        if self.settings.region_mask == "zero":
            zeroed = replace(images, features=images.features.masked_fill(masked, 0))
            projected = self.project_regions(zeroed)
        else:
            mask = self.input.scale * self.target_tokens.weight[self.special_ids.mask]
            projected = torch.where(masked, mask, self.project_regions(images))
        text, padding = super().embed(batch, None)
        return (
            torch.cat([self.embed_regions(projected, images.boxes), text], 1),
            torch.cat([images.padding, padding], 1),
        )

    def region_logits(self, states: Tensor) -> Tensor | None:
        return None if self.image_classifier is None else self.image_classifier(states)
