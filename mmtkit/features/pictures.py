"""Finding pictures in a folder, and reading each as upright RGB."""

import filecmp
import hashlib
import io
import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from mmtkit.core.arguments import as_path
from mmtkit.core.errors import InputError
from mmtkit.core.folders import visible_files
from mmtkit.core.images import PLUGIN_EXTENSIONS, Box, image_id, split_box
from mmtkit.core.manifests import file_digest
from mmtkit.core.outputs import StrPath
from mmtkit.features.framing import Fit, Framing
from mmtkit.features.index import ImageIndex, as_name, folder_names
from mmtkit.features.lists import listed_ids

__all__ = ["Fit", "Framing", "PictureFolder", "open_picture"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Crop:
    """A box of the picture in a file."""

    path: Path
    box: Box


Source = Path | Crop | Image.Image

MAX_PIXELS = 80_000_000  # below the size at which Pillow starts to warn
WHITE = (255, 255, 255)

_NO_PICTURES = {"BUFR", "GRIB", "HDF5", "MPEG"}  # Pillow recognises these, and cannot decode them


def _pillow_formats() -> list[str]:
    """Asked each time, since a program may have registered a plug-in meanwhile."""
    Image.preinit()  # so that the common formats are tried first
    Image.init()
    return [format for format in Image.ID if format not in _NO_PICTURES]


def _pillow_extensions() -> set[str]:
    formats = {*_pillow_formats(), "MPO"}  # which its reader of JPEG opens
    return {end[1:] for end, format in Image.registered_extensions().items() if format in formats}


def _extension(name: str) -> str:
    file = name.rpartition("/")[2]
    return file.rpartition(".")[2].lower() if "." in file else ""


class PictureFolder:
    """The pictures under a folder, by id. Hidden files and other kinds of file do not count.

    It also has every box of each picture, under a name such as `12#xywh=0,0,40,30`.
    """

    def __init__(self, folder: StrPath) -> None:
        self.folder = as_path("folder", folder)
        if not self.folder.is_dir():
            raise InputError(f"There is no image folder {folder}.")
        readable = _pillow_extensions()
        self._unreadable = set(PLUGIN_EXTENSIONS) - readable
        extensions = readable | self._unreadable
        self._files: dict[str, list[str]] = {}
        for name in visible_files(self.folder):
            extension = _extension(name)
            if extension in extensions or (not extension and _is_picture(self.folder / name)):
                self._files.setdefault(image_id(name), []).append(name)
        self._index = ImageIndex(self._files, folder_names(self.folder))

    def __str__(self) -> str:
        return f"the folder {self.folder}"

    def __contains__(self, name: object) -> bool:
        return self.id_of(as_name(name)) is not None

    def __len__(self) -> int:
        return len(self._files)

    def id_of(self, name: str) -> str | None:
        """The id of the picture that a list calls `name`, if the folder has it."""
        if id_ := self._index.id_of(name):
            return id_
        picture, box = split_box(image_id(name))
        if box and (id_ := self._index.id_of(picture)):
            return id_ + box.suffix
        return None

    def source(self, name: StrPath) -> Path | Crop:
        """The image's file, with the box if it is only a part of that."""
        if (id_ := self.id_of(as_name(name))) is None:
            raise InputError(f"No image {name!r} in {self}.")
        picture, box = split_box(id_)
        if box is None or id_ in self._files:  # a file that is named after a box is cut already
            return self._file(id_)
        return Crop(self._file(picture), box)

    def path(self, name: StrPath) -> Path:
        """The file that holds the image."""
        source = self.source(name)
        return source.path if isinstance(source, Crop) else source

    def _file(self, id_: str) -> Path:
        first, *others = (self.folder / file for file in sorted(self._files[id_]))
        for other in others:
            if not filecmp.cmp(first, other, shallow=False):
                raise InputError(f"{first} and {other} share the id {id_!r}. Rename one of them.")
        if (extension := _extension(first.name)) in self._unreadable:
            raise InputError(
                f"{first} is a {extension.upper()} picture, which Pillow opens only with a "
                "plug-in. Replace it with a JPEG or PNG copy."
            )
        return first

    def open(self, name: StrPath) -> Image.Image:
        """The picture, upright and in RGB."""
        return read_picture(self.source(name))

    def size(self, name: StrPath) -> tuple[int, int]:
        """The width and height of the upright picture."""
        return self.open(name).size

    def select(self, lists: dict[str, list[str]] | None) -> list[str]:
        """The ids that the named `lists` give, each once; without lists, all."""
        if not (selected := sorted(self._files) if lists is None else listed_ids(lists, self)):
            where = " or ".join(lists) if lists else self
            raise InputError(f"No picture in {where}, such as a .jpg, a .png or a .webp.")
        for id_ in selected:
            self.path(id_)
        return selected


def _identify(file: IO[bytes] | Path) -> Image.Image:
    """Read a picture's header."""
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(file, formats=_pillow_formats())


def _is_picture(path: Path) -> bool:
    """For a file without an extension, as downloaders of Conceptual Captions save them."""
    if not path.is_file():
        return False
    try:
        _identify(path).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def read_picture(source: Source) -> Image.Image:
    """A file, a box of one, or a picture in memory, in its upright RGB form."""
    if isinstance(source, Crop):
        return _cut(read_picture(source.path), source)
    if isinstance(source, Path):
        return open_picture(source.read_bytes(), source)
    return _upright(lambda: source, getattr(source, "filename", "") or "A given picture")


def _cut(picture: Image.Image, crop: Crop) -> Image.Image:
    """Published boxes often pass the edge by a few pixels. Only what lies inside is kept."""
    x, y, width, height = crop.box
    left, right = max(x, 0), min(x + width, picture.width)
    top, bottom = max(y, 0), min(y + height, picture.height)
    name = f"{crop.path}{crop.box.suffix}"
    outside = (
        f"lies outside the picture, which has {picture.width}x{picture.height} pixels. "
        "Boxes need the pictures at their published size."
    )
    if left >= right or top >= bottom:
        raise InputError(f"{name}: the box {outside} If this one has that size, correct the box.")
    if (right - left) * (bottom - top) < width * height / 2:
        logger.warning(f"{name}: most of the box {outside}")
    return picture.crop((left, top, right, bottom))


def content_digest(source: Source) -> str:
    """The same for two files, or two pictures in memory, only if they show the same."""
    if isinstance(source, Path):
        return file_digest(source)
    if isinstance(source, Crop):
        return hashlib.sha256(f"{file_digest(source.path)}{source.box.suffix}".encode()).hexdigest()
    picture = read_picture(source)
    return hashlib.sha256(repr(picture.size).encode() + picture.tobytes()).hexdigest()


def open_picture(content: bytes, name: StrPath) -> Image.Image:
    """Decode a picture to its upright RGB form, on white."""
    return _upright(lambda: _identify(io.BytesIO(content)), name)


def _upright(identify: Callable[[], Image.Image], name: StrPath) -> Image.Image:
    try:
        picture = identify()
        if picture.width * picture.height <= MAX_PIXELS:
            picture.load()
            return _to_rgb(ImageOps.exif_transpose(picture))
    except Image.DecompressionBombError:
        pass
    except MemoryError:
        raise
    except Exception as error:  # each decoder has its own way to fail on a cut file
        reason = "unknown format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"{name} is not a whole picture ({reason}). Replace it and run the same command "
            "again: the work so far is kept."
        ) from error
    raise InputError(f"{name} has more than {MAX_PIXELS:,} pixels. Scale it down.")


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        values = np.asarray(picture)
        grey = np.rint(values / 257).clip(0, 255)
        if "transparency" in picture.info:
            grey[values == picture.info["transparency"]] = 255
        picture = Image.fromarray(grey.astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, WHITE)
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")
