"""A pre-trained translator in our own layers, so that our search and kernels serve it too."""

import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.core.plugins import import_extra
from mmtkit.models.networks.attention import causal_bias, padding_bias
from mmtkit.models.networks.base import Batch, Memory, Network, NetworkSettings, Sizes
from mmtkit.models.networks.layers import LayerCache
from mmtkit.models.networks.tokens import TokenTables
from mmtkit.models.networks.transformer import TransformerState


class Prompt(NamedTuple):
    """The ids that tell a model its languages."""

    before: tuple[int, ...]  # the source
    after: tuple[int, ...]  # the source's end id
    decoder: tuple[int, ...]  # it reads these first; the last one is its start id


class RelativePositions(nn.Module):
    """T5's bias of attention scores, by the distance from query to key."""

    buckets: Tensor

    def __init__(self, table: nn.Embedding, buckets: Tensor) -> None:
        """`buckets` has a row of `table` for each distance, from the most negative up."""
        super().__init__()
        self.table = table
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self, first_query: int, keys: int) -> Tensor:
        """(1, heads, queries, keys). The queries are the keys from `first_query` on."""
        reach, positions = len(self.buckets) // 2, torch.arange(keys, device=self.buckets.device)
        distances = (positions - positions[first_query:, None]).clamp(-reach, reach)
        return self.table(self.buckets[distances + reach]).permute(2, 0, 1)[None].contiguous()


