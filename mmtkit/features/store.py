"""Reading a feature store."""

import re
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


def is_store(folder: Path) -> bool:
    """Finished or not."""
    return (folder / MANIFEST).exists() or (folder / UNFINISHED).exists()


def alike(first: NDArray, second: NDArray) -> bool:
    """Whether two sets of features are those of one picture, but for rounding."""
    a, b = first.astype(np.float64), second.astype(np.float64)
    return a.shape == b.shape and bool(np.linalg.norm(a - b) <= 0.05 * np.linalg.norm(a - a.mean()))


class Store:
    """A FeatureStore on disk. Features are memory-mapped, so memory follows the batch."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder).absolute()
        if (self.folder / UNFINISHED).exists() and not (self.folder / MANIFEST).exists():
            raise InputError(
                f"The store {folder} is unfinished. Run the command that began it again."
            )
        manifest = read_manifest(Path(folder) / MANIFEST, "feature store", FORMAT_VERSION)
        self.info = FeatureInfo(
            manifest["images"],
            manifest["dim"],
            manifest["regions"],
            Provenance(manifest["extractor"], manifest["weights"], manifest["preprocessing"]),
            tuple(manifest["labels"]),
            "boxes" in manifest["arrays"],
        )
        self.arrays: list[str] = manifest["arrays"]
        self._shared: str = manifest.get("folder", "")  # that all had, in an imported list
        self.keeps_folders = bool(self._shared)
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
        return f"the store {self.folder}" + f", of the folder {self._shared}" * self.keeps_folders

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._row(name) is not None

    def share_open_files(self, other: "Store") -> None:
        """The limit on open files is the process's, and not each store's."""
        self._mapped = other._mapped

    def full_ids(self) -> Iterator[str]:
        """With the folder that they were imported under."""
        return (self._shared + id_ for id_ in self._rows)

    @property
    def files(self) -> Iterator[Path]:
        return self.folder.rglob("*.*")

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        """The features of the images, padded to the most regions among them."""
        places = [self._locate(name) for name in ids]
        counts = np.array([regions.stop - regions.start for _, regions in places], dtype=np.int64)
        padding = np.arange(counts.max(initial=0)) >= counts[:, None]
        tails = {"features": (self.info.dim,), "boxes": (4,), "labels": ()}
        arrays: dict[str, NDArray] = {}
        for name in self.arrays:
            arrays[name] = np.zeros((*padding.shape, *tails[name]), dtype=REGION_ARRAYS[name])
            for row, count, (shard, regions) in zip(arrays[name], counts, places, strict=True):
                row[:count] = self._mapped(shard, name)[regions]
        return ImageBatch(padding=padding, **arrays)

    def _row(self, name: str) -> int | None:
        if name not in self._rows:
            name = image_id(name)
        if self._shared and name not in self._rows:  # it may have that folder, or the end of it
            ends = (self._shared[m.start() :] for m in re.finditer("(?<![^/]).", self._shared))
            name = name.removeprefix(next(filter(name.startswith, ends), ""))
        return self._rows.get(name)

    def _locate(self, name: str) -> tuple[Path, slice]:
        if (row := self._row(name)) is None:
            raise InputError(f"No image {name!r} in {self}.")
        number = int(np.searchsorted(self._first_rows, row, side="right")) - 1
        shard, row = self._shards[number], row - self._first_rows[number]
        start, stop = self._mapped(shard, "offsets")[row : row + 2].tolist()
        return shard, slice(start, stop)
