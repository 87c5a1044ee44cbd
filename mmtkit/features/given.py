"""The pictures that a caller gives: ids in a folder, paths, or pictures in memory."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PIL import Image

from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageList, find_id
from mmtkit.core.protocols import Picture, Pictures
from mmtkit.core.text import is_blank
from mmtkit.features.pictures import read_picture


def check_picture(image: object, index: int) -> None:
    if not isinstance(image, str | os.PathLike | Image.Image):
        raise InputError(
            f"image_ids[{index}] must be a string, a path or a PIL image, and is {image!r:.60}."
        )


def find_pictures(
    images: Sequence[Picture], pictures: Pictures | None, needed: Sequence[object]
) -> dict[int, Callable[[], Image.Image]]:
    """For each `needed` row, a function that reads its picture. A missing one is refused now."""
    return {row: _find(image, row, pictures) for row, image in enumerate(images) if needed[row]}


def _find(image: Picture, row: int, pictures: Pictures | None) -> Callable[[], Image.Image]:
    """A string is an id if `pictures` has it, and else a file. A path is first of all a file."""
    check_picture(image, row)
    if isinstance(image, Image.Image):
        return partial(read_picture, image)
    name = str(os.fspath(image))
    is_id = isinstance(image, str) and pictures is not None and find_id(name, pictures)
    if not is_id and os.path.isfile(name):  # noqa: PTH113 (pathlib raises on too long a name)
        return partial(read_picture, Path(name))
    if pictures is not None:
        id_ = ImageList([name], pictures, "image_ids").find(name, row + 1)
        return lambda: read_picture(pictures.open(id_))
    if is_blank(name):
        raise InputError(f"image_ids:{row + 1}: this line names no image, and needs one.")
    raise InputError(
        f"There is no picture file {name!r}. To look up image ids, give --image-dir DIR "
        "(in Python: pictures=)."
    )
