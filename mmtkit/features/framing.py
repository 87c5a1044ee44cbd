"""How a picture is resized, cropped and padded for an extractor."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mmtkit.core.errors import InputError

Fit = Literal["crop", "squeeze", "pad"]
# Some timm models' own. A fit never changes its meaning, since stores and models record it.
OwnFit = Literal["squeeze-crop", "border"]

_FITS = {fit: fit for fit in (*get_args(Fit), *get_args(OwnFit))}


class _Span(NamedTuple):
    """One axis of the resized picture, and of the frame that is laid over its centre."""

    resized: int
    frame: int

    @property
    def start(self) -> int:
        """Where the frame starts in the picture. Both roundings are torchvision's."""
        if self.resized < self.frame:
            return -((self.frame - self.resized) // 2)
        return round((self.resized - self.frame) / 2)

    @property
    def kept(self) -> int:
        return min(self.resized, self.frame)

    def source(self, length: int) -> tuple[float, float]:
        """The part that is kept, in the pixels of a picture of this `length`."""
        start = max(self.start, 0)
        return start * length / self.resized, (start + self.kept) * length / self.resized


@dataclass(frozen=True)
class Framing:
    """How a picture becomes a square of `size` pixels, or a frame of (height, width).

    `squeeze` stretches it to the frame, and `pad` fits it inside, on white. The others size it by
    the frame divided by `crop_share`, and keep the centre: `crop` makes it cover that,
    `squeeze-crop` stretches it to that, and `border` fits it inside, on the colour `fill`.
    """

    size: int | tuple[int, int]
    fit: Fit | OwnFit
    crop_share: float = 1.0  # above 1, the picture is smaller than the frame
    interpolation: str = "bilinear"
    fill: str = "#000000"

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.size if isinstance(self.size, tuple) else (self.size, self.size)

    def settings(self) -> dict[str, str | int | float]:
        """All that decides the framing, as a Provenance states it."""
        height, width = self.shape
        stated: dict[str, str | int | float] = {
            "size": height if height == width else f"{height}x{width}",
            "fit": self.fit,
            "interpolation": self.interpolation,
        }
        if self.fit not in ("squeeze", "pad"):
            stated["crop_share"] = self.crop_share
            if self.fit == "border" or self.crop_share > 1:
                stated["fill"] = self.fill
        return stated

    @classmethod
    def from_settings(cls, stated: Mapping[str, str | int | float]) -> "Framing":
        """The framing that `settings` describe."""
        try:
            height, _, width = str(stated["size"]).partition("x")
            return cls(
                (int(height), int(width)) if width else int(height),
                _FITS[str(stated["fit"])],
                float(stated.get("crop_share", cls.crop_share)),
                str(stated["interpolation"]),
                str(stated.get("fill", cls.fill)),
            )
        except (KeyError, ValueError) as error:
            raise InputError(f"{dict(stated)} does not state a whole framing.") from error

    def __call__(self, picture: Image.Image) -> NDArray[np.uint8]:
        """(height, width, 3)."""
        across, down = self._spans(*picture.size)
        (left, right), (top, bottom) = across.source(picture.width), down.source(picture.height)
        # Only the kept part is resized: the whole of a long, thin picture could fill the memory.
        method = Image.Resampling[self.interpolation.upper()]
        kept = picture.resize((across.kept, down.kept), method, (left, top, right, bottom))
        colour = "white" if self.fit == "pad" else self.fill
        canvas = Image.new("RGB", (across.frame, down.frame), colour)
        canvas.paste(kept, (max(-across.start, 0), max(-down.start, 0)))
        return np.asarray(canvas)

    def window(self, width: int, height: int) -> tuple[float, float, float, float]:
        """The frame's x1, y1, x2, y2, as shares of a picture of this size."""
        (left, right), (top, bottom) = (
            (span.start / span.resized, (span.start + span.frame) / span.resized)
            for span in self._spans(width, height)
        )
        return left, top, right, bottom

    def _spans(self, width: int, height: int) -> tuple[_Span, _Span]:
        across, down = (max(1, length) for length in self._resized(width, height))
        return _Span(across, self.shape[1]), _Span(down, self.shape[0])

    def _resized(self, width: int, height: int) -> tuple[int, int]:
        """The picture's size under the frame, rounded as torchvision and timm round it."""
        down, across = self.shape
        if self.fit == "squeeze":
            return across, down
        if self.fit == "pad":
            scale = min(Fraction(across, width), Fraction(down, height))
            return round(width * scale), round(height * scale)
        across, down = int(across / self.crop_share), int(down / self.crop_share)
        if self.fit == "squeeze-crop":
            return across, down
        if self.fit == "crop" and across == down:
            short = min(width, height)
            return across * width // short, down * height // short
        ratios = width / across, height / down
        ratio = max(ratios) if self.fit == "border" else min(ratios)
        return round(width / ratio), round(height / ratio)
