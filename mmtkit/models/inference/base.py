"""What every saved model is: a network with its tokenizers and its source of images."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from math import ceil
from typing import Any, TypeVar

import numpy as np

from mmtkit.core import FeatureStore, InputError, Picture
from mmtkit.core.arguments import as_count
from mmtkit.core.progress import track
from mmtkit.core.sequences import as_list, as_strings, check_lists
from mmtkit.models.choices import DEFAULT_BATCH_SIZE
from mmtkit.models.data.batches import Examples, cut_batches
from mmtkit.models.data.images import ImageInput, needs_images
from mmtkit.models.networks import Batch, Trainable
from mmtkit.models.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

T = TypeVar("T")

TOKENS_A_LINE = 64  # a batch of longer lines is smaller, to keep it within memory
VALUES_A_LINE = 18 * 2048  # likewise for images with more features than this
CPU_LOGITS = 2**23  # of a step; a larger tensor gets fresh pages from the system each time


@dataclass(frozen=True, repr=False)
class TrainedModel:
    network: Trainable
    tokenizers: Sequence[Tokenizer]  # a source and a target, or a captioner's languages
    images: ImageInput | None = None  # if it was trained with any
    batch_size: int = DEFAULT_BATCH_SIZE

    def __post_init__(self) -> None:
        as_count("batch_size", self.batch_size, least=1)

    def __repr__(self) -> str:
        languages = ", ".join(tokenizer.lang for tokenizer in self.tokenizers)
        return f"<{type(self).__name__} {languages}: {type(self.network).__name__}>"

    @property
    def uses_images(self) -> bool:
        return self.network.uses_images

    @property
    def store(self) -> FeatureStore | None:
        return self.images.store if self.images else None

    def require_store(self) -> FeatureStore:
        if self.store is None:
            raise needs_images()
        return self.store

    def describe(self) -> dict[str, Any]:
        """All that decides its outputs, for the record of what is made with it."""
        weights = hashlib.sha256()
        for tensor in self.network.state_dict().values():
            weights.update(tensor.cpu().numpy().tobytes())
        return {
            "network": type(self.network).__name__,
            "weights": weights.hexdigest(),
            "features": asdict(self.images.provenance) if self.images else None,
        }

    def _pairs(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None,
        images: Sequence[Picture] | None,
        *,
        warn: bool = False,
    ) -> tuple[Examples, list[int]]:
        """The input as ids, and the rows whose source is not empty."""
        sources = as_strings("sentences", sources)
        targets = None if targets is None else as_strings("targets", targets)
        images = None if images is None else as_list("image_ids", images)
        check_lists(sentences=sources, targets=targets, image_ids=images)
        (source, target), limit = self.tokenizers, self.network.settings.max_tokens
        source_ids = list(encode_lines(source, sources, "sentences", limit, warn=warn))
        examples = self._with_images(source_ids, images, needed=source_ids)
        if targets is not None:
            target_ids = list(encode_lines(target, targets, "targets", limit))
            examples = replace(examples, targets=target_ids)
        return examples, [row for row, ids in enumerate(source_ids) if ids]

    def _with_images(
        self, sources: list[list[int]], images: Sequence[Picture] | None, needed: Sequence[object]
    ) -> Examples:
        examples = Examples(self.tokenizers[-1].special_ids, sources)
        if self.images is None or not self.uses_images:
            return examples
        if images is None:
            raise needs_images()
        image_input, ids = self.images.find(images, needed)
        return replace(examples, image_ids=ids, images=image_input)

    def _batches(
        self, examples: Examples, rows: Sequence[int], beam: int = 1
    ) -> Iterator[tuple[list[int], Batch]]:
        """These rows in batches of similar length."""
        batches = self._cut(examples, rows, beam)
        for batch in shown(batches, len(batches)):
            yield batch, examples.batch(batch, self.network.device)

    def _cut(self, examples: Examples, rows: Sequence[int], beam: int = 1) -> list[list[int]]:
        """The rows of each batch, the shortest first."""
        self.network.eval()
        lengths = np.array([len(ids) for ids in examples.sources], dtype=np.int64)
        if examples.targets:
            lengths = np.maximum(lengths, [len(ids) for ids in examples.targets])
        order = np.array(sorted(rows, key=lengths.__getitem__), dtype=np.int64)
        max_tokens = TOKENS_A_LINE * self.batch_size // ceil(beam / 8)
        values = max(VALUES_A_LINE, examples.image_values)
        max_lines = max(1, self.batch_size * VALUES_A_LINE // values)
        if self.network.device.type == "cpu":
            fitting = CPU_LOGITS // (beam * self.network.sizes.target_vocabulary)
            max_lines = min(max_lines, max(32, fitting))
        return [batch.tolist() for batch in cut_batches(order, lengths + 1, max_tokens, max_lines)]


def shown(batches: Iterable[T], count: int) -> Iterator[T]:
    """With a progress bar, if there are several."""
    return track(batches, "Running the model", count, show=count > 1)


def encode_lines(
    tokenizer: Tokenizer, lines: Iterable[str], name: str, limit: int, *, warn: bool = False
) -> Iterator[list[int]]:
    """Stream the ids of each line. A line past the limit is refused, never cut.

    With `warn`, say at the end how many lines are unlike the training text.
    """
    counts: Counter[str] = Counter()
    first: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        ids = tokenizer.encode(line)
        if len(ids) > limit:
            raise InputError(
                f"{name}:{number}: the line has {len(ids):,} tokens, and this model takes "
                f"{limit:,}. Split it into sentences."
            )
        if warn and (doubt := tokenizer.doubt(line, ids)):
            counts[doubt] += 1
            first.setdefault(doubt, f"{name}:{number}, {line[:60]!r}")
        yield ids
    for doubt, count in counts.items():
        logger.warning(f"Lines with {doubt}: {count:,}. The first is {first[doubt]}.")
