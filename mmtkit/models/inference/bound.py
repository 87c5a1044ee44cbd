"""What every saved model is: a network, bound to its text sides and its feature store."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageList, Provenance
from mmtkit.core.progress import track
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.sequences import as_strings, check_lists
from mmtkit.models.allocator import keep_freed_memory
from mmtkit.models.batches import Examples, cut_batches, lacks_boxes
from mmtkit.models.networks import Batch, NetworkSettings, Trainable
from mmtkit.models.side import Side

MAX_TOKENS = 1000
TOKENS_A_LINE = 64  # a batch of longer lines is smaller, to keep it within memory
VALUES_A_LINE = 36 * 2048  # likewise for images with more features than a detector gives
DEFAULT_BATCH_SIZE = 128


def token_limit(settings: NetworkSettings) -> int:
    """The most tokens that a sentence may have."""
    return min(MAX_TOKENS, (settings.max_positions or MAX_TOKENS + 1) - 1)


@dataclass(frozen=True, repr=False)
class BoundNetwork:
    network: Trainable
    sides: tuple[Side, ...]  # a source and a target, or a captioner's languages
    tokenized: bool
    provenance: Provenance | None = None  # of the features that it was trained on
    boxes: bool | None = None  # whether those had boxes, if that is known
    store: FeatureStore | None = None
    batch_size: int = DEFAULT_BATCH_SIZE

    def __post_init__(self) -> None:
        if self.batch_size < 1:
            raise InputError(f"The batch size must be at least 1, not {self.batch_size}.")
        if self.store is not None and self.uses_images:
            self.check_features(self.store)

    @property
    def uses_images(self) -> bool:
        return self.network.uses_images

    @property
    def needs_boxes(self) -> bool | None:
        """False if it learned to do without them, and None if they make no difference."""
        return self.boxes if self.uses_images and self.network.reads_boxes else None

    def check_features(self, store: FeatureStore) -> None:
        if self.provenance is None:
            return
        info, dim = store.info, self.network.sizes.image_dim
        conflicts = self.provenance.conflicts(info.provenance)
        if conflicts := conflicts + [f"size {dim} against {info.dim}"] * (dim != info.dim):
            raise InputError(
                f"The model was trained on other features than those in {store}: "
                f"{', '.join(conflicts)}. Extract them as they were for training or, if they "
                f"are of one kind, import them under one --name."
            )
        if self.needs_boxes and not info.boxes:
            raise lacks_boxes(store)

    def require_store(self, has_image_ids: bool = True) -> FeatureStore:
        if self.store is None or not has_image_ids:
            raise InputError(
                "This model reads images. Give it --images LIST and --features STORE "
                "(in Python: image_ids, and features= when loading)."
            )
        return self.store

    def describe(self) -> dict[str, Any]:
        """All that decides its outputs, for the record of what is made with it."""
        weights = hashlib.sha256()
        for tensor in self.network.state_dict().values():
            weights.update(tensor.cpu().numpy().tobytes())
        return {
            "network": type(self.network).__name__,
            "weights": weights.hexdigest(),
            "features": self.provenance and asdict(self.provenance),
        }

    def _image_ids(self, names: Sequence[str] | None, needed: Sequence[object]) -> list[str]:
        store, names = self.require_store(names is not None), names or ()
        images = ImageList(names, store, "image_ids")
        return [images.find(name, n + 1) if needed[n] else "" for n, name in enumerate(names)]

    def _pairs(
        self,
        sources: Sequence[str],
        targets: Sequence[str] | None,
        names: Sequence[str] | None,
        *,
        warn: bool = False,
    ) -> tuple[Examples, list[int]]:
        """The input as ids, and the rows whose source is not empty."""
        sources = as_strings("sentences", sources)
        targets = None if targets is None else as_strings("targets", targets)
        names = None if names is None else as_strings("image_ids", names)
        check_lists(sentences=sources, targets=targets, image_ids=names)
        limit = token_limit(self.network.settings)
        source_ids = list(self.sides[0].encode_lines(sources, "sentences", limit, warn=warn))
        examples = Examples(source_ids)
        if targets is not None:
            target_ids = list(self.sides[1].encode_lines(targets, "targets", limit))
            examples = replace(examples, targets=target_ids)
        if self.uses_images:
            image_ids = self._image_ids(names, source_ids)
            examples = replace(
                examples, image_ids=image_ids, store=self.store, boxes=self.needs_boxes
            )
        return examples, [row for row, ids in enumerate(source_ids) if ids]

    def _batches(
        self, examples: Examples, rows: Sequence[int], beam: int = 1
    ) -> Iterator[tuple[list[int], Batch]]:
        """These rows in batches of similar length."""
        keep_freed_memory()
        self.network.eval()
        texts = [examples.sources, *filter(None, [examples.targets])]
        lengths = np.array([[len(ids) for ids in text] for text in texts], dtype=np.int64).max(0)
        order = np.array(sorted(rows, key=lengths.__getitem__), dtype=np.int64)
        max_tokens = TOKENS_A_LINE * self.batch_size // -(-beam // 8)
        values = max(VALUES_A_LINE, examples.image_values)
        max_lines = max(1, self.batch_size * VALUES_A_LINE // values)
        batches = cut_batches(order, lengths + 1, max_tokens, max_lines)
        for batch in track(batches, "Running the model", len(batches), show=len(batches) > 1):
            yield batch.tolist(), examples.batch(batch, self.network.device)
