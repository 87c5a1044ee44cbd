"""Where a model's image features come from: a store, a folder of pictures, or single pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mmtkit.core import FeatureStore, InputError, PictureReader, Pictures
from mmtkit.core.images import ImageBatch, ImageList, Provenance
from mmtkit.core.stores import are_pictures

WHOLE_PICTURE = np.array([0, 0, 1, 1], dtype=np.float32)


@dataclass(frozen=True)
class ImageInput:
    provenance: Provenance  # of the features that the model was trained on
    dim: int
    # Whether it learned from boxes, or learned to do without. None where they make no difference.
    boxes: bool | None
    reader: PictureReader  # makes more such features
    store: FeatureStore | None = None

    @property
    def regions(self) -> int:
        return 0 if self.store is None else self.store.info.regions

    def using(self, features: FeatureStore | Pictures | None) -> Self:
        if are_pictures(features):
            return replace(self, store=self.reader.store_of(features))
        if isinstance(features, FeatureStore):
            self.check(features)
            return replace(self, store=features)
        return self

    def check(self, store: FeatureStore) -> None:
        conflicts = self.provenance.conflicts(store.info.provenance)
        if self.dim != store.info.dim:
            conflicts.append(f"size {self.dim} against {store.info.dim}")
        if conflicts:
            raise InputError(
                f"The model was trained on other features than those in {store}: "
                f"{', '.join(conflicts)}. Extract them as they were for training or, if they "
                f"are of one kind, import them under one --name."
            )
        if self.boxes and not store.info.boxes:
            raise _lacks_boxes(store)

    def require_store(self) -> FeatureStore:
        if self.store is None:
            raise needs_images()
        return self.store

    def find(self, images: Sequence[Any], needed: Sequence[object]) -> tuple[Self, list[str]]:
        """Each needed image's id, and an input that has them all. An image may be a picture."""
        given = [image if wanted else "" for image, wanted in zip(images, needed, strict=True)]
        store, names = self.reader.with_pictures(self.store, given)
        listed = ImageList(names, () if store is None else store, "image_ids")
        ids = [listed.find(name, n + 1) if needed[n] else "" for n, name in enumerate(names)]
        return replace(self, store=store), ids

    def read(self, ids: Sequence[str]) -> ImageBatch:
        store = self.require_store()
        images = store.batch(ids)
        if (empty := images.padding.all(1)).any():
            raise InputError(
                f"The image {ids[int(empty.argmax())]!r} has no region in {store}: all of its row "
                "is padding. Give every image at least one, such as the whole picture."
            )
        if self.boxes and images.boxes is None:
            raise _lacks_boxes(store)
        return replace(images, boxes=None) if self.boxes is False else images


def has_boxes(images: ImageBatch) -> bool:
    """Other ones than the whole picture, which is what a network gets where there are none."""
    return images.boxes is not None and bool((images.boxes[~images.padding] != WHOLE_PICTURE).any())


def needs_images() -> InputError:
    return InputError(
        "This model reads images. Give it --image FILE, or --images LIST with --image-dir DIR or "
        "--features STORE (in Python: image_ids, and features= when loading)."
    )


def _lacks_boxes(store: FeatureStore) -> InputError:
    return InputError(
        f"The model learned from the boxes of its regions, and {store} has none. Extract the "
        "features as they were for training, or import them with their boxes."
    )
