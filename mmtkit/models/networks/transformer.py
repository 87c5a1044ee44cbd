"""The one Transformer. A fusion is a subclass that overrides `encode`."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.models.networks.attention import causal_bias, padding_bias
from mmtkit.models.networks.base import Batch, Memory, Network, Sizes
from mmtkit.models.networks.layers import (
    DecoderLayer,
    EncoderLayer,
    InputEmbedding,
    LayerCache,
    TransformerSettings,
    layer_norm,
)
from mmtkit.models.networks.tokens import TokenTables


@dataclass
class TransformerState:
    caches: list[LayerCache]
    memory_bias: Tensor  # (sentences, 1, 1, length)
    position: int = 0

    repeats_sentences = True

    def reorder(self, hypotheses: Tensor, sentences: Tensor | None) -> None:
        if sentences is not None:
            self.memory_bias = self.memory_bias[sentences]
        for cache in self.caches:
            if cache.past is not None:
                cache.past = cache.past.select(hypotheses)
            if sentences is not None:
                cache.memory = cache.memory.select(sentences)


class Transformer(TokenTables, Network):
    settings_class = TransformerSettings

    def __init__(self, settings: TransformerSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.add_token_tables(settings.dim, settings.tie_output, settings.output_bias)
        self.source_input = InputEmbedding(settings)
        self.target_input = InputEmbedding(settings)
        self.encoder = nn.ModuleList(EncoderLayer(settings) for _ in range(settings.encoder_layers))
        self.decoder = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.decoder_layers))
        self.encoder_norm = layer_norm(settings) if settings.norm == "pre" else nn.Identity()
        self.decoder_norm = layer_norm(settings) if settings.norm == "pre" else nn.Identity()

    def source_of(self, batch: Batch) -> Tensor:
        """The tokens that the encoder reads."""
        if self.settings.opening_marker:
            return F.pad(batch.source, (1, 0), value=self.special_ids.end)
        return batch.source

    def embed_source(self, source: Tensor) -> Tensor:
        return self.source_input((self.source_tokens or self.target_tokens)(source))

    def run_encoder(self, x: Tensor, padding: Tensor, prior: Tensor | None = None) -> Memory:
        bias = padding_bias(padding, prior)
        for layer in self.encoder:
            x = layer(x, bias)
        return Memory(self.encoder_norm(x), padding, prior=prior)

    def encode(self, batch: Batch) -> Memory:
        source = self.source_of(batch)
        return self.run_encoder(self.embed_source(source), source == self.special_ids.pad)

    def decode(self, previous: Tensor, memory: Memory) -> Tensor:
        # Padding comes last, so the causal mask already hides it from every real token.
        bias = causal_bias(previous.size(1), previous.device)
        return self._run_decoder(previous, self.start(memory), bias, None)

    def start(self, memory: Memory) -> TransformerState:
        caches = [
            LayerCache(layer.cross_attention.project(memory.states))  # type: ignore[union-attr, operator]
            for layer in self.decoder
        ]
        return TransformerState(caches, padding_bias(memory.padding, memory.prior))

    def step(self, tokens: Tensor, state: TransformerState) -> Tensor:
        hidden = self._run_decoder(tokens.reshape(-1, 1), state, None, state.position)
        state.position += 1
        return hidden.view(*tokens.shape, -1)

    def _run_decoder(
        self, tokens: Tensor, state: TransformerState, bias: Tensor | None, position: int | None
    ) -> Tensor:
        if self.settings.opening_marker:
            tokens = tokens.masked_fill(tokens == self.special_ids.start, self.special_ids.end)
        x = self.target_input(self.target_tokens(tokens), position or 0)
        for layer, cache in zip(self.decoder, state.caches, strict=True):
            x = layer(x, cache, bias, state.memory_bias, position)
        return self.decoder_norm(x)
