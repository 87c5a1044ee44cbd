"""Image ids, and the arrays that stand for images."""

import posixpath
import re
import unicodedata
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError

IMAGE_EXTENSIONS = ("jpg", "jpeg", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp", "ppm", "pgm")

# VTLM's lists name each image's pickle.
_SUFFIX = re.compile(rf"(?:\.(?:{'|'.join(IMAGE_EXTENSIONS)}|pkl)|#\d+)$", re.IGNORECASE)


def image_id(name: str) -> str:
    """The id behind a file name or list entry: `12` for `12.jpg#3`, and for `12` itself."""
    name = unicodedata.normalize("NFC", name.strip()).replace("\\", "/")
    while suffix := _SUFFIX.search(name):
        name = name[: suffix.start()].rstrip()
    return posixpath.normpath(name) if name else ""


def shared_folder(names: Iterable[str]) -> str:
    """The leading folders that all the names have, such as `data/pictures/`, or nothing."""
    shared: str | None = None
    for name in filter(None, map(image_id, names)):
        common = name if shared is None else posixpath.commonprefix([shared, name])
        if not (shared := common[: common.rfind("/") + 1]):
            break
    return shared or ""


class ImageList:
    """A list of image names, matched to the ids that a store or folder has.

    Leading folders that the whole list shares, and `known` lacks, are dropped. A list that was
    joined from several has the shared `folders` of each. `names` is read more than once.

    A store that knows its images' folder `keeps_folders`: test/1 is then never taken for train/1.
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
        self._known, self._list_name = known, list_name

        def fits(folder: str, cut: int) -> bool:
            return any(
                id_.startswith(folder) and id_[cut:] in known for id_ in map(image_id, names)
            )

        self._cuts = {}
        for folder in sorted(folders, key=len, reverse=True) or [shared_folder(names)]:
            cuts = [0, *(slash.end() for slash in re.finditer("/", folder))]
            cuts = cuts[:-1] if getattr(known, "keeps_folders", False) else cuts
            self._cuts[folder] = next((cut for cut in cuts if fits(folder, cut)), 0)

    def id_of(self, name: str) -> str:
        id_ = image_id(name)
        return id_[next((cut for f, cut in self._cuts.items() if id_.startswith(f)), 0) :]

    def find(self, name: str, line: int) -> str:
        """The id for the entry `name`, or an error that names its line."""
        found = self.id_of(name)
        if not found:
            raise InputError(f"{self._list_name}:{line}: this line names no image, and needs one.")
        if "\r" in found:
            raise InputError(f"{self._list_name}:{line}: it has CR where LF must end a line.")
        if found not in self._known:
            raise InputError(
                f"{self._list_name}:{line}: no image {name.strip()!r} in {self._known}. "
                "Correct the line, or add the picture."
            )
        return found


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
    # The square that an extractor saw, and that boxes refer to: x1, y1, x2, y2 as shares of the
    # picture. It lies inside a cropped picture, and reaches beyond a padded one.
    window: tuple[float, float, float, float] = (0, 0, 1, 1)


@dataclass(frozen=True)
class Provenance:
    """What made a set of features."""

    extractor: str
    weights: str | None = None
    preprocessing: Mapping[str, str | int | float] = field(default_factory=dict)

    def conflicts(self, other: "Provenance") -> list[str]:
        """Each fact that both state, and state differently."""
        mine, theirs = (
            {"extractor": p.extractor, "weights": p.weights, **p.preprocessing}
            for p in (self, other)
        )
        return [
            f"{key} {value} against {theirs[key]}"
            for key, value in mine.items()
            if value is not None and theirs.get(key) not in (None, value)
        ]


@dataclass(frozen=True)
class FeatureInfo:
    images: int
    dim: int
    regions: int  # the most that any image has
    provenance: Provenance
    labels: tuple[str, ...] = ()  # the names of the region classes, where a detector gave them
    boxes: bool = True  # whether its regions have boxes
