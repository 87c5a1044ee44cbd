"""Several stores as one: parts of an extraction, or a store for each split."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageBatch, Provenance, image_id
from mmtkit.core.outputs import StrPath
from mmtkit.core.sequences import as_list, as_strings
from mmtkit.features.index import as_name
from mmtkit.features.manifest import is_store
from mmtkit.features.pictures import PictureFolder
from mmtkit.features.store import Store, alike


def open_store(*folders: StrPath) -> "Store | JoinedStore":
    """Open one store or several. A folder of stores stands for them all."""
    paths = []
    for folder in (as_path("Each of folders", folder) for folder in folders):
        paths += stores_in(folder) or [folder]
    stores = list(map(Store, {path.resolve(): path for path in paths}.values()))
    return stores[0] if len(stores) == 1 else JoinedStore(stores)


def stores_in(folder: Path) -> list[Path]:
    """The folder itself if it is a store, or else the stores right inside it."""
    return [folder] if is_store(folder) else sorted(filter(is_store, folder.glob("[!.]*/")))


def open_optional(
    folders: Sequence[StrPath], image_dir: StrPath | None = None
) -> "Store | JoinedStore | PictureFolder | None":
    """For a command's `--features`, which it may be given any number of times, or `--image-dir`."""
    paths = as_strings("folders", folders)
    if paths and image_dir:
        raise InputError("Give either --image-dir or --features, and not both.")
    if image_dir:
        return PictureFolder(image_dir)
    return open_store(*paths) if paths else None


def merge_batches(parts: Sequence[tuple[Sequence[int], ImageBatch]]) -> ImageBatch:
    """One batch of several, each with the rows that it is to fill."""
    if len(parts) == 1:
        return parts[0][1]
    count = sum(len(rows) for rows, _ in parts)
    regions, arrays = max(part.padding.shape[1] for _, part in parts), {}
    for name in (field.name for field in fields(ImageBatch)):
        values = [getattr(part, name) for _, part in parts]
        if all(array is not None for array in values):
            whole = np.full(
                (count, regions, *values[0].shape[2:]), name == "padding", values[0].dtype
            )
            for (rows, _), array in zip(parts, values, strict=True):
                whole[list(rows), : array.shape[1]] = array
            arrays[name] = whole
    return ImageBatch(**arrays)


def split_batch(images: ImageBatch) -> Iterator[ImageBatch]:
    """Each image alone, in memory of its own."""
    arrays = {name: array for name, array in vars(images).items() if array is not None}
    for row in range(len(images.padding)):
        yield ImageBatch(**{name: array[[row]] for name, array in arrays.items()})


class JoinedStore:
    """A FeatureStore. Its parts must have the same kind of features."""

    def __init__(self, stores: Sequence[Store | StrPath]) -> None:
        self.stores = tuple(
            store if isinstance(store, Store) else Store(as_path("Each of stores", store))
            for store in as_list("stores", stores)
        )
        if not self.stores:
            raise InputError("Name at least one store.")
        for first, second in combinations(self.stores, 2):
            _check_same_kind(first, second)
        for store in self.stores:
            store.share_open_files(self.stores[0])
        made_by = [store.info.provenance for store in self.stores]
        self.info = replace(
            self.stores[0].info,
            images=sum(1 for _ in self),
            regions=max(store.info.regions for store in self.stores),
            provenance=Provenance(  # all that any of them states
                made_by[0].extractor,
                next((p.weights for p in made_by if p.weights), None),
                {key: value for p in made_by for key, value in p.preprocessing.items()},
            ),
        )
        self._check_agreement = lru_cache(2**16)(self._compare)

    def __reduce__(self) -> tuple[object, ...]:
        return JoinedStore, (self.stores,)

    def __str__(self) -> str:
        return " or ".join(map(str, self.stores))

    def __len__(self) -> int:
        return self.info.images

    def __iter__(self) -> Iterator[str]:
        """An id that stores of different folders have comes with each of those folders."""
        names: dict[str, None] = {}
        for store in self.stores:
            shared: set[str] = set()
            for other in self.stores:
                if _from_different_folders(store, other):
                    shared |= store.ids & other.ids
            for id_ in store:
                names[store.image_folders[0] + id_ if id_ in shared else id_] = None
        return iter(names)

    def __contains__(self, name: object) -> bool:
        return bool(self._holders(as_name(name)))

    def id_of(self, name: str) -> str | None:
        """The id of the image `name`, with as much of its folder as tells it from the others."""
        if (found := self._locate(name)) is None:
            return None
        store, id_ = found
        if id_ == image_id(name):
            return id_
        holders = self._holders(name)
        longer = (prefix + id_ for prefix in ["", *store.index.prefixes])
        return next((full for full in longer if self._holders(full) == holders), name)

    @property
    def files(self) -> Iterator[Path]:
        return (file for store in self.stores for file in store.files)

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        rows: dict[Store, dict[int, str]] = {}
        for row, name in enumerate(ids := as_strings("ids", ids)):
            if (found := self._locate(name)) is None:
                raise InputError(f"No image {name!r} in {self}.")
            store, id_ = found
            rows.setdefault(store, {})[row] = id_
        parts = [(list(own), store.batch(list(own.values()))) for store, own in rows.items()]
        return merge_batches(parts) if parts else self.stores[0].batch([])

    def _holders(self, name: str) -> dict[Store, str]:
        """The stores that have an image, and its id in each."""
        return {store: id_ for store in self.stores if (id_ := store.id_of(name))}

    def _locate(self, name: str) -> tuple[Store, str] | None:
        holders = list(self._holders(name).items())
        for other, _ in holders[1:]:
            self._check_agreement(name, holders[0][0], other)
        return holders[0] if holders else None

    @staticmethod
    def _compare(name: str, first: Store, second: Store) -> None:
        if not alike(first.batch([name]).features, second.batch([name]).features):
            raise InputError(
                f"{first.folder} and {second.folder} have different features for the one image "
                f"{name!r}. Put its folder in front of its name, or use only one of the stores."
            )


def _from_different_folders(first: Store, second: Store) -> bool:
    """As far as both record one."""
    mine, theirs = set(first.image_folders), set(second.image_folders)
    return bool(mine and theirs) and mine.isdisjoint(theirs)


def _check_same_kind(first: Store, second: Store) -> None:
    conflicts = first.info.provenance.conflicts(second.info.provenance)
    if first.info.dim != second.info.dim:
        conflicts.append(f"size {first.info.dim} against {second.info.dim}")
    if (first.arrays, first.info.labels) != (second.arrays, second.info.labels):
        conflicts.append("their boxes or labels")
    if conflicts:
        raise InputError(
            f"{first.folder} and {second.folder} hold different kinds of features: "
            f"{', '.join(conflicts)}. Extract them alike, or import them under one --name."
        )
