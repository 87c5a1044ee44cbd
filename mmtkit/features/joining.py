"""Several stores as one: parts of an extraction, or a store for each split."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import numpy as np

from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageBatch, Provenance
from mmtkit.core.outputs import StrPath
from mmtkit.features.store import Store, alike, is_store


def open_store(*folders: StrPath) -> "Store | JoinedStore":
    """Open one store or several. A folder of stores stands for them all."""
    paths = []
    for folder in map(Path, folders):
        inside = [] if is_store(folder) else sorted(filter(is_store, folder.glob("[!.]*")))
        paths += inside or [folder]
    stores = list(map(Store, {path.resolve(): path for path in paths}.values()))
    return stores[0] if len(stores) == 1 else JoinedStore(stores)


def open_optional(folders: Sequence[StrPath]) -> "Store | JoinedStore | None":
    """For a command's `--features`, which it may be given any number of times."""
    return open_store(*folders) if folders else None


class JoinedStore:
    """A FeatureStore. Its parts must have the same kind of features."""

    def __init__(self, stores: Sequence[Store]) -> None:
        if not stores:
            raise InputError("Name at least one store.")
        for first, second in combinations(stores, 2):
            _check_same_kind(first, second)
        self.stores = tuple(stores)
        self.keeps_folders = any(store.keeps_folders for store in stores)
        for store in stores:
            store.share_open_files(stores[0])
        made_by = [store.info.provenance for store in stores]
        self.info = replace(
            stores[0].info,
            images=sum(1 for _ in self),
            regions=max(store.info.regions for store in stores),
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
        return iter(dict.fromkeys(id_ for store in self.stores for id_ in store.full_ids()))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._holder(name) is not None

    @property
    def files(self) -> Iterator[Path]:
        return (file for store in self.stores for file in store.files)

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        rows: dict[Store, list[int]] = {}
        for row, name in enumerate(ids):
            if (store := self._holder(name)) is None:
                raise InputError(f"No image {name!r} in {self}.")
            rows.setdefault(store, []).append(row)
        parts = [store.batch([ids[row] for row in own]) for store, own in rows.items()]
        if len(parts) < 2:
            return parts[0] if parts else self.stores[0].batch([])
        regions, arrays = max(part.padding.shape[1] for part in parts), {}
        for name in (field.name for field in fields(ImageBatch)):
            if (like := getattr(parts[0], name)) is not None:
                whole = np.full((len(ids), regions, *like.shape[2:]), name == "padding", like.dtype)
                for part, own in zip(parts, rows.values(), strict=True):
                    whole[own, : part.padding.shape[1]] = getattr(part, name)
                arrays[name] = whole
        return ImageBatch(**arrays)

    def _holder(self, name: str) -> Store | None:
        holders = [store for store in self.stores if name in store]
        for other in holders[1:]:
            self._check_agreement(name, holders[0], other)
        return holders[0] if holders else None

    @staticmethod
    def _compare(name: str, first: Store, second: Store) -> None:
        if not alike(first.batch([name]).features, second.batch([name]).features):
            raise InputError(
                f"{first.folder} and {second.folder} have different features for the one image "
                f"{name!r}. Give different pictures different names."
            )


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
