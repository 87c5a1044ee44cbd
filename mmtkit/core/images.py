"""Image ids, and the arrays that stand for images."""

from __future__ import annotations

import posixpath
import re
import shlex
import unicodedata
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from mmtkit.core.errors import InputError

if TYPE_CHECKING:  # `tokenize` starts faster without NumPy
    import numpy as np
    from numpy.typing import NDArray

# Pillow opens these only with a plug-in, or from some version on.
PLUGIN_EXTENSIONS = ("avif", "heic", "heif", "hif", "jxl")
# Pillow's bw, fit, rgb and rgba are left out, since `12.bw.jpg` is not `12.jpg`.
_EXTENSIONS = (
    "apng avifs blp bmp cur dcx dds dib emf eps fits flc fli ftc ftu gbr gif icb icns ico iim im "
    "j2c j2k jfif jp2 jpc jpe jpeg jpf jpg jpx mpo msp pbm pcd pcx pfm pgm png pnm ppm ps psd pxr "
    "qoi ras sgi tga tif tiff vda vst webp wmf xbm xpm"
)
# VTLM's lists name each image's pickle.
_ENDINGS = "|".join([*_EXTENSIONS.split(), *PLUGIN_EXTENSIONS, "pkl"])
_BOX = re.compile(r"#xywh=(-?\d{1,9}),(-?\d{1,9}),([1-9]\d{0,8}),([1-9]\d{0,8})$")
_SUFFIX = re.compile(rf"(?:\.(?:{_ENDINGS})|#\d+)(?=$|{_BOX.pattern})", re.IGNORECASE)


class Box(NamedTuple):
    """A part of a picture, in pixels from its top left corner. It is an image of its own."""

    x: int
    y: int
    width: int
    height: int

    @property
    def suffix(self) -> str:
        """What follows the picture's name, as in a media fragment of the W3C."""
        return f"#xywh={self.x},{self.y},{self.width},{self.height}"


def split_box(id_: str) -> tuple[str, Box | None]:
    """The picture, and the box if there is one: `12` and a Box for `12#xywh=0,0,40,30`."""
    if found := _BOX.search(id_):
        return id_[: found.start()], Box(*map(int, found.groups()))
    return id_, None


def normal_path(name: str) -> str:
    """One spelling of a path: composed accents, forward slashes, and no `./` or last slash."""
    name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")
    return posixpath.normpath(name) if name else ""


def shortenings(name: str) -> Iterator[str]:
    """A name, and what is left as each suffix comes off: `12.jpg#3`, `12.jpg` and `12`.

    A box stays.
    """
    yield (name := normal_path(name))
    while suffix := _SUFFIX.search(name):
        yield (name := name[: suffix.start()].rstrip() + name[suffix.end() :])


def image_id(name: str) -> str:
    """The id behind a file name or list entry: `12` for `12.jpg#3`, and for `12` itself."""
    *_, shortest = shortenings(name)
    return shortest


def picture_id(name: str) -> str:
    """The id of the whole picture, which all its boxes share."""
    return split_box(image_id(name))[0]


def folder_cuts(path: str) -> list[int]:
    """Where a path can be cut so that whole folders come off its front."""
    return [0, *(slash.end() for slash in re.finditer("/", path))]


def shared_folder(names: Iterable[str]) -> str:
    """The leading folders that all the names have, such as `data/pictures/`, or nothing."""
    shared: str | None = None
    for name in filter(None, map(image_id, names)):
        common = name if shared is None else posixpath.commonprefix([shared, name])
        if not (shared := common[: common.rfind("/") + 1]):
            break
    return shared or ""


def find_id(name: str, known: Container[str]) -> str | None:
    """The id under which `known` has the image `name`, if it has it.

    Leading folders come off only through a method `id_of`, such as our stores and PictureFolder
    have: they know the folder that they were made from.
    """
    if hasattr(known, "id_of"):
        return known.id_of(name)
    id_ = image_id(name)
    return id_ if id_ in known else None