class Stack(nn.Module):
    """An encoder or a decoder, without its table of tokens."""

    def __init__(
        self,
        layers: Iterable[nn.Module],
        *,
        scale: float = 1.0,
        positions: Tensor | None = None,  # (length, dim); a parameter if they are learned
        relative_positions: RelativePositions | None = None,
        embedding_norm: nn.Module | None = None,
        final_norm: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(layers)
        self.scale, self.relative_positions = scale, relative_positions
        self.positions: Tensor | None
        if isinstance(positions, nn.Parameter):
            self.positions = positions
        else:
            self.register_buffer("positions", positions, persistent=False)
        self.embedding_norm = embedding_norm or nn.Identity()
        self.final_norm = final_norm or nn.Identity()
        self.dropout = nn.Dropout()

    def embed(self, vectors: Tensor, first_position: int = 0) -> Tensor:
        x = vectors * self.scale  # (batch, length, dim)
        if self.positions is not None:
            x = x + self.positions[first_position : first_position + x.size(1)]
        return self.dropout(self.embedding_norm(x))


class Backbone(NamedTuple):
    """All that a checkpoint gives. `pretrained.conversion` makes one."""

    encoder: Stack
    decoder: Stack
    target_tokens: nn.Embedding
    source_tokens: nn.Embedding | None  # None where the target's table serves
    output_tokens: nn.Embedding | None  # likewise
    output_bias: Tensor | None
    output_scale: float
    prompt: Prompt
    copy_prompt: Prompt  # asks for the source's own language


class BaseSettings(NetworkSettings):
    """What the checkpoint decides."""

    position_limit: PositiveInt = 512
    """The most tokens, without the prompt's. The pre-trained model decides it."""

    @property
    def max_positions(self) -> int:
        return self.position_limit


class PretrainedTranslator(TokenTables, Network):
    """The model as it is. Each way to tune it is a subclass."""

    settings_class = BaseSettings
    default_preset = "tuning"

    def __init__(self, settings: BaseSettings, sizes: Sizes, backbone: Backbone) -> None:
        super().__init__(settings, sizes)
        self.encoder, self.decoder = backbone.encoder, backbone.decoder
        self.target_tokens, self.source_tokens = backbone.target_tokens, backbone.source_tokens
        self.output_tokens, self.output_scale = backbone.output_tokens, backbone.output_scale
        self.register_buffer("output_bias", backbone.output_bias, persistent=False)
        self.prompt, self.copy_prompt = backbone.prompt, backbone.copy_prompt
        self.train()
        for module in self.modules():
            if isinstance(module, nn.Dropout) and module.p:
                module.p = settings.dropout

    def initialize(self) -> None:
        """Its weights are the checkpoint's, and what is added to them has drawn its own."""

    def prepare_for_inference(self) -> None:
        """A subclass may now change its weights in a way that training could not go on from."""

    def encode(self, batch: Batch, prompt: Prompt | None = None) -> Memory:
        source = self._prompted(batch.source, prompt or self.prompt)
        x = self.encoder.embed((self.source_tokens or self.target_tokens)(source))
        padding = text_padding = source == self.special_ids.pad
        slots = 0
        if (image := self.embed_image(batch)) is not None:
            x, padding = torch.cat([image.states, x], 1), torch.cat([image.padding, padding], 1)
            slots = image.states.size(1)
        bias = padding_bias(padding)
        if (relative := self.encoder.relative_positions) is not None:
            bias = bias + F.pad(relative(0, source.size(1)), (slots, 0, slots, 0))
        for layer in self.encoder.layers:
            x = layer(x, bias)
        return Memory(self.encoder.final_norm(x[:, slots:]), text_padding)

    def embed_image(self, batch: Batch) -> Memory | None:
        """What the encoder reads before the text. It has no positions, and no decoder sees it."""
        return None

    def decode(self, previous: Tensor, memory: Memory) -> Tensor:
        lead = self.prompt.decoder[:-1]
        tokens = _after(lead, previous)
        bias = causal_bias(tokens.size(1), tokens.device)
        if (relative := self.decoder.relative_positions) is not None:
            bias = bias + relative(0, tokens.size(1))
        return self._run_decoder(tokens, self._empty_state(memory), bias, None)[:, len(lead) :]

    def start(self, memory: Memory) -> TransformerState:
        state = self._empty_state(memory)
        for token in self.prompt.decoder[:-1]:
            self.step(torch.full((len(memory.states), 1), token, device=self.device), state)
        return state

    def step(self, tokens: Tensor, state: TransformerState) -> Tensor:
        relative, position = self.decoder.relative_positions, state.position
        bias = None if relative is None else relative(position, position + 1)
        hidden = self._run_decoder(tokens.reshape(-1, 1), state, bias, position)
        state.position += 1
        return hidden.view(*tokens.shape, -1)

    def _prompted(self, source: Tensor, prompt: Prompt) -> Tensor:
        pad = self.special_ids.pad
        for token in prompt.after:
            lengths = (source != pad).sum(1, keepdim=True)
            source = F.pad(source, (0, 1), value=pad).scatter(1, lengths, token)
        return _after(prompt.before, source)

    def _empty_state(self, memory: Memory) -> TransformerState:
        attentions = (layer.cross_attention for layer in self.decoder.layers)
        caches = [LayerCache(attention.project(memory.states)) for attention in attentions]
        return TransformerState(caches, padding_bias(memory.padding))

    def _run_decoder(
        self, tokens: Tensor, state: TransformerState, bias: Tensor | None, position: int | None
    ) -> Tensor:
        x = self.decoder.embed(self.target_tokens(tokens), position or 0)
        for layer, cache in zip(self.decoder.layers, state.caches, strict=True):
            x = layer(x, cache, bias, state.memory_bias, position)
        return self.decoder.final_norm(x) * self.output_scale


class FullTuning(PretrainedTranslator):
    """All its weights train, and are saved."""


class LoraSettings(BaseSettings):
    lora_rank: PositiveInt = 16
    """The rank of LoRA's update to each weight matrix."""
    lora_alpha: PositiveInt = 32
    """An update is scaled by this divided by the rank."""


class Lora(PretrainedTranslator):
    """A low-rank update of every linear layer but the output's (Hu et al., 2022)."""

    settings_class = LoraSettings

    def __init__(self, settings: LoraSettings, sizes: Sizes, backbone: Backbone) -> None:
        super().__init__(settings, sizes, backbone)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            peft = import_extra(
                "peft", "pretrained"
            )  # it warns of the transformers that COMET pins
        layers = [name for name, module in self.named_modules() if isinstance(module, nn.Linear)]
        config = peft.LoraConfig(
            r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules=layers
        )
        peft.inject_adapter_in_model(config, self)
        self.leave_out_frozen()

    def prepare_for_inference(self) -> None:
        """Add each update to its weight, so that it costs nothing."""
        for module in self.modules():
            if isinstance(module, import_extra("peft.tuners.lora", "pretrained").LoraLayer):
                module.merge()


def _after(ids: tuple[int, ...], tokens: Tensor) -> Tensor:
    """(batch, length) `tokens`, with `ids` in front of each row."""
    for token in reversed(ids):
        tokens = F.pad(tokens, (1, 0), value=token)
    return tokens
