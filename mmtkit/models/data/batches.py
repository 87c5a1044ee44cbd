"""From token ids and image ids to the tensors that a network reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core import ImageBatch
from mmtkit.models.data.images import WHOLE_PICTURE, ImageInput
from mmtkit.models.kernels.linear import compute_dtype
from mmtkit.models.networks import Batch, Images
from mmtkit.models.tokenizer import SpecialIds

Ids = Sequence[int] | NDArray[np.integer]


def pad(sentences: Sequence[Ids], special: SpecialIds, device: torch.device) -> Tensor:
    """(batch, longest + 1): each sentence, then the end id, then padding."""
    rows = np.full((len(sentences), max(map(len, sentences)) + 1), special.pad, dtype=np.int64)
    for row, ids in zip(rows, sentences, strict=True):
        row[: len(ids)] = ids
        row[len(ids)] = special.end
    return _to_device(rows, device)


def _to_device(array: NDArray, device: torch.device) -> Tensor:
    """From pinned memory, so that the host does not wait for a GPU's queue to empty."""
    tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_tensors(images: ImageBatch, device: torch.device) -> Images:
    boxes = images.boxes
    if boxes is None:  # regions of unknown place stand for the whole picture
        boxes = np.tile(WHOLE_PICTURE, (*images.padding.shape, 1))
    return Images(
        features=_to_device(images.features, device).to(compute_dtype(device, torch.float32)),
        padding=_to_device(images.padding, device),
        boxes=_to_device(boxes, device).float(),
        labels=None if images.labels is None else _to_device(images.labels, device).long(),
        same_boxes=bool((boxes == boxes[:1]).all()),
    )


@dataclass(frozen=True)
class Examples:
    """Sentences as ids, with their targets and image ids where there are any."""

    special_ids: SpecialIds
    sources: Sequence[Ids]
    targets: Sequence[Ids] | None = None
    image_ids: Sequence[str] | None = None
    images: ImageInput | None = None

    @property
    def image_values(self) -> int:
        """The most that a row's image has."""
        return 0 if self.images is None else self.images.regions * self.images.dim

    def batch(self, rows: Ids, device: torch.device) -> Batch:
        source = pad([self.sources[row] for row in rows], self.special_ids, device)
        target = images = None
        if self.targets is not None:
            target = pad([self.targets[row] for row in rows], self.special_ids, device)
        if self.images is not None and self.image_ids is not None:
            images = to_tensors(self.images.read([self.image_ids[row] for row in rows]), device)
        return Batch(source, target, images)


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
