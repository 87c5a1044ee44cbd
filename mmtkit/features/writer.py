"""Writing a feature store, in a way that a later run can take up."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageBatch, Provenance, image_id
from mmtkit.core.manifests import write_json
from mmtkit.core.outputs import StrPath, already_exists, remove
from mmtkit.core.results import ResultFolder
from mmtkit.core.sequences import as_list, as_strings
from mmtkit.features.index import folder_name
from mmtkit.features.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    SHARDS,
    UNFINISHED,
    read_description,
    read_store_manifest,
    store_folder,
)
from mmtkit.features.shards import (
    REGION_ARRAYS,
    damaged,
    map_array,
    read_shard,
    shard_path,
    write_shard,
)

# A kill loses at most one shard's work.
SHARD_IMAGES = 1024
SHARD_BYTES = 128 * 2**20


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
        self._waiting_bytes = 0
        while (path := shard_path(folder, self.shards)).exists():
            names = [name for name in REGION_ARRAYS if (path / f"{name}.npy").exists()]
            shard = read_shard(path, names)
            if (sums := map_array(path, "checksums")).shape != (len(shard.ids),):
                raise damaged(path / "checksums.npy")
            self.checksums.update(zip(shard.ids, sums.tolist(), strict=True))
            self.regions = max(self.regions, shard.regions)
            self.layout = shard.dim, names
            self.shards += 1

    def first_features(self) -> NDArray:
        """(regions, dim), of the first image that an earlier run wrote."""
        shard = shard_path(self.folder, 0)
        return map_array(shard, "features")[: map_array(shard, "offsets")[1]]

    def add(self, ids: Sequence[str], batch: ImageBatch, checksums: Sequence[int] = ()) -> None:
        """Add images. `checksums` of their sources let a later run tell if those have changed."""
        if self.complete:
            raise already_exists(self.folder)
        ids = [image_id(name) for name in as_strings("ids", ids)]
        checksums = as_list("checksums", checksums) or [0] * len(ids)
        arrays = _stored_arrays(batch, len(ids))
        self._check(ids, arrays, batch.padding)
        self.checksums.update(zip(ids, checksums, strict=True))
        for name, array in arrays.items():
            self._arrays[name].append(array[~batch.padding])
        self._arrays["counts"].append((~batch.padding).sum(1))
        self.regions = max(self.regions, int(self._arrays["counts"][-1].max(initial=0)))
        self._ids += ids
        self._waiting_bytes += self._arrays["features"][-1].nbytes
        if len(self._ids) >= SHARD_IMAGES or self._waiting_bytes >= SHARD_BYTES:
            self.flush()

    def _check(self, ids: list[str], arrays: dict[str, NDArray], padding: NDArray) -> None:
        layout = arrays["features"].shape[2], list(arrays)
        if self.layout not in (None, layout):
            raise InputError(f"Image {ids[0]!r} has features of another kind than those before it.")
        seen: set[str] = set()
        for row, (id_, real) in enumerate(zip(ids, ~padding, strict=True)):
            if not id_ or "\n" in id_ or id_ in self.checksums or id_ in seen:
                raise InputError(
                    f"The image id {id_!r} is empty, holds a line break or comes twice."
                )
            if not (real.any() and all(np.isfinite(a[row, real]).all() for a in arrays.values())):
                raise InputError(f"Image {id_!r} has no region, or values not finite in float16.")
            seen.add(id_)
        self.layout = layout

    def flush(self) -> None:
        ids, parts = self._ids, self._arrays
        self._ids, self._arrays, self._waiting_bytes = [], defaultdict(list), 0
        if ids:
            arrays = {name: np.concatenate(part) for name, part in parts.items()}
            arrays["offsets"] = np.cumsum([0, *arrays.pop("counts")], dtype=np.int64)
            arrays["checksums"] = np.array([self.checksums[id_] for id_ in ids], dtype=np.uint32)
            write_shard(shard_path(self.folder, self.shards), ids, arrays)
            self.shards += 1


def _stored_arrays(batch: ImageBatch, images: int) -> dict[str, NDArray]:
    """The arrays of a batch in the types of a store, once their shapes are known to fit."""
    if not isinstance(batch, ImageBatch):
        raise InputError(f"batch must be an ImageBatch, and not this {type(batch).__name__}.")
    shape = np.shape(batch.features)
    if len(shape) != 3 or shape[0] != images:
        raise InputError(
            f"{images} images need features of shape ({images}, regions, dim), and not {shape}."
        )
    if np.shape(batch.padding) != shape[:2] or getattr(batch.padding, "dtype", None) != np.bool_:
        raise InputError(f"padding must be a NumPy array of booleans, of shape {shape[:2]}.")
    arrays = {}
    for name, wanted in {"features": shape, "boxes": (*shape[:2], 4), "labels": shape[:2]}.items():
        if (values := getattr(batch, name)) is not None:
            if np.shape(values) != wanted:
                raise InputError(f"{name} must have the shape {wanted}, not {np.shape(values)}.")
            with np.errstate(over="ignore"):
                arrays[name] = np.asarray(values, REGION_ARRAYS[name])
    return arrays


CheckKept = Callable[[StoreWriter], None]


@contextmanager
def write_store(
    out: StrPath,
    provenance: Provenance,
    *,
    labels: Sequence[str] = (),
    image_folder: StrPath = "",
    other_folders: Sequence[StrPath] = (),
    check_kept: CheckKept | None = None,
    force: bool = False,
) -> Iterator[StoreWriter]:
    """Start a store, or take up one with the same provenance. It is complete when the block ends.

    If the block raises, the images added so far are kept for the next run. A list may name an
    image with or without `image_folder` in front; `other_folders` are more names of that folder.

    `check_kept` is given the writer before work is taken up, and raises InputError if the images
    in it are not of this work. With `force`, the old store stays until the new one is complete,
    and the new one starts afresh unless `check_kept` accepts what an earlier attempt left.
    """
    if not isinstance(provenance, Provenance):
        kind = type(provenance).__name__
        raise InputError(f"provenance must be a Provenance, and not this {kind}.")
    description = {"format_version": FORMAT_VERSION, **asdict(provenance)}
    description["labels"] = as_strings("labels", labels)
    if image_folder:
        description["folder"] = folder_name(str(as_path("image_folder", image_folder)))
    places = {"image_folders": list(map(folder_name, as_strings("other_folders", other_folders)))}
    result = store_folder(as_path("out", out))
    with result.claim():
        if force:
            writer = _replacing_writer(result, description, check_kept)
        else:
            writer = _take_up(result.path, description, check_kept)
        if not writer.complete:
            write_json(writer.folder / UNFINISHED, description)
        try:
            yield writer
        finally:
            writer.flush()
        if writer.layout is None:
            raise InputError(f"No image was given for the store {result.path}.")
        if not writer.complete:
            dim, arrays = writer.layout
            shapes = {"images": len(writer.checksums), "dim": dim, "regions": writer.regions}
            layout = {"shards": writer.shards, "arrays": arrays}
            write_json(writer.folder / MANIFEST, description | places | shapes | layout)
        remove(writer.folder / UNFINISHED)
        if writer.folder == result.staging:
            result.replace()


def _replacing_writer(
    result: ResultFolder, description: dict[str, Any], check_kept: CheckKept | None
) -> StoreWriter:
    """It goes on with an earlier attempt if it can, and touches nothing else that is there."""
    if not result.entries():
        return StoreWriter(result.path)
    finished = (result.path / MANIFEST).exists()
    attempts = [result.staging] if finished else [result.path, result.staging]
    for folder in attempts if check_kept else ():
        with suppress(InputError):
            return _take_up(folder, description, check_kept)
    remove(result.staging)
    return StoreWriter(result.staging)


def _take_up(
    folder: Path, description: dict[str, Any], check_kept: CheckKept | None
) -> StoreWriter:
    _check_same_kind(folder, json.loads(json.dumps(description)))
    writer = StoreWriter(folder)
    if check_kept and writer.checksums:
        check_kept(writer)
    return writer


def _check_same_kind(folder: Path, description: dict[str, Any]) -> None:
    if (folder / MANIFEST).exists():
        found = read_description(folder / MANIFEST)
    elif (folder / UNFINISHED).exists():
        found = read_description(folder / UNFINISHED)
    elif any(folder.glob(SHARDS)):
        raise already_exists(folder, "It holds shards of unknown origin. ")
    else:
        return
    if isinstance(stated := found.get("preprocessing"), dict):
        ours = description["preprocessing"]
        if "interpolation" not in stated:  # as in the earliest stores
            ours.pop("interpolation", None)
        for settings in (stated, ours):  # work may go on in another precision, on another machine
            settings.pop("precision", None)
    for key, value in description.items():
        if found.get(key) != value:
            detail = f"Its {key} is {found.get(key)}, and not {value}. "
            raise already_exists(folder, "Its labels differ. " if key == "labels" else detail)


def add_folder(store: StrPath, folder: StrPath) -> None:
    """Record that a store was made from `folder`, so that lists may have it in front of an id."""
    path, name = as_path("store", store), folder_name(str(as_path("folder", folder)))
    read_store_manifest(path)  # refuses what is no store, before a lock is left in it
    with store_folder(path).claim():
        manifest = read_description(path / MANIFEST)
        names = list(dict.fromkeys([*manifest.get("image_folders", []), name]))
        write_json(path / MANIFEST, manifest | {"image_folders": names})
