"""`extract`: a folder of pictures in, a store out."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.hardware import Precision
from mmtkit.core.images import ImageBatch, Provenance
from mmtkit.core.outputs import StrPath, already_exists
from mmtkit.core.progress import progress_bar
from mmtkit.core.sequences import chunks, shard_range
from mmtkit.features.extractors import Extractor, make_extractor
from mmtkit.features.grids import grid_regions, pool_grid
from mmtkit.features.lists import Images, named_lists
from mmtkit.features.pictures import Fit, PictureFolder, open_picture
from mmtkit.features.store import Store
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
    pictures. `fit` and `size` default to what the extractor was trained with; `grid` pools its
    output to so many cells a side. `shard=(2, 8)` does the second eighth of the pictures. The same
    call again takes up an interrupted extraction.
    """
    if fit not in (None, *get_args(Fit)):
        raise unknown_name("fit", str(fit), get_args(Fit))
    if size is not None and not MIN_SIZE <= size <= MAX_SIZE:
        raise InputError(f"The size must be from {MIN_SIZE} to {MAX_SIZE} pixels, not {size}.")
    if batch_size < 1 or (grid is not None and grid < 1):
        raise InputError("The batch size and the grid must be at least 1.")
    folder = PictureFolder(image_dir)
    ids = folder.select(named_lists(images, image_lists) or None)
    ids = ids[slice(*shard_range(len(ids), shard))]

    model = (
        make_extractor(extractor, device, precision) if isinstance(extractor, str) else extractor
    )
    framing = replace(model.framing, size=size or model.framing.size, fit=fit or model.framing.fit)

    def run(pixels: np.ndarray) -> np.ndarray | ImageBatch:
        output = model(pixels)
        if not grid:
            return output
        if isinstance(output, ImageBatch):
            raise InputError(f"{model.name} gives regions, which --grid cannot pool.")
        return pool_grid(output, grid)

    # A blank picture shows the grid, and any refusal of the settings, before the store is touched.
    blank = run(np.zeros((1, framing.size, framing.size, 3), np.uint8))
    preprocessing: dict[str, str | float] = {"size": framing.size, "fit": framing.fit}
    if not isinstance(blank, ImageBatch):
        preprocessing["grid"] = "{}x{}".format(*blank.shape[1:3])
    if framing.fit == "crop":
        preprocessing["crop_share"] = framing.crop_share
    provenance = Provenance(model.name, model.weights, preprocessing)

    with write_store(out, provenance, labels=getattr(model, "labels", ()), force=force) as writer:
        remaining = _remaining(ids, folder, writer)
        with progress_bar("Extracting", len(remaining)) as bar:
            for batch in chunks(remaining, batch_size):
                pixels, checksums = [], []
                for path in map(folder.path, batch):
                    content = path.read_bytes()
                    pixels.append(framing(open_picture(content, path)))
                    checksums.append(zlib.crc32(content))
                output = run(np.stack(pixels))
                regions = output if isinstance(output, ImageBatch) else grid_regions(output)
                writer.add(batch, regions, checksums)
                bar.advance(len(batch))
    return Store(out)


def _remaining(ids: list[str], folder: PictureFolder, writer: StoreWriter) -> list[str]:
    """The ids that the store lacks, once it is known to hold features of these very pictures."""
    wanted = set(ids)
    for id_, checksum in writer.checksums.items():
        if id_ not in wanted or zlib.crc32(folder.path(id_).read_bytes()) != checksum:
            raise already_exists(writer.folder, f"Its picture {id_!r} is not among these. ")
    remaining = [id_ for id_ in ids if id_ not in writer.checksums]
    if writer.complete and remaining:
        raise already_exists(writer.folder, f"It is complete, without {remaining[0]!r}. ")
    if writer.checksums:
        logger.info(
            f"{writer.folder} already has {len(writer.checksums):,} of {len(ids):,} images."
        )
    return remaining
