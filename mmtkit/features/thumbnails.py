"""Small copies of pictures, for reports."""

import io
from collections.abc import Sequence
from functools import cache

from PIL import Image

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageList, Provenance, Thumbnail
from mmtkit.core.outputs import StrPath
from mmtkit.core.sequences import as_strings
from mmtkit.core.text import is_blank
from mmtkit.features.framing import Framing
from mmtkit.features.pictures import PictureFolder

SIDE = 256


class Thumbnails:
    """The picture of each line of an image list, made on demand. All are looked for at once.

    `provenance` tells how an extractor framed them, so that boxes can be drawn in their place.
    """

    def __init__(
        self,
        image_dir: StrPath,
        names: Sequence[str],
        provenance: Provenance | None = None,
        list_name: str = "images",
    ) -> None:
        self._folder = PictureFolder(as_path("image_dir", image_dir))
        names = as_strings("names", names)
        images = ImageList(names, self._folder, list_name)
        self._ids = ["" if is_blank(n) else images.find(n, row) for row, n in enumerate(names, 1)]
        self._provenance = provenance
        self._cached = cache(self._make)

    def __call__(self, row: int) -> Thumbnail | None:
        return self._cached(self._ids[row]) if self._ids[row] else None

    def _make(self, id_: str) -> Thumbnail:
        return thumbnail(self._folder.open(id_), self._provenance)


def thumbnail(picture: Image.Image, provenance: Provenance | None = None) -> Thumbnail:
    """A small copy of an RGB picture, and the part of it that an extractor saw."""
    small, jpeg = picture.copy(), io.BytesIO()
    small.thumbnail((SIDE, SIDE))
    small.save(jpeg, "jpeg", quality=80)
    return Thumbnail(jpeg.getvalue(), _framing(provenance).window(*picture.size))


def _framing(provenance: Provenance | None) -> Framing:
    """Where features state no framing of ours, their boxes are taken to be of the whole picture."""
    stated = provenance.preprocessing if provenance else {}
    try:
        return Framing.from_settings({"size": SIDE, "interpolation": "bilinear", **stated})
    except InputError:
        return Framing(SIDE, "squeeze")
