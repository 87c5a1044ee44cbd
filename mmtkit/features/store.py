"""Reading a feature store."""

import itertools
from collections.abc import Iterator, KeysView, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError
from mmtkit.core.images import FeatureInfo, ImageBatch, Provenance
from mmtkit.core.outputs import StrPath
from mmtkit.core.sequences import as_strings
from mmtkit.features.index import ImageIndex, as_name
from mmtkit.features.manifest import MANIFEST, Manifest, read_store_manifest
from mmtkit.features.shards import REGION_ARRAYS, map_array, read_shard, shard_path

_MAX_OPEN_FILES = 192  # each mapped array holds one, and some systems allow only 256


def alike(first: NDArray, second: NDArray) -> bool:
    """Whether two sets of features are those of one picture, but for rounding."""
    a, b = first.astype(np.float64), second.astype(np.float64)
    return a.shape == b.shape and bool(np.linalg.norm(a - b) <= 0.05 * np.linalg.norm(a - a.mean()))


class Store:
    """A FeatureStore on disk. Features are memory-mapped, so memory follows the batch."""

    def __init__(self, folder: StrPath) -> None:
        manifest = read_store_manifest(as_path("folder", folder))
        self.folder = Path(folder).absolute()
        self.info = FeatureInfo(
            manifest.images,
            manifest.dim,
            manifest.regions,
            Provenance(manifest.extractor, manifest.weights, manifest.preprocessing),
            tuple(manifest.labels),
            "boxes" in manifest.arrays,
        )
        self.arrays: list[str] = list(manifest.arrays)
        self.image_folders = list(filter(None, [manifest.folder, *manifest.image_folders]))
        self._shards: list[Path] = []
        self._rows: dict[str, int] = {}
        self._first_rows = np.array(self._read_shards(manifest))
        self.index = ImageIndex(self._rows, self.image_folders)
        self._mapped = lru_cache(_MAX_OPEN_FILES)(map_array)

    def _read_shards(self, manifest: Manifest) -> list[int]:
        """Each shard's first row."""
        first_rows, images, regions, dims = [], 0, 0, set()
        for number in range(manifest.shards):
            self._shards.append(shard_path(self.folder, number))
            shard = read_shard(self._shards[-1], manifest.arrays)
            first_rows.append(images)
            self._rows.update(zip(shard.ids, itertools.count(images)))
            images, regions = images + len(shard.ids), max(regions, shard.regions)
            dims.add(shard.dim)
        fits = {
            "images": manifest.images == images == len(self._rows),
            "regions": manifest.regions == regions,
            "dim": {manifest.dim} == dims,
            "arrays": "features" in manifest.arrays,
        }
        for key, fit in fits.items():
            if not fit:
                raise InputError(
                    f"{key!r} in {self.folder / MANIFEST} does not fit the shards beside it. "
                    "Copy the whole store again."
                )
        return first_rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder,)

    def __str__(self) -> str:
        if self.image_folders:
            return f"the store {self.folder}, of the folder {self.image_folders[0]}"
        return f"the store {self.folder}"

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __contains__(self, name: object) -> bool:
        return self.id_of(as_name(name)) is not None

    def id_of(self, name: str) -> str | None:
        """The id of the image that a list calls `name`, if the store has it."""
        return self.index.id_of(name)

    @property
    def ids(self) -> KeysView[str]:
        return self._rows.keys()

    def share_open_files(self, other: "Store") -> None:
        """The limit on open files is the process's, and not each store's."""
        self._mapped = other._mapped

    @property
    def files(self) -> Iterator[Path]:
        return self.folder.rglob("*.*")

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        """The features of the images, padded to the most regions among them."""
        places = [self._locate(name) for name in as_strings("ids", ids)]
        counts = np.array([regions.stop - regions.start for _, regions in places], dtype=np.int64)
        padding = np.arange(counts.max(initial=0)) >= counts[:, None]
        tails = {"features": (self.info.dim,), "boxes": (4,), "labels": ()}
        arrays: dict[str, NDArray] = {}
        for name in self.arrays:
            arrays[name] = np.zeros((*padding.shape, *tails[name]), dtype=REGION_ARRAYS[name])
            for row, count, (shard, regions) in zip(arrays[name], counts, places, strict=True):
                row[:count] = self._mapped(shard, name)[regions]
        return ImageBatch(padding=padding, **arrays)

    def _locate(self, name: str) -> tuple[Path, slice]:
        if (id_ := self.id_of(name)) is None:
            raise InputError(f"No image {name!r} in {self}.")
        number = int(np.searchsorted(self._first_rows, self._rows[id_], side="right")) - 1
        shard, row = self._shards[number], self._rows[id_] - self._first_rows[number]
        start, stop = self._mapped(shard, "offsets")[row : row + 2].tolist()
        return shard, slice(start, stop)