def no_such_image(name: str, known: Container[str], remedy: str) -> str:
    """The message for a missing image. Where only its folder is in the way, it says so."""
    id_, missing = image_id(name), f"no image {name.strip()!r} in {known}."
    picture, box = split_box(id_)
    if box and find_id(picture, known):
        return f"{missing} It has only the whole picture. Extract the boxes with --images LIST."
    for cut in folder_cuts(id_)[1:]:
        if id_[cut:] in known:
            folder, doubt = id_[:cut], f"{missing} Its {id_[cut:]!r} may be another picture."
            if getattr(known, "image_folders", None):  # so it was made from another folder
                return f"{doubt} {remedy}"
            return (
                f"{doubt} If {folder} is the folder that it was made from, take that off the "
                "names or, for a store, record it: "
                f"mmtkit features add-folder STORE {shlex.quote(folder)}"
            )
    return f"{missing} {remedy}"


class ImageList:
    """A list of image names, matched to the ids that a store or folder has.

    A list that was joined from several has the shared `folders` of each.
    """

    def __init__(
        self,
        names: Iterable[str],
        known: Container[str],
        list_name: str,
        folders: Iterable[str] = (),
    ) -> None:
        if isinstance(known, str):
            raise InputError(f"Look for images in a store or a PictureFolder, not in {known!r}.")
        self._names, self._known, self._list_name = names, known, list_name
        self._folders = sorted(folders, key=len, reverse=True)

    def find(self, name: str, line: int) -> str:
        """The id for the entry `name`, or an error that names its line."""
        if not name.strip():
            problem = "this line names no image, and needs one."
        elif "\r" in name.strip():
            problem = "it has CR where LF must end a line."
        elif found := find_id(name, self._known):
            return found
        else:
            problem = no_such_image(name, self._known, "Correct the line, or add the picture.")
        raise InputError(f"{self._list_name}:{line}: {problem}")

    def possible_id(self, name: str) -> str | None:
        """The id that `name` may be, where `known` is another list's ids and so has no folder.

        Leading folders that this whole list shares, and `known` lacks, are dropped. That serves to
        keep two lists apart, and never to fetch a picture. It reads the names more than once.
        """
        id_ = image_id(name)
        cut = next((cut for folder, cut in self._cuts.items() if id_.startswith(folder)), 0)
        return id_[cut:] if id_[cut:] in self._known else None

    @cached_property
    def _cuts(self) -> dict[str, int]:
        def fits(folder: str, cut: int) -> bool:
            ids = map(image_id, self._names)
            return any(id_.startswith(folder) and id_[cut:] in self._known for id_ in ids)

        return {
            folder: next((cut for cut in folder_cuts(folder) if fits(folder, cut)), 0)
            for folder in self._folders or [shared_folder(self._names)]
        }


@dataclass(frozen=True)
class ImageBatch:
    """Features of some images. A pooled vector is one region; a grid's regions are its cells."""

    features: NDArray[np.floating]  # (batch, regions, dim)
    padding: NDArray[np.bool_]  # (batch, regions), true where an image has no such region
    boxes: NDArray[np.float32] | None = None  # (batch, regions, 4): x1, y1, x2, y2 in [0, 1]
    labels: NDArray[np.integer] | None = None  # (batch, regions): indices into FeatureInfo.labels


@dataclass(frozen=True)
class Thumbnail:
    """A small copy of a picture, to show."""

    jpeg: bytes
    # The frame that an extractor saw, and that boxes refer to: x1, y1, x2, y2 as shares of the
    # picture. It lies inside a cropped picture, and reaches beyond a padded one.
    window: tuple[float, float, float, float] = (0, 0, 1, 1)


@dataclass(frozen=True)
class Provenance:
    """What made a set of features."""

    extractor: str
    weights: str | None = None
    preprocessing: Mapping[str, str | int | float] = field(default_factory=dict)

    def conflicts(self, other: Provenance) -> list[str]:
        """Each fact that both state, and state differently. Precision changes only the rounding."""
        mine, theirs = (
            {"extractor": p.extractor, "weights": p.weights, **p.preprocessing}
            for p in (self, other)
        )
        return [
            f"{key} {value} against {theirs[key]}"
            for key, value in mine.items()
            if key != "precision" and value is not None and theirs.get(key) not in (None, value)
        ]


@dataclass(frozen=True)
class FeatureInfo:
    images: int
    dim: int
    regions: int  # the most that any image has
    provenance: Provenance
    labels: tuple[str, ...] = ()  # the names of the region classes, where a detector gave them
    boxes: bool = True  # whether its regions have boxes
