"""A frozen translator with adapters, and with a picture (Futeral et al., 2023 and 2025)."""

import copy
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from mmtkit.models.networks.base import TUNABLE, Batch, Memory, Rate, Sizes
from mmtkit.models.networks.ensemble import Ensemble
from mmtkit.models.networks.pretrained import Backbone, BaseSettings, PretrainedTranslator
from mmtkit.models.networks.visual import FeatureInput, FeatureSettings


class AdapterSettings(BaseSettings):
    adapter_reduction: PositiveInt = 8
    """An adapter's bottleneck is the model's width divided by this."""


class VisualAdapterSettings(AdapterSettings, FeatureSettings):
    mask_rate: Annotated[Rate, Field(gt=0)] = 0.25
    """For visual adapters, it is the share of a masked source's tokens."""
    masked_share: Annotated[float, Field(ge=0, le=1), TUNABLE] = 0.5
    """With the objective `vgamt`, the share of batches that fill in a masked source."""
    kl_weight: Annotated[NonNegativeFloat, TUNABLE] = 0.1
    """With the objective `zerommt`, the weight of the loss that keeps it near the base model."""


class Adapter(nn.Module):
    """A bottleneck around which a block's output also passes unchanged (Houlsby et al., 2019)."""

    def __init__(self, dropout: nn.Module, dim: int, bottleneck: int) -> None:
        """It takes the place of the block's `dropout`, and applies that first."""
        super().__init__()
        self.dropout = dropout
        self.down, self.up = nn.Linear(dim, bottleneck), nn.Linear(bottleneck, dim)
        for layer in (self.down, self.up):
            nn.init.normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.dropout(x)
        return x + self.up(self.down(x).relu())


class Adapters(PretrainedTranslator):
    """An adapter after each self-attention and each feed-forward block."""

    settings_class = AdapterSettings

    def __init__(self, settings: AdapterSettings, sizes: Sizes, backbone: Backbone) -> None:
        super().__init__(settings, sizes, backbone)
        self.requires_grad_(False)
        self.leave_out_frozen()
        dim = self.target_tokens.embedding_dim
        bottleneck = max(1, dim // settings.adapter_reduction)
        for layer in (*self.encoder.layers, *self.decoder.layers):
            for residual in (layer.self_residual, layer.feed_forward_residual):
                residual.dropout = Adapter(residual.dropout, dim, bottleneck)

    def base_network(self) -> PretrainedTranslator:
        """The translator without adapters, picture or dropout. It shares the frozen weights."""
        base = copy.deepcopy(self, memo={id(weight): weight for weight in self.parameters()})
        base.__class__ = PretrainedTranslator  # type: ignore[assignment]
        for module in list(base.modules()):
            if isinstance(getattr(module, "dropout", None), Adapter):
                module.dropout = nn.Identity()
        return base.eval()


class VisualAdapters(Adapters):
    """The encoder reads [the whole picture; its regions, if it has several; the source]."""

    settings_class = VisualAdapterSettings
    default_extractor = "siglip2"
    uses_images = True
    reads_captions = True

    def __init__(self, settings: VisualAdapterSettings, sizes: Sizes, backbone: Backbone) -> None:
        super().__init__(settings, sizes, backbone)
        dim = self.target_tokens.embedding_dim
        self.image_input = FeatureInput(settings, sizes.image_dim)
        self.image_projection = _projection(self.image_input.dim, dim)
        self.image_region_projection = _projection(self.image_input.dim, dim)
        self.image_boxes = nn.Sequential(nn.Linear(4, dim), nn.ReLU())
        self.image_type = nn.Parameter(torch.zeros(dim))
        self.image_dropout = nn.Dropout(settings.dropout)
        # As large as a token's vector, or the first layer's output would drown it: T5's have 20.
        with torch.no_grad():
            tokens = (self.source_tokens or self.target_tokens).weight[:4096] * self.encoder.scale
            self.image_scale = float(self.encoder.embedding_norm(tokens).std())

    def embed_image(self, batch: Batch) -> Memory:
        images = batch.require_images()
        features = Memory(self.image_input(images), images.padding)
        states = self.image_projection(features.mean()[:, None])  # (batch, 1, dim)
        padding = torch.zeros_like(images.padding[:, :1])
        if images.padding.size(1) > 1:
            regions = self.image_region_projection(features.states) + self.image_boxes(images.boxes)
            # One region is the whole picture again, and must count alike in any batch.
            alone = (~images.padding).sum(1, keepdim=True) == 1
            states = torch.cat([states, regions], 1)
            padding = torch.cat([padding, images.padding | alone], 1)
        return Memory(self.image_dropout((states + self.image_type) * self.image_scale), padding)


def _projection(image_dim: int, dim: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(image_dim, dim), nn.ReLU(), nn.LayerNorm(dim))


class Guided(Ensemble):
    """Classifier-free guidance: the base model's logits, plus a multiple of what the rest adds."""

    guidance: Tensor

    def __init__(self, network: VisualAdapters, guidance: float) -> None:
        super().__init__([network.base_network(), network])
        self.register_buffer("guidance", torch.tensor(float(guidance), device=network.device))

    def logits(self, hidden: Tensor) -> Tensor:
        """The two share a linear output layer, so mixing their states mixes their logits."""
        base, adapted = hidden.chunk(2, -1)
        return self.members[0].logits(base + self.guidance * (adapted - base))
