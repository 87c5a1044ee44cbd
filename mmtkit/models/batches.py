"""From token ids and image ids to the tensors that a network reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageBatch
from mmtkit.core.protocols import FeatureStore
from mmtkit.models.networks.base import Batch, Images
from mmtkit.models.networks.linear import compute_dtype
from mmtkit.models.vocabulary import END, PAD

Ids = Sequence[int] | NDArray[np.integer]

WHOLE_PICTURE = np.array([0, 0, 1, 1], dtype=np.float32)


def pad(sentences: Sequence[Ids], device: torch.device) -> Tensor:
    """(batch, longest + 1): each sentence, then END, then padding."""
    rows = np.full((len(sentences), max(map(len, sentences)) + 1), PAD, dtype=np.int64)
    for row, ids in zip(rows, sentences, strict=True):
        row[: len(ids)] = ids
        row[len(ids)] = END
    return _moved(rows, device)


def _moved(array: NDArray, device: torch.device) -> Tensor:
    """From pinned memory, so that the host does not wait for a GPU's queue to empty."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def read_images(store: FeatureStore, ids: Sequence[str], boxes: bool | None = None) -> ImageBatch:
    """`boxes` says that the network learned from boxes, or learned to do without."""
    images = store.batch(ids)
    if (empty := images.padding.all(1)).any():
        raise InputError(
            f"The image {ids[int(empty.argmax())]!r} has no region in {store}: all of its row is "
            "padding. Give every image at least one, such as the whole picture."
        )
    if boxes and images.boxes is None:
        raise lacks_boxes(store)
    return replace(images, boxes=None) if boxes is False else images


def has_boxes(images: ImageBatch) -> bool:
    """Other ones than the whole picture, which is what a network gets where there are none."""
    return images.boxes is not None and bool((images.boxes[~images.padding] != WHOLE_PICTURE).any())


def lacks_boxes(store: FeatureStore) -> InputError:
    return InputError(
        f"The model learned from the boxes of its regions, and {store} has none. Extract the "
        "features as they were for training, or import them with their boxes."
    )


def to_tensors(images: ImageBatch, device: torch.device) -> Images:
    boxes = images.boxes
    if boxes is None:  # regions of unknown place stand for the whole picture
        boxes = np.tile(WHOLE_PICTURE, (*images.padding.shape, 1))
    return Images(
        features=_moved(images.features, device).to(compute_dtype(device, torch.float32)),
        padding=_moved(images.padding, device),
        boxes=_moved(boxes, device).float(),
        labels=None if images.labels is None else _moved(images.labels, device).long(),
        same_boxes=bool((boxes == boxes[:1]).all()),
    )


@dataclass(frozen=True)
class Examples:
    """Sentences as ids, with their targets and image ids where there are any."""

    sources: Sequence[Ids]
    targets: Sequence[Ids] | None = None
    image_ids: Sequence[str] | None = None
    store: FeatureStore | None = None
    boxes: bool | None = None  # see `read_images`

    @property
    def image_values(self) -> int:
        """The most that a row's image has."""
        return 0 if self.store is None else self.store.info.regions * self.store.info.dim

    def batch(self, rows: Ids, device: torch.device) -> Batch:
        target = images = None
        if self.targets is not None:
            target = pad([self.targets[row] for row in rows], device)
        if self.store is not None and self.image_ids is not None:
            ids = [self.image_ids[row] for row in rows]
            images = to_tensors(read_images(self.store, ids, self.boxes), device)
        return Batch(pad([self.sources[row] for row in rows], device), target, images)


def cut_batches(
    order: NDArray[np.integer],
    lengths: NDArray[np.integer],
    max_tokens: int,
    max_sentences: int | None = None,
) -> list[NDArray[np.integer]]:
    """Cut rows, in `order` of rising length, into batches of at most `max_tokens` once padded."""
    batches, start = [], 0
    while start < len(order):
        longest = lengths[order[start : start + (max_sentences or max_tokens)]]
        padded = longest.astype(np.int64) * np.arange(1, len(longest) + 1)
        size = max(1, int(np.searchsorted(padded, max_tokens, side="right")))
        batches.append(order[start : start + size])
        start += size
    return batches
