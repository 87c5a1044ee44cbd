"""`import_features`: another tool's feature file in, a store out."""

import os
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.images import ImageBatch, Provenance, image_id, shared_folder
from mmtkit.core.lines import count_lines, read_aligned
from mmtkit.core.outputs import StrPath, already_exists
from mmtkit.core.progress import track
from mmtkit.features.formats import FORMATS
from mmtkit.features.formats.source import ImportOptions, Regions, Source
from mmtkit.features.lists import Images, listed_ids, named_lists
from mmtkit.features.store import Store, alike
from mmtkit.features.writer import write_store


class _Rows(dict[str, int]):
    """Each image's row in a source."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)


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
    one name serve the same models. The `options` are `layout`, `rows`, `dataset`, `boxes`,
    `image_dir` and `labels`.
    """
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    if not (path := Path(path)).exists():
        raise InputError(f"There is no {path}.")
    if isinstance(options.get("rows"), str | os.PathLike):
        options["rows"] = [options["rows"]]
    settings = ImportOptions.parse(options)
    for option, value in settings:
        if value and option not in FORMATS[format].options:
            raise InputError(f"--{option.replace('_', '-')} means nothing for the format {format}.")
    lists = named_lists(images, image_lists)
    source = FORMATS[format].open(path, settings)
    rows = _choose(path, source, lists, settings.rows)

    first = _checked(source, next(iter(rows.values())), path)
    kind = name or f"unnamed {format} features {_checksum(first):08x}"
    provenance = Provenance(kind, None, {"grid": first.grid} if first.grid else {})
    folder = shared_folder(rows)
    with write_store(
        out, provenance, labels=source.labels, image_folder=folder, force=force
    ) as writer:
        if strays := [id_ for id_ in writer.checksums if folder + id_ not in rows]:
            raise already_exists(writer.folder, f"Its image {strays[0]!r} is not among these. ")
        for full_id, row in track(rows.items(), "Importing", len(rows)):
            id_, regions = full_id.removeprefix(folder), _checked(source, row, path)
            if id_ not in writer.checksums:
                writer.add([id_], _as_batch(regions), [_checksum(regions)])
            elif writer.checksums[id_] != _checksum(regions):
                raise already_exists(writer.folder, f"Its image {id_!r} has other values. ")
    return Store(out)


def _choose(
    path: Path, source: Source, lists: dict[str, list[str]], row_files: Sequence[Path]
) -> dict[str, int]:
    """The row of each image to import, by id."""
    rows = _Rows(path)
    if source.names is None:
        named = _listed_rows(path, source.count, lists, row_files)
    else:
        named = ((image_id(name), row) for row, name in enumerate(source.names))
    for id_, row in named:
        first = rows.setdefault(id_, row)
        if first != row and not alike(*(_checked(source, n, path).features for n in (first, row))):
            raise InputError(
                f"{path} has different features for the one image {id_!r}, in entries {first + 1} "
                f"and {row + 1}. Give different pictures different names."
            )
    chooses = source.names is not None and lists
    chosen = {id_: rows[id_] for id_ in listed_ids(lists, rows)} if chooses else rows
    if not chosen:
        raise InputError(f"There is no image to import from {path}.")
    return chosen


def _listed_rows(
    path: Path, count: int, lists: dict[str, list[str]], row_files: Sequence[Path]
) -> Iterator[tuple[str, int]]:
    if not lists:
        raise InputError(f"{path} holds no image names. Give its rows' names with --images LIST.")
    lists = {list_name: names[: count_lines(names).filled] for list_name, names in lists.items()}
    if row_files:
        if len(row_files) != len(lists):
            raise InputError("Give one --rows for each --images.")
        pairs = zip(row_files, lists.items(), strict=True)
        rows = [row for file, listed in pairs for row in _read_rows(file, *listed, count)]
    elif (listed_count := sum(map(len, lists.values()))) == count:
        rows = list(range(count))
    else:
        raise InputError(
            f"{path} has {count} rows, and {' + '.join(lists)} has {listed_count} lines. "
            "The list must name each row, in order."
        )
    places = ((k, n, name) for k, names in lists.items() for n, name in enumerate(names, 1))
    for (list_name, line, name), row in zip(places, rows, strict=True):
        if not (id_ := image_id(name)):
            raise InputError(f"{list_name}:{line}: this line names no image, and needs one.")
        yield id_, row


def _read_rows(file: Path, list_name: str, names: list[str], count: int) -> Iterator[int]:
    (lines,) = read_aligned([file])
    if len(lines) != len(names):
        raise InputError(f"{file} has {len(lines)} lines, and {list_name} has {len(names)}.")
    for number, line in enumerate(lines, 1):
        if not (line.strip().isdecimal() and 1 <= int(line) <= count):
            raise InputError(f"{file}:{number}: {line[:40]!r} is not a row from 1 to {count}.")
        yield int(line) - 1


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
