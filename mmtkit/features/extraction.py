"""`extract`: a folder of pictures in, a store out."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import get_args

import numpy as np

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.hardware import Precision
from mmtkit.core.images import ImageBatch
from mmtkit.core.outputs import StrPath, already_exists
from mmtkit.core.progress import progress_bar
from mmtkit.core.sequences import chunks, shard_range
from mmtkit.features.configured import ConfiguredExtractor
from mmtkit.features.extractors import Extractor, make_extractor
from mmtkit.features.framing import Fit
from mmtkit.features.index import folder_names
from mmtkit.features.lists import Images, named_lists
from mmtkit.features.pictures import PictureFolder
from mmtkit.features.store import Store, alike
from mmtkit.features.writer import StoreWriter, write_store

logger = logging.getLogger(__name__)

DEFAULT_BATCH_SIZE = 8  # on a CPU, larger batches spend their time getting fresh memory
MIN_SIZE, MAX_SIZE = 16, 2048


def extract(
    image_dir: StrPath,
    extractor: str | Extractor,
    *,
    out: StrPath,
    images: Images = None,
    image_lists: Sequence[StrPath] = (),
    fit: Fit | None = None,
    size: int | None = None,
    grid: int | None = None,
    shard: tuple[int, int] = (1, 1),
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    precision: Precision = "auto",
    force: bool = False,
) -> Store:
    """Extract the features of the pictures under `image_dir` into the store `out`.

    `images` (names, or a file of them) and `image_lists` (more such files) choose among the
    pictures, and may name boxes of them. `fit` and `size` default to what the extractor was trained
    with; `grid` pools its output to so many cells a side. `shard=(2, 8)` does the second eighth of
    the pictures. The same call again takes up an interrupted extraction.
    """
    _check_arguments(extractor, fit, size, grid, shard, batch_size)
    folder, out = PictureFolder(as_path("image_dir", image_dir)), as_path("out", out)
    ids = folder.select(named_lists(images, image_lists) or None)
    ids = ids[slice(*shard_range(len(ids), shard))]

    model = (
        make_extractor(extractor, device, precision) if isinstance(extractor, str) else extractor
    )
    own = model.framing
    framing = replace(own, size=int(size) if size else own.size, fit=fit or own.fit)

    configured = ConfiguredExtractor(model, framing, grid)

    def features_of(batch: Sequence[str]) -> tuple[ImageBatch, list[int]]:
        """And the checksums of the pictures."""
        checksums = [_checksum(folder, id_) for id_ in batch]
        return configured(map(folder.open, batch)), checksums

    def check_kept(writer: StoreWriter) -> None:
        _check_same_pictures(ids, folder, writer)
        if force:  # one's own extractor may have changed under its name since the last attempt
            again, _ = features_of([next(iter(writer.checksums))])
            if not alike(again.features[~again.padding], writer.first_features()):
                raise already_exists(writer.folder, "Another extractor made it. ")
        logger.info(f"{out} already has {len(writer.checksums):,} of {len(ids):,} images.")

    with write_store(
        out,
        configured.info.provenance,
        labels=configured.info.labels,
        other_folders=folder_names(folder.folder),
        check_kept=check_kept,
        force=force,
    ) as writer:
        remaining = [id_ for id_ in ids if id_ not in writer.checksums]
        with progress_bar("Extracting", len(remaining)) as bar:
            for batch in chunks(remaining, batch_size):
                writer.add(batch, *features_of(batch))
                bar.advance(len(batch))
    return Store(out)


def _check_arguments(
    extractor: str | Extractor,
    fit: Fit | None,
    size: int | None,
    grid: int | None,
    shard: tuple[int, int],
    batch_size: int,
) -> None:
    if not isinstance(extractor, str | Extractor):
        raise InputError(
            "extractor must be a name, or a callable object with name, weights and framing, "
            f"and not this {type(extractor).__name__}."
        )
    if fit not in (None, *get_args(Fit)):
        raise unknown_name("fit", str(fit), get_args(Fit))
    for name, number in {"size": size or 1, "grid": grid or 1, "batch_size": batch_size}.items():
        if not isinstance(number, Integral):
            raise InputError(f"{name} must be a whole number, and is {number!r:.60}.")
    if np.shape(shard) != (2,) or not all(isinstance(number, Integral) for number in shard):
        raise InputError("shard must be two whole numbers, such as (2, 8).")
    if size is not None and not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"The size must be from {MIN_SIZE} to {MAX_SIZE} pixels, not {size}.")
    if batch_size < 1 or (grid is not None and grid < 1):
        raise InputError("The batch size and the grid must be at least 1.")


def _checksum(folder: PictureFolder, id_: str) -> int:
    return zlib.crc32(folder.path(id_).read_bytes())


def _check_same_pictures(ids: list[str], folder: PictureFolder, writer: StoreWriter) -> None:
    wanted = set(ids)
    for id_, checksum in writer.checksums.items():
        if id_ not in wanted or _checksum(folder, id_) != checksum:
            raise already_exists(writer.folder, f"Its picture {id_!r} is not among these. ")
    if writer.complete and (lacking := wanted - writer.checksums.keys()):
        raise already_exists(writer.folder, f"It is complete, without {min(lacking)!r}. ")
