"""The doubly-attentive decoder (Calixto et al., 2017): a second, gated attention over regions."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mmtkit.models.networks.base import Batch, Memory, Sizes
from mmtkit.models.networks.recurrent import AdditiveAttention, Attended, Gru, GruSettings, GruState
from mmtkit.models.networks.visual import FeatureInput, SampledRegionSettings, images_to_read


class DoublyAttentiveSettings(GruSettings, SampledRegionSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class DoubleMemory(Memory):
    regions: Attended


class DoublyAttentive(Gru):
    """A layer over [text; image] is kept as two, so that a `gru` model can start the text half."""

    settings_class = DoublyAttentiveSettings
    uses_images = True
    reads_boxes = False
    looks_while_decoding = True

    def __init__(self, settings: DoublyAttentiveSettings, sizes: Sizes) -> None:
        super().__init__(settings, sizes)
        self.image_input = FeatureInput(settings, sizes.image_dim)
        image_dim = self.image_input.dim
        self.image_attention = AdditiveAttention(settings.dim, image_dim)
        self.image_gate = nn.Linear(settings.dim, 1)
        self.image_to_cell = nn.Linear(image_dim, 3 * settings.dim, bias=False)
        self.image_readout = nn.Linear(image_dim, settings.embedding_dim, bias=False)

    def encode(self, batch: Batch) -> DoubleMemory:
        text, images = super().encode(batch), images_to_read(self, batch)
        regions = self.image_attention.project(self.image_input(images), images.padding)
        return DoubleMemory(text.states, text.padding, regions=regions)

    def summarize(self, memory: Memory) -> Tensor:
        """Each direction's last state."""
        forwards, backwards = memory.states.chunk(2, -1)
        last = (~memory.padding).sum(1) - 1
        return torch.cat(
            [forwards.take_along_dim(last[:, None, None], 1)[:, 0], backwards[:, 0]], -1
        )

    def start(self, memory: Memory) -> GruState:
        assert isinstance(memory, DoubleMemory)
        state = super().start(memory)
        state.attended.append(memory.regions)
        return state

    def advance(self, projected: Tensor, state: GruState) -> tuple[Tensor, ...]:
        gate = self.image_gate(state.hidden).sigmoid()  # (sentences, beams, 1)
        proposal = self.first_cell(projected, state.hidden)
        context, _ = self.attention(proposal, state.attended[0])
        image_context, weights = self.image_attention(proposal, state.attended[1])
        image = gate * image_context
        both = self.second_cell.input(context) + self.image_to_cell(image)
        state.hidden = self.second_cell(both, proposal)
        return state.hidden, context, image, gate, weights

    def read_out(self, embedded: Tensor, *parts: Tensor) -> Tensor:
        hidden, context, image, _, _ = parts
        return super().read_out(embedded, hidden, context) + self.image_readout(image)

    def image_trace(self, batch: Batch) -> tuple[Tensor | None, Tensor | None]:
        assert batch.target is not None
        embedded = self.embed_target(self.previous_tokens(batch.target))
        *_, gate, weights = self.unroll(embedded, self.encode(batch))
        return gate, weights
