"""What the trainer and the search ask of a network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Protocol

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from mmtkit.core.settings import Settings
from mmtkit.models.tokenizer import SpecialIds

MAX_TOKENS = 1000
# Marks a setting that no weight depends on, so that a training from --init may change it.
TUNABLE = "tunable"

Rate = Annotated[float, Field(ge=0, lt=1), TUNABLE]


def _masked_mean(x: Tensor, padding: Tensor) -> Tensor:
    return x.masked_fill(padding[..., None], 0).sum(1) / (~padding).sum(1, keepdim=True)


class NetworkSettings(Settings):
    dropout: Rate = 0.1
    """The share of values that training sets to 0 at random, against overfitting."""
    weight_init: Annotated[Literal["default", "xavier", "uniform"], TUNABLE] = "default"
    """How the first weights are drawn: by each layer's `default`, `xavier` or `uniform`."""

    @property
    def needs_labels(self) -> bool:
        """Whether the network learns the classes of regions."""
        return False

    @property
    def max_positions(self) -> int | None:
        """The longest sequence, where the network has a limit."""
        return None

    @property
    def max_tokens(self) -> int:
        """The most that a sentence may have."""
        return min(MAX_TOKENS, self.max_positions - 1) if self.max_positions else MAX_TOKENS


@dataclass(frozen=True)
class Sizes:
    """What the data decides about a network."""

    source_vocabulary: int
    target_vocabulary: int
    joint_vocabulary: bool
    image_dim: int = 0
    region_labels: int = 0
    special_ids: SpecialIds = field(default_factory=SpecialIds)


@dataclass(frozen=True)
class Images:
    features: Tensor  # (batch, regions, image_dim)
    padding: Tensor  # (batch, regions), true where an image has no such region
    boxes: Tensor  # (batch, regions, 4)
    labels: Tensor | None = None  # (batch, regions), where a detector gave them
    same_boxes: bool = False  # every image has the first one's, as on a grid

    def pooled(self) -> Tensor:
        """(batch, image_dim): the mean of each image's regions."""
        return _masked_mean(self.features, self.padding)

    def sample(self, count: int) -> "Images":
        """At most `count` regions of each image, drawn at random."""
        if self.padding.size(1) <= count:
            return self
        draws = torch.rand(self.padding.shape, device=self.padding.device) + self.padding
        rows = torch.arange(len(draws), device=draws.device)[:, None]
        drawn = rows, draws.topk(count, largest=False).indices  # padding comes last
        labels = None if self.labels is None else self.labels[drawn]
        return Images(self.features[drawn], self.padding[drawn], self.boxes[drawn], labels)


@dataclass(frozen=True)
class Batch:
    """Each sentence is its tokens, then the end id, then padding."""

    source: Tensor  # (batch, src_len)
    target: Tensor | None = None  # (batch, tgt_len)
    images: Images | None = None
    rest: "Batch | None" = None  # the other rows, if this is a piece and the network compares rows

    @property
    def labels(self) -> Tensor | None:
        return None if self.images is None else self.images.labels

    def require_images(self) -> Images:
        if self.images is None:
            raise ValueError("This network reads images, and the batch has none.")
        return self.images


@dataclass(frozen=True)
class Memory:
    """What the decoder attends to, and how the image went into it."""

    states: Tensor  # (batch, length, dim)
    padding: Tensor  # (batch, length)
    gate: Tensor | None = None  # (batch, src_len, dim)
    attention: Tensor | None = None  # (batch, src_len, regions)
    prior: Tensor | None = None  # (batch, length): a Transformer adds it to its attention's scores

    def mean(self) -> Tensor:
        """(batch, dim), without the padding."""
        return _masked_mean(self.states, self.padding)


class DecoderState(Protocol):
    """What a decoder remembers about (sentences, beams) hypotheses.

    A state may set `repeats_sentences` if `reorder` can take a sentence several times. The search
    then makes each hypothesis a sentence with one beam, and spends nothing on those that it drops.
    """

    def reorder(self, hypotheses: Tensor, sentences: Tensor | None) -> None:
        """Go on with `hypotheses`, which index the flattened (sentences * beams) of the last step.

        `sentences` indexes those that are still unfinished, or is None if all are.
        """


