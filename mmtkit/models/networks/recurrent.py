"""A bidirectional GRU encoder, and a conditional GRU decoder with additive attention."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from mmtkit.models.networks.attention import padding_bias
from mmtkit.models.networks.base import Batch, Memory, Network, NetworkSettings, Sizes
from mmtkit.models.networks.tokens import TokenTables


class GruSettings(NetworkSettings):
    dim: PositiveInt = 256
    """In a GRU, that is the decoder's state, and both encoder directions together."""
    embedding_dim: PositiveInt = 256
    """The width of the token embeddings."""
    encoder_layers: PositiveInt = 2
    """The number of layers in the encoder."""
    scale_embeddings: bool = True
    """Multiply the token embeddings by the square root of their width."""
    tie_output: bool = True
    """The target's embeddings also serve as the output layer."""

    @model_validator(mode="after")
    def _two_directions(self) -> Self:
        if self.dim % 2:
            raise ValueError(f"dim ({self.dim}) must be even")
        return self


class BidirectionalLayer(nn.Module):
    """Each sentence is reversed within its length: packed sequences are slow to train on a CPU."""

    def __init__(self, input_dim: int, dim: int) -> None:
        super().__init__()
        self.forwards = nn.GRU(input_dim, dim // 2, batch_first=True)
        self.backwards = nn.GRU(input_dim, dim // 2, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        mirror = (lengths[:, None] - 1 - torch.arange(x.size(1), device=x.device)) % x.size(1)

        def reverse(x: Tensor) -> Tensor:
            return x.take_along_dim(mirror[..., None], 1)

        return torch.cat([self.forwards(x)[0], reverse(self.backwards(reverse(x))[0])], -1)


class Cell(nn.Module):
    """A GRU cell whose caller applies `input`, so that one product can serve all the steps."""

    def __init__(self, input_dim: int, dim: int) -> None:
        super().__init__()
        self.input = nn.Linear(input_dim, 3 * dim)
        self.state = nn.Linear(dim, 3 * dim)

    def forward(self, projected: Tensor, state: Tensor) -> Tensor:
        input_reset, input_update, input_new = projected.chunk(3, -1)
        state_reset, state_update, state_new = self.state(state).chunk(3, -1)
        new = (input_new + (input_reset + state_reset).sigmoid() * state_new).tanh()
        return new + (input_update + state_update).sigmoid() * (state - new)


class Attended(NamedTuple):
    """A sequence to attend to, with its keys projected once. A sentence's beams share it."""

    keys: Tensor  # (sentences, 1, length, dim)
    values: Tensor  # (sentences, length, value_dim)
    bias: Tensor  # (sentences, 1, length)

    def select(self, sentences: Tensor) -> "Attended":
        return Attended(*(part[sentences] for part in self))


class AdditiveAttention(nn.Module):
    def __init__(self, dim: int, value_dim: int) -> None:
        super().__init__()
        self.query = nn.Linear(dim, dim, bias=False)
        self.key = nn.Linear(value_dim, dim, bias=False)
        self.score = nn.Linear(dim, 1, bias=False)

    def project(self, values: Tensor, padding: Tensor) -> Attended:
        keys = self.key(values)[:, None]
        return Attended(keys, values.to(keys.dtype), padding_bias(padding)[:, 0].to(keys.dtype))

    def forward(self, state: Tensor, attended: Attended) -> tuple[Tensor, Tensor]:
        """For (sentences, beams, dim): the context, and the (sentences, beams, length) weights."""
        energies = (attended.keys + self.query(state)[:, :, None]).tanh_()
        weights = (self.score(energies)[..., 0] + attended.bias).softmax(-1)
        return weights @ attended.values, weights


@dataclass
class GruState:
    hidden: Tensor  # (sentences, beams, dim)
    attended: list[Attended]  # the source, and any other sequence

    repeats_sentences = True

    def reorder(self, hypotheses: Tensor, sentences: Tensor | None) -> None:
        if sentences is not None:
            self.attended = [attended.select(sentences) for attended in self.attended]
        count = len(self.hidden if sentences is None else sentences)
        self.hidden = self.hidden.flatten(0, 1)[hypotheses].unflatten(0, (count, -1))


class Gru(TokenTables, Network):
    settings_class = GruSettings
    default_preset = "recurrent"

    def __init__(self, settings: GruSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        dim, embedding_dim = settings.dim, settings.embedding_dim
        self.scale = embedding_dim**0.5 if settings.scale_embeddings else 1.0
        self.add_token_tables(embedding_dim, settings.tie_output)
        self.encoder = nn.ModuleList(
            BidirectionalLayer(dim if number else embedding_dim, dim)
            for number in range(settings.encoder_layers)
        )
        self.first_state = nn.Linear(dim, dim)
        self.first_cell = Cell(embedding_dim, dim)
        self.attention = AdditiveAttention(dim, dim)
        self.second_cell = Cell(dim, dim)
        self.readout = nn.Linear(embedding_dim + 2 * dim, embedding_dim, bias=False)
        self.dropout = nn.Dropout(settings.dropout)

    def encode(self, batch: Batch) -> Memory:
        padding = batch.source == self.special_ids.pad
        x = (self.source_tokens or self.target_tokens)(batch.source) * self.scale
        for layer in self.encoder:
            x = layer(self.dropout(x), (~padding).sum(1))
        return Memory(x, padding)

    def start(self, memory: Memory) -> GruState:
        hidden = self.first_state(self.summarize(memory)).tanh()[:, None]
        return GruState(hidden, [self.attention.project(memory.states, memory.padding)])

    def summarize(self, memory: Memory) -> Tensor:
        """(batch, dim): what the decoder's first state is made from."""
        return memory.mean()

    def decode(self, previous: Tensor, memory: Memory) -> Tensor:
        embedded = self.embed_target(previous)
        return self.dropout(self.read_out(embedded, *self.unroll(embedded, memory)).tanh())

    def step(self, tokens: Tensor, state: GruState) -> Tensor:
        embedded = self.embed_target(tokens)
        return self.read_out(embedded, *self.advance(self.first_cell.input(embedded), state)).tanh()

    def unroll(self, embedded: Tensor, memory: Memory) -> list[Tensor]:
        """What `advance` gives, for all the steps: each part is (batch, tgt_len, ...)."""
        state = self.start(memory)
        steps = [self.advance(x, state) for x in self.first_cell.input(embedded).split(1, 1)]
        return [torch.cat(parts, 1) for parts in zip(*steps, strict=True)]

    def advance(self, projected: Tensor, state: GruState) -> tuple[Tensor, ...]:
        """One step of the recurrence. Gives what `read_out` takes."""
        proposal = self.first_cell(projected, state.hidden)
        context, _ = self.attention(proposal, state.attended[0])
        state.hidden = self.second_cell(self.second_cell.input(context), proposal)
        return state.hidden, context

    def read_out(self, embedded: Tensor, *parts: Tensor) -> Tensor:
        """The deep output, before its tanh."""
        hidden, context = parts
        return self.readout(torch.cat([hidden, embedded.to(hidden.dtype), context], -1))

    def embed_target(self, tokens: Tensor) -> Tensor:
        return self.dropout(self.target_tokens(tokens) * self.scale)
