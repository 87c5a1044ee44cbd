"""The Transformer's settings, embeddings and layers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import torch
from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.attention import Attention, KeyValues
from mmtkit.models.networks.base import NetworkSettings, Rate


class EncoderSettings(NetworkSettings):
    """The defaults are Transformer-Tiny's sizes, with the norms first and no biases."""

    dim: PositiveInt = 128
    """The width of the network: how many values stand for a token."""
    feed_forward_dim: PositiveInt = 256
    """The inner width of each layer's feed-forward block."""
    heads: PositiveInt = 4
    """The number of attention heads. It must divide `dim`."""
    encoder_layers: PositiveInt = 4
    """The number of layers in the encoder."""
    norm: Literal["pre", "post"] = "pre"
    """Whether layer normalisation comes before each block (`pre`) or after it (`post`)."""
    norm_epsilon: PositiveFloat = 1e-5
    """What layer normalisation adds to the variance."""
    activation: Literal["relu", "gelu", "swiglu"] = "relu"
    """The function inside the feed-forward blocks: `relu`, `gelu`, or `swiglu`, which has a gate
    for each of the inner values."""
    bias: bool = False
    """Whether the linear layers have biases."""
    attention_dropout: Rate = 0.0
    """The dropout of attention weights."""
    token_dropout: Rate = 0.0
    """The share of input tokens that training hides, on both sides. They keep their positions."""
    positions: Literal["sinusoidal", "learned"] = "sinusoidal"
    """Whether position embeddings are `sinusoidal` or `learned`."""
    learned_positions: PositiveInt = 512
    """With `learned`, how many positions there are."""
    language_embeddings: bool = False
    """Add an embedding of its language to each token."""
    scale_embeddings: bool = True
    """Multiply the token embeddings by the square root of their width."""
    embedding_norm: bool = False
    """Normalise the sum of the embeddings."""
    tie_output: bool = True
    """The target's embeddings also serve as the output layer."""
    output_bias: bool = False
    """Whether the output layer has a bias."""

    @property
    def max_positions(self) -> int | None:
        return self.learned_positions if self.positions == "learned" else None

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads or self.dim % 2:
            raise ValueError(
                f"dim ({self.dim}) must be even and a multiple of heads ({self.heads})"
            )
        return self


class TransformerSettings(EncoderSettings):
    decoder_layers: PositiveInt = 4
    """The number of layers in the decoder."""
    opening_marker: bool = False
    """Each sentence also opens with the end token, as it does in pre-training."""

    @property
    def max_positions(self) -> int | None:
        positions = super().max_positions
        return positions - 1 if positions and self.opening_marker else positions


def embedding_table(rows: int, dim: int) -> nn.Embedding:
    table = nn.Embedding(rows, dim)
    nn.init.normal_(table.weight, std=dim**-0.5)
    return table


def sinusoids(positions: Tensor, dim: int) -> Tensor:
    """(length,) positions to (length, dim)."""
    rates = torch.exp(torch.arange(0, dim, 2, device=positions.device) * -math.log(10_000) / dim)
    angles = positions[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], -1)


class InputEmbedding(nn.Module):
    """Adds position and language to the token vectors of a sentence."""

    def __init__(self, settings: EncoderSettings, languages: int = 1) -> None:
        super().__init__()
        dim = settings.dim
        self.scale = math.sqrt(dim) if settings.scale_embeddings else 1.0
        learned = settings.positions == "learned"
        self.positions = embedding_table(settings.learned_positions, dim) if learned else None
        self.language = embedding_table(languages, dim) if settings.language_embeddings else None
        self.norm = layer_norm(settings) if settings.embedding_norm else nn.Identity()
        self.dropout, self.token_dropout = nn.Dropout(settings.dropout), settings.token_dropout

    def forward(self, vectors: Tensor, first_position: int = 0, language: int = 0) -> Tensor:
        _, length, dim = vectors.shape
        if self.training and self.token_dropout:
            vectors = vectors * (torch.rand_like(vectors[..., :1]) >= self.token_dropout)
        positions = torch.arange(first_position, first_position + length, device=vectors.device)
        place = sinusoids(positions, dim) if self.positions is None else self.positions(positions)
        if self.language is not None:
            place = place + self.language.weight[language]
        return self.dropout(self.norm(place.add(vectors, alpha=self.scale)))


def layer_norm(settings: EncoderSettings) -> nn.LayerNorm:
    return nn.LayerNorm(settings.dim, settings.norm_epsilon)


class Residual(nn.Module):
    """A skip connection around a block, with the norm before the block or after the sum."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.norm_first = settings.norm == "pre"
        self.norm = layer_norm(settings)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, block: Callable[[Tensor], Tensor]) -> Tensor:
        if self.norm_first:
            return x + self.dropout(block(self.norm(x)))
        return self.norm(x + self.dropout(block(x)))


def _attention(settings: EncoderSettings) -> Attention:
    return Attention(
        settings.dim, settings.heads, bias=settings.bias, dropout=settings.attention_dropout
    )


class SwiGlu(nn.Module):
    """The first half of its input gates the second (Shazeer, 2020)."""

    def forward(self, x: Tensor) -> Tensor:
        gates, values = x.chunk(2, -1)
        return F.silu(gates) * values


def _feed_forward(settings: EncoderSettings) -> nn.Sequential:
    activation = {"relu": nn.ReLU, "gelu": nn.GELU, "swiglu": SwiGlu}[settings.activation]
    dim, inner = settings.dim, settings.feed_forward_dim
    return nn.Sequential(
        nn.Linear(dim, 2 * inner if activation is SwiGlu else inner, settings.bias),
        activation(),
        nn.Linear(inner, dim, settings.bias),
    )


class EncoderLayer(nn.Module):
    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__()
        self.self_attention = _attention(settings)
        self.self_residual = Residual(settings)
        self.feed_forward = _feed_forward(settings)
        self.feed_forward_residual = Residual(settings)

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        attention = self.self_attention
        x = self.self_residual(x, lambda x: attention(x, attention.project(x), bias))
        return self.feed_forward_residual(x, self.feed_forward)


@dataclass
class LayerCache:
    memory: KeyValues  # one row for each sentence, which its beams share
    past: KeyValues | None = None  # one row for each hypothesis


class DecoderLayer(EncoderLayer):
    """An encoder layer, with attention to the memory between its two blocks."""

    def __init__(self, settings: EncoderSettings) -> None:
        super().__init__(settings)
        self.cross_attention = _attention(settings)
        self.cross_residual = Residual(settings)

    def forward(  # type: ignore[override]
        self,
        x: Tensor,  # (sentences * beams, length, dim)
        cache: LayerCache,
        self_bias: Tensor | None,
        memory_bias: Tensor,
        position: int | None,  # of this one step; None for a whole sentence
    ) -> Tensor:
        def attend_to_past(x: Tensor) -> Tensor:
            if position is None:
                return self.self_attention(x, self.self_attention.project(x), self_bias)
            attended, cache.past = self.self_attention.step(x, cache.past, position, self_bias)
            return attended

        def attend_to_memory(x: Tensor) -> Tensor:
            queries = x.view(len(memory_bias), -1, x.size(-1))  # (sentences, beams * length, dim)
            return self.cross_attention(queries, cache.memory, memory_bias).view_as(x)

        x = self.self_residual(x, attend_to_past)
        x = self.cross_residual(x, attend_to_memory)
        return self.feed_forward_residual(x, self.feed_forward)
