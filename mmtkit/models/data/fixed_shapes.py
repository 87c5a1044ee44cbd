"""Batches in a few shapes, as CUDA graphs need them, with their features read ahead."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from mmtkit.core import FeatureStore, ImageBatch
from mmtkit.models.data.batches import Examples
from mmtkit.models.data.pairs import ParallelData
from mmtkit.models.networks import Batch, Images

LENGTHS = np.array([8, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024])


class ReadAhead:
    """A FeatureStore that reads the images of the next step while this one runs."""

    def __init__(self, store: FeatureStore) -> None:
        self._store, self.info = store, store.info
        self._reader = ThreadPoolExecutor(1)
        self._expected: dict[tuple[str, ...], Future[ImageBatch]] = {}

    def __contains__(self, image_id: object) -> bool:
        return image_id in self._store

    def expect(self, batches: Sequence[tuple[str, ...]]) -> None:
        self._expected = {ids: self._reader.submit(self._store.batch, ids) for ids in batches}

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        future = self._expected.pop(tuple(ids), None)
        return future.result() if future else self._store.batch(ids)


class FixedShapes(ParallelData):
    """Source and target are padded to one of LENGTHS, and each length has one number of rows."""

    def __init__(self, examples: Examples, max_tokens: int, max_sentences: int | None) -> None:
        self._ahead = None
        if examples.images is not None:
            self._ahead = ReadAhead(examples.images.require_store())
            examples = replace(examples, images=replace(examples.images, store=self._ahead))
        super().__init__(examples, max_tokens, max_sentences)
        # No longer than the longest row, which is known to fit the network's positions.
        self._lengths = LENGTHS[LENGTHS.searchsorted(self.longest)].clip(max=self.longest.max())

    def cut(self, order: NDArray[np.integer]) -> list[NDArray[np.integer]]:
        """From the longest down, filled up with shorter rows: only the last is not full."""
        batches, order = [], order[::-1]
        while len(order):
            size = max(1, self.max_tokens // self._lengths[order[0]])
            batch, order = np.split(order, [min(size, self.max_sentences or size)])
            batches.append(batch)
        return batches

    def batch(self, rows: NDArray[np.integer], device: torch.device) -> Batch:
        batch, length = super().batch(rows, device), int(self._lengths[rows].max())
        pad = self.examples.special_ids.pad
        source = _pad_to(batch.source, length, pad) if len(self.sources.ids) else batch.source
        target = None if batch.target is None else _pad_to(batch.target, length, pad)
        if (images := batch.images) is None or self._ahead is None:
            return Batch(source, target)
        regions = self._ahead.info.regions
        padded = Images(
            _pad_to(images.features, regions),
            _pad_to(images.padding, regions, True),
            _pad_to(images.boxes, regions),
            None if images.labels is None else _pad_to(images.labels, regions),
            images.same_boxes,
        )
        return Batch(source, target, padded)

    def expect(self, pieces: Sequence[NDArray[np.integer]]) -> None:
        if self._ahead is not None and (ids := self.examples.image_ids):
            self._ahead.expect([tuple(ids[row] for row in rows) for rows in pieces if ids[rows[0]]])


def _pad_to(tensor: Tensor, length: int, value: float = 0) -> Tensor:
    """Padded along its second axis."""
    return F.pad(tensor, [0, 0] * (tensor.ndim - 2) + [0, length - tensor.size(1)], value=value)
