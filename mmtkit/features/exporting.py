"""`export_features`: a store in, one plain array out."""

import logging
import os
from collections.abc import Iterator
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.images import ImageList
from mmtkit.core.lines import count_lines
from mmtkit.core.outputs import StrPath, claim_file, open_output
from mmtkit.core.progress import track
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.sequences import chunks
from mmtkit.features.joining import open_store
from mmtkit.features.lists import Images, named_lists
from mmtkit.features.shards import write_array

logger = logging.getLogger(__name__)

Array = Literal["features", "boxes", "labels", "padding"]


def export_features(
    store: FeatureStore | StrPath,
    images: Images,
    *,
    out: StrPath,
    array: Array = "features",
    force: bool = False,
) -> None:
    """Write an (images, regions, ...) `.npy` file, with a row for each line of `images`.

    An image with fewer regions than the store's most is filled with zeros; `padding` says where.
    """
    if array not in get_args(Array):
        raise unknown_name("array", array, get_args(Array))
    if isinstance(store, str | os.PathLike):
        store = open_store(store)
    elif not isinstance(store, FeatureStore):
        kind = type(store).__name__
        raise InputError(f"store must be a feature store or its path, and not this {kind}.")
    as_path("out", out)
    ((list_name, names),) = named_lists([] if images is None else images).items()
    listed = ImageList(names, store, list_name)
    ids = [listed.find(name, n) for n, name in enumerate(names[: count_lines(names).filled], 1)]
    if not ids:
        raise InputError(f"{list_name} names no image.")
    if (sample := getattr(store.batch(ids[:1]), array)) is None:
        raise InputError(f"There are no {array} in {store}.")
    regions, short = store.info.regions, 0

    def blocks() -> Iterator[NDArray]:
        nonlocal short
        for some in chunks(track(ids, "Exporting", len(ids)), 16):
            batch = store.batch(some)
            short += int(((~batch.padding).sum(1) < regions).sum())
            values = getattr(batch, array)
            widths = [(0, 0), (0, regions - values.shape[1]), *[(0, 0)] * (values.ndim - 2)]
            yield np.pad(values, widths, constant_values=array == "padding")

    inputs = [list_name, *getattr(store, "files", ())]
    with claim_file(out, force=force, inputs=inputs), open_output(out) as file:
        write_array(file, (len(ids), regions, *sample.shape[2:]), sample.dtype, blocks())
    if short and array != "padding":
        logger.warning(
            f"{short:,} images have fewer than {regions} regions, and are filled with zeros. "
            "--array padding says where, and `features import --padding-array` takes that file."
        )
