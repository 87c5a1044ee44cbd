"""Writing a feature store, in a way that a later run can take up."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageBatch, Provenance, image_id
from mmtkit.core.manifests import read_json, read_manifest, write_json
from mmtkit.core.outputs import StrPath, already_exists, claim_folder, remove
from mmtkit.features.shards import REGION_ARRAYS, map_array, read_ids, shard_path, write_shard
from mmtkit.features.store import FORMAT_VERSION, MANIFEST, UNFINISHED

# A kill loses at most one shard's work.
SHARD_IMAGES = 1024
SHARD_BYTES = 128 * 2**20

_SHARDS = "shard-" + "[0-9]" * 5


class StoreWriter:
    """Takes batches of images. `write_store` makes one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.complete = (folder / MANIFEST).exists()
        self.checksums: dict[str, int] = {}  # of the source of each image that is in, by id
        self.shards = self.regions = 0
        self.layout: tuple[int, list[str]] | None = None  # dim, and which arrays there are
        self._ids: list[str] = []
        self._arrays: dict[str, list[NDArray]] = defaultdict(list)
        while (shard := shard_path(folder, self.shards)).exists():
            sums = map_array(shard, "checksums").tolist()
            self.checksums.update(zip(read_ids(shard), sums, strict=True))
            self.regions = max(self.regions, int(np.diff(map_array(shard, "offsets")).max()))
            names = [name for name in REGION_ARRAYS if (shard / f"{name}.npy").exists()]
            self.layout = map_array(shard, "features").shape[1], names
            self.shards += 1

    def add(self, ids: Sequence[str], batch: ImageBatch, checksums: Sequence[int] = ()) -> None:
        """Add images. `checksums` of their sources let a later run tell if those have changed."""
        if self.complete:
            raise already_exists(self.folder)
        ids = [image_id(name) for name in ids]
        names = [name for name in REGION_ARRAYS if getattr(batch, name) is not None]
        with np.errstate(over="ignore"):
            arrays = {name: getattr(batch, name).astype(REGION_ARRAYS[name]) for name in names}
        self._check(ids, arrays["features"], batch.padding, names)
        for name, array in arrays.items():
            self._arrays[name].append(array[~batch.padding])
        self._arrays["counts"].append((~batch.padding).sum(1))
        self.regions = max(self.regions, int(self._arrays["counts"][-1].max(initial=0)))
        self.checksums.update(zip(ids, checksums or [0] * len(ids), strict=True))
        self._ids += ids
        waiting = sum(array.nbytes for array in self._arrays["features"])
        if len(self._ids) >= SHARD_IMAGES or waiting >= SHARD_BYTES:
            self.flush()

    def _check(self, ids: list[str], features: NDArray, padding: NDArray, names: list[str]) -> None:
        if features.ndim != 3 or len(features) != len(ids):
            raise InputError(
                f"{len(ids)} images need features of shape ({len(ids)}, regions, dim), "
                f"and not {features.shape}."
            )
        if (self.layout or (features.shape[2], names)) != (features.shape[2], names):
            raise InputError(f"Image {ids[0]!r} has features of another kind than those before it.")
        seen: set[str] = set()
        for id_, values, absent in zip(ids, features, padding, strict=True):
            if not id_ or "\n" in id_ or id_ in self.checksums or id_ in seen:
                raise InputError(
                    f"The image id {id_!r} is empty, holds a line break or comes twice."
                )
            if absent.all() or not np.isfinite(values[~absent]).all():
                raise InputError(f"Image {id_!r} has no region, or values not finite in float16.")
            seen.add(id_)
        self.layout = features.shape[2], names

    def flush(self) -> None:
        ids, parts = self._ids, self._arrays
        self._ids, self._arrays = [], defaultdict(list)
        if ids:
            arrays = {name: np.concatenate(part) for name, part in parts.items()}
            arrays["offsets"] = np.cumsum([0, *arrays.pop("counts")], dtype=np.int64)
            arrays["checksums"] = np.array([self.checksums[id_] for id_ in ids], dtype=np.uint32)
            write_shard(shard_path(self.folder, self.shards), ids, arrays)
            self.shards += 1


@contextmanager
def write_store(
    out: StrPath,
    provenance: Provenance,
    *,
    labels: Sequence[str] = (),
    image_folder: str = "",
    force: bool = False,
) -> Iterator[StoreWriter]:
    """Start a store, or take up one with the same provenance. It is complete when the block ends.

    If the block raises, the images added so far are kept for the next run. A list may name an
    image with or without `image_folder` in front.
    """
    folder = Path(out)
    with claim_folder(folder):
        description = {"format_version": FORMAT_VERSION, **asdict(provenance), "labels": labels}
        description |= {"folder": image_folder} if image_folder else {}
        if force:
            _clear(folder)
        _check_same_kind(folder, json.loads(json.dumps(description)))
        writer = StoreWriter(folder)
        if not writer.complete:
            write_json(folder / UNFINISHED, description)
        try:
            yield writer
        finally:
            writer.flush()
        if writer.layout is None:
            raise InputError(f"No image was given for the store {folder}.")
        if not writer.complete:
            dim, arrays = writer.layout
            shapes = {"images": len(writer.checksums), "dim": dim, "regions": writer.regions}
            layout = {"shards": writer.shards, "arrays": arrays}
            write_json(folder / MANIFEST, description | shapes | layout)
        remove(folder / UNFINISHED)


def _clear(folder: Path) -> None:
    remove(folder / MANIFEST)
    remove(folder / UNFINISHED)
    for shard in folder.glob(_SHARDS):
        remove(shard)


def _check_same_kind(folder: Path, description: dict[str, object]) -> None:
    if (folder / MANIFEST).exists():
        found = read_manifest(folder / MANIFEST, "feature store", FORMAT_VERSION)
    elif (folder / UNFINISHED).exists():
        found = read_json(folder / UNFINISHED)
    elif any(folder.glob(_SHARDS)):
        raise already_exists(folder, "It holds shards of unknown origin. ")
    else:
        return
    for key, value in description.items():
        if found.get(key) != value:
            detail = f"Its {key} is {found.get(key)}, and not {value}. "
            raise already_exists(folder, "Its labels differ. " if key == "labels" else detail)
