"""Reading a feature store."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.images import FeatureInfo, ImageBatch, Provenance, image_id
from mmtkit.core.manifests import read_manifest
from mmtkit.core.outputs import StrPath
from mmtkit.features.shards import REGION_ARRAYS, map_array, read_ids, shard_path

FORMAT_VERSION = 1
MANIFEST = "store.json"
UNFINISHED = "unfinished.json"

_MAX_OPEN_FILES = 192  # each mapped array holds one, and some systems allow only 256


class Store:
    """A FeatureStore on disk. Features are memory-mapped, so memory follows the batch."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).absolute()
        if (self.folder / UNFINISHED).exists() and not (self.folder / MANIFEST).exists():
            raise InputError(
                f"The store {folder} is unfinished. Run its extraction again to end it."
            )
        manifest = read_manifest(Path(folder) / MANIFEST, "feature store", FORMAT_VERSION)
        self.info = FeatureInfo(
            manifest["images"],
            manifest["dim"],
            manifest["regions"],
            Provenance(manifest["extractor"], manifest["weights"], manifest["preprocessing"]),
            tuple(manifest["labels"]),
        )
        self._arrays: list[str] = manifest["arrays"]
        self._shards = [shard_path(self.folder, number) for number in range(manifest["shards"])]
        self._rows: dict[str, int] = {}
        first_rows = []
        for shard in self._shards:
            first_rows.append(len(self._rows))
            ids = read_ids(shard)
            self._rows.update(
                zip(ids, range(first_rows[-1], first_rows[-1] + len(ids)), strict=True)
            )
        if len(self._rows) != self.info.images:
            raise InputError(f"{folder} lacks some of its image ids. Copy the whole store again.")
        self._first_rows = np.array(first_rows)
        self._mapped = lru_cache(_MAX_OPEN_FILES)(map_array)

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder,)

    def __str__(self) -> str:
        return f"the store {self.folder}"

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and (name in self._rows or image_id(name) in self._rows)

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        """The features of the images, padded to the most regions among them."""
        places = [self._locate(name) for name in ids]
        counts = np.array([regions.stop - regions.start for _, regions in places], dtype=np.int64)
        padding = np.arange(counts.max(initial=0)) >= counts[:, None]
        tails = {"features": (self.info.dim,), "boxes": (4,), "labels": ()}
        arrays: dict[str, NDArray] = {}
        for name in self._arrays:
            arrays[name] = np.zeros((*padding.shape, *tails[name]), dtype=REGION_ARRAYS[name])
            for row, count, (shard, regions) in zip(arrays[name], counts, places, strict=True):
                row[:count] = self._mapped(shard, name)[regions]
        return ImageBatch(padding=padding, **arrays)

    def _locate(self, name: str) -> tuple[Path, slice]:
        if name not in self:
            raise InputError(f"No image {name!r} in {self}.")
        row = self._rows[name if name in self._rows else image_id(name)]
        number = int(np.searchsorted(self._first_rows, row, side="right")) - 1
        shard, row = self._shards[number], row - self._first_rows[number]
        start, stop = self._mapped(shard, "offsets")[row : row + 2].tolist()
        return shard, slice(start, stop)