class TiedLinear(nn.Module):
    """A linear layer whose weight belongs to another module."""

    def forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return F.linear(x, weight, bias)


class Trainable(nn.Module, ABC):
    """Any network that predicts tokens. A subclass is built as `cls(settings, sizes)`."""

    settings_class: ClassVar[type[NetworkSettings]] = NetworkSettings
    default_preset: ClassVar[str] = "default"
    default_extractor: ClassVar[str] = "timm:resnet50.tv_in1k"  # for training from pictures
    reads_text: ClassVar[bool] = True  # a captioner does not
    uses_images: ClassVar[bool] = False
    reads_boxes: ClassVar[bool] = True  # so a store must have them, if training's had
    imagines: ClassVar[bool] = False  # it learns from images where there are any, and needs none
    reads_captions: ClassVar[bool] = False  # it also learns from captions without translations
    compares_rows: ClassVar[bool] = False  # its loss needs the whole batch: see `Batch.rest`

    def __init__(self, settings: Any, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes, self.special_ids = settings, sizes, sizes.special_ids
        self.to_logits = TiedLinear()
        self._left_out: set[str] = set()

    @abstractmethod
    def output_layer(self) -> tuple[Tensor, Tensor | None]:
        """Its (vocabulary, dim) weight and its bias, so that callers can apply it in pieces."""

    @property
    def hidden_dim(self) -> int:
        """The width of the states that `logits` takes."""
        return self.output_layer()[0].size(1)

    def logits(self, hidden: Tensor) -> Tensor:
        return self.to_logits(hidden, *self.output_layer())

    def initialize(self) -> None:
        """Draw the weights again, if the settings ask for another kind than the modules' own."""
        for weight in self.parameters():
            if self.settings.weight_init == "uniform":
                nn.init.uniform_(weight, -0.1, 0.1)
            elif self.settings.weight_init == "xavier" and weight.ndim > 1:
                nn.init.xavier_uniform_(weight)

    def trained_parameters(self) -> list[Tensor]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def leave_out_frozen(self) -> None:
        """What is frozen now comes from another model, and is not to be saved with this one."""
        self._left_out = {name for name, p in self.named_parameters() if not p.requires_grad}

    def own_state(self) -> dict[str, Tensor]:
        """The tensors that a saved model holds."""
        return {k: v for k, v in self.state_dict().items() if k not in self._left_out}

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class Network(Trainable):
    """An encoder and a decoder: a translator or a captioner."""

    looks_while_decoding: ClassVar[bool] = False  # the decoder reads the image, not the encoder
    text_loss_weight: float = 1.0

    @abstractmethod
    def encode(self, batch: Batch) -> Memory: ...

    @abstractmethod
    def decode(self, previous: Tensor, memory: Memory) -> Tensor:
        """The teacher-forced pass: (batch, tgt_len) tokens to (batch, tgt_len, dim) states."""

    @abstractmethod
    def start(self, memory: Memory) -> DecoderState: ...

    @abstractmethod
    def step(self, tokens: Tensor, state: Any) -> Tensor:
        """(sentences, beams) tokens to (sentences, beams, dim) states. Advances `state`."""

    def extra_loss(self, batch: Batch, memory: Memory) -> Tensor | None:
        """A term to add to the mean loss for each token.

        Where the batch has a `rest`, this is its own rows' part of the term for all the rows.
        """
        return None

    def image_trace(self, batch: Batch) -> tuple[Tensor | None, Tensor | None]:
        """Each token's (batch, length, width) gate, and (batch, length, regions) attention."""
        memory, length = self.encode(batch), batch.source.size(1)
        gate, attention = (  # without any state that comes before the source's
            None if trace is None else trace[:, -length:]
            for trace in (memory.gate, memory.attention)
        )
        return gate, attention

    def teacher_forced(self, target: Tensor, memory: Memory) -> Tensor:
        """(batch, tgt_len, dim): the states that predict each token of `target`."""
        return self.decode(self.previous_tokens(target), memory)

    def previous_tokens(self, target: Tensor) -> Tensor:
        """What the decoder reads in order to predict each token of `target`."""
        return F.pad(target[:, :-1], (1, 0), value=self.special_ids.start)
