"""`import_features`: another tool's feature file in, a store out."""

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.images import ImageBatch, Provenance, image_id, shared_folder
from mmtkit.core.outputs import StrPath, already_exists
from mmtkit.core.progress import track
from mmtkit.core.sequences import as_strings
from mmtkit.features.formats import FORMATS
from mmtkit.features.formats.source import ImportOptions, Regions, Source
from mmtkit.features.index import ImageIndex, folder_names
from mmtkit.features.lists import Images, listed_ids, named_lists
from mmtkit.features.manifest import store_folder
from mmtkit.features.rows import listed_rows
from mmtkit.features.store import Store, alike
from mmtkit.features.writer import StoreWriter, write_store


class _NamedSource(ImageIndex):
    """The images of a source that names them, for a list to choose from."""

    def __init__(self, path: Path, rows: dict[str, int], folders: Sequence[str]) -> None:
        super().__init__(rows, folders)
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def __contains__(self, name: object) -> bool:
        return self.id_of(str(name)) is not None


def import_features(
    path: StrPath,
    format: str,
    *,
    out: StrPath,
    images: Images = None,
    image_lists: Sequence[StrPath] = (),
    name: str | None = None,
    force: bool = False,
    **options: Any,
) -> Store:
    """Copy the features at `path` into the store `out`. The same call again resumes.

    `images` (names, or a file of them) and `image_lists` (more such files) name the rows of a bare
    array; of the other formats, they choose images. `name` says what made the features: stores of
    one name serve the same models. The `options` are `layout`, `rows`, `rows_from`, `dataset`,
    `boxes`, `box_array`, `padding_array`, `image_dir` and `labels`.
    """
    if not isinstance(format, str) or format not in FORMATS:
        raise unknown_name("format", str(format), FORMATS)
    if not isinstance(name, str | None):
        raise InputError(f"name must be a string, and not this {type(name).__name__}.")
    path, out = as_path("path", path), as_path("out", out)
    if not path.exists():
        raise InputError(f"There is no {path}.")
    if any(path.resolve().is_relative_to(own.resolve()) for own in store_folder(out).entries()):
        raise InputError(f"{path} is part of the store {out}. Write to another folder.")
    settings = _settings(format, options)
    lists = named_lists(images, image_lists)
    source = FORMATS[format].open(path, settings)
    roots = _source_folders(path, settings)
    rows = _choose(path, source, lists, settings, roots)
    folder = _removable_folder(rows)
    rows = {id_.removeprefix(folder): row for id_, row in rows.items()}

    def check_kept(writer: StoreWriter) -> None:
        for id_, checksum in track(writer.checksums.items(), "Checking", len(writer.checksums)):
            if id_ not in rows:
                raise already_exists(writer.folder, f"Its image {id_!r} is not among these. ")
            if checksum != _checksum(_checked(source, rows[id_], path)):
                raise already_exists(writer.folder, f"Its image {id_!r} has other values. ")
        if writer.complete and (lacking := rows.keys() - writer.checksums.keys()):
            raise already_exists(writer.folder, f"It is complete, without {min(lacking)!r}. ")

    first = _checked(source, next(iter(rows.values())), path)
    kind = name or f"unnamed {format} features {_checksum(first):08x}"
    with write_store(
        out,
        Provenance(kind, None, {"grid": first.grid} if first.grid else {}),
        labels=source.labels,
        image_folder=folder,
        other_folders=[root + folder for root in roots],
        check_kept=check_kept,
        force=force,
    ) as writer:
        remaining = [id_ for id_ in rows if id_ not in writer.checksums]
        for id_ in track(remaining, "Importing", len(remaining)):
            regions = _checked(source, rows[id_], path)
            writer.add([id_], _as_batch(regions), [_checksum(regions)])
    return Store(out)


def _settings(format: str, options: dict[str, Any]) -> ImportOptions:
    files = options.get("rows", ())
    files = [files] if isinstance(files, str | os.PathLike) else as_strings("rows", files)
    settings = ImportOptions.parse(options | {"rows": files})
    for option, value in settings:
        if value not in (None, ()) and option not in FORMATS[format].options:
            raise InputError(f"--{option.replace('_', '-')} means nothing for the format {format}.")
    return settings


def _source_folders(path: Path, settings: ImportOptions) -> list[str]:
    """The folders that a source's own names are paths under: of its files, and of its pictures."""
    folders = [folder for folder in (path, settings.image_dir) if folder and folder.is_dir()]
    return [name for folder in folders for name in folder_names(folder)]


def _removable_folder(rows: dict[str, int]) -> str:
    """The folder that all the ids share, unless without it one could be taken for another."""
    folder = shared_folder(rows)
    index = ImageIndex({id_.removeprefix(folder) for id_ in rows}, [folder])
    return folder if all(index.id_of(id_) == id_.removeprefix(folder) for id_ in rows) else ""


def _choose(
    path: Path,
    source: Source,
    lists: dict[str, list[str]],
    settings: ImportOptions,
    folders: Sequence[str],
) -> dict[str, int]:
    """The row of each image to import, by id."""
    rows: dict[str, int] = {}
    if source.names is None:
        named = listed_rows(path, source.count, lists, settings)
    else:
        named = ((image_id(name), row) for row, name in enumerate(source.names))
    for id_, row in named:
        first = rows.setdefault(id_, row)
        if first != row and not alike(*(_checked(source, n, path).features for n in (first, row))):
            raise InputError(
                f"{path} has different features for the one image {id_!r}, in entries {first + 1} "
                f"and {row + 1}. Give different pictures different names."
            )
    if source.names is not None and lists:
        rows = {id_: rows[id_] for id_ in listed_ids(lists, _NamedSource(path, rows, folders))}
    if not rows:
        raise InputError(f"There is no image to import from {path}.")
    return rows


def _checked(source: Source, row: int, path: Path) -> Regions:
    regions = source.read(row)
    features, boxes, labels, _ = regions
    if (
        features.dtype.kind not in "fiu"
        or features.ndim != 2
        or not features.size
        or (boxes is not None and len(boxes) != len(features))
        or (labels is not None and labels.shape != features.shape[:1])
    ):
        name = source.names[row] if source.names else f"row {row + 1}"
        shapes = ", ".join(
            f"{a.dtype} {a.shape}" for a in (features, boxes, labels) if a is not None
        )
        raise InputError(f"{path}: {name} does not hold numbers for each region, but {shapes}.")
    return regions


def _checksum(regions: Regions) -> int:
    checksum = 0
    for array in regions[:3]:
        if array is not None:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _as_batch(regions: Regions) -> ImageBatch:
    features, boxes, labels, _ = regions
    extras = (None if array is None else array[None] for array in (boxes, labels))
    return ImageBatch(features[None], np.zeros((1, len(features)), dtype=bool), *extras)
