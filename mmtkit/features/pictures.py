"""Finding pictures in a folder, and reading each as upright RGB of one size."""

import filecmp
import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from mmtkit.core.errors import InputError
from mmtkit.core.folders import visible_files
from mmtkit.core.images import IMAGE_EXTENSIONS, image_id
from mmtkit.core.outputs import StrPath
from mmtkit.features.lists import listed_ids

Fit = Literal["crop", "squeeze", "pad"]

MAX_PIXELS = 80_000_000  # below the size at which Pillow starts to warn
WHITE = (255, 255, 255)


class PictureFolder:
    """The pictures under a folder, by id. Hidden files and other kinds of file do not count."""

    def __init__(self, folder: StrPath) -> None:
        self.folder = Path(folder)
        if not self.folder.is_dir():
            raise InputError(f"There is no image folder {folder}.")
        self._files: dict[str, list[str]] = {}
        for name in visible_files(self.folder):
            if name.rpartition(".")[2].lower() in IMAGE_EXTENSIONS:
                self._files.setdefault(image_id(name), []).append(name)

    def __str__(self) -> str:
        return f"the folder {self.folder}"

    def __contains__(self, id_: object) -> bool:
        return id_ in self._files

    def path(self, id_: str) -> Path:
        first, *others = (self.folder / name for name in sorted(self._files[id_]))
        for other in others:
            if not filecmp.cmp(first, other, shallow=False):
                raise InputError(f"{first} and {other} share the id {id_!r}. Rename one of them.")
        return first

    def size(self, id_: str) -> tuple[int, int]:
        """The width and height of the upright picture."""
        path = self.path(id_)
        return open_picture(path.read_bytes(), path).size

    def select(self, lists: dict[str, list[str]] | None) -> list[str]:
        """The ids that the named `lists` give, each once; without lists, all."""
        if not (selected := sorted(self._files) if lists is None else listed_ids(lists, self)):
            where = " or ".join(lists) if lists else self
            raise InputError(f"No picture in {where}. Extensions: {', '.join(IMAGE_EXTENSIONS)}.")
        for id_ in selected:
            self.path(id_)
        return selected


def open_picture(content: bytes, name: StrPath) -> Image.Image:
    """Decode a picture to its upright RGB form, on white."""
    too_large = InputError(f"{name} has more than {MAX_PIXELS:,} pixels. Scale it down.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture: Image.Image = Image.open(io.BytesIO(content))
        if picture.width * picture.height <= MAX_PIXELS:
            picture.load()
            return _to_rgb(ImageOps.exif_transpose(picture))
    except Image.DecompressionBombError:
        pass
    except (OSError, SyntaxError, ValueError) as error:
        reason = "unknown format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise InputError(
            f"{name} is not a whole picture ({reason}). Replace it and run the command again, "
            "without --force: the work so far is kept."
        ) from error
    raise too_large


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        grey = np.rint(np.asarray(picture) / 257).clip(0, 255)
        picture = Image.fromarray(grey.astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, WHITE)
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")


@dataclass(frozen=True)
class Framing:
    """How a picture becomes a square of `size` pixels."""

    size: int
    fit: Fit
    crop_share: float = 1.0  # how much of the short side a crop keeps
    interpolation: str = "bilinear"

    def __call__(self, picture: Image.Image) -> NDArray[np.uint8]:
        """(size, size, 3)."""
        square, method = (self.size, self.size), Image.Resampling[self.interpolation.upper()]
        width, height = picture.size
        if self.fit == "squeeze":
            return np.asarray(picture.resize(square, method))
        if self.fit == "crop":
            return np.asarray(picture.resize(square, method, self._crop_box(width, height)))
        width, height = (max(1, round(n * self.size / max(picture.size))) for n in picture.size)
        canvas = Image.new("RGB", square, WHITE)
        corner = ((self.size - width) // 2, (self.size - height) // 2)
        canvas.paste(picture.resize((width, height), method), corner)
        return np.asarray(canvas)

    def _crop_box(self, width: int, height: int) -> tuple[float, float, float, float]:
        """What torchvision keeps, which resizes to whole pixels and then crops whole pixels."""
        short = int(self.size / self.crop_share)

        def span(length: int) -> tuple[float, float]:
            resized = short * length // min(width, height)
            start = round((resized - self.size) / 2)
            return start * length / resized, (start + self.size) * length / resized

        (left, right), (top, bottom) = span(width), span(height)
        return left, top, right, bottom
