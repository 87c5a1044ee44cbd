"""A picture that a client sent."""

import io
import warnings
from dataclasses import dataclass
from typing import Self

from PIL import Image

from mmtkit.core import InputError
from mmtkit.features.pictures import MAX_PIXELS, open_picture
from mmtkit.serve.limits import Refusal

# Pillow's other decoders are less well tried, and that for EPS would start another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")


@dataclass(frozen=True)
class Upload:
    """It waits in the queue as its file's bytes, which are far smaller than its pixels."""

    content: bytes
    pixels: int

    @classmethod
    def checked(cls, content: bytes) -> Self:
        """Reads only the header."""
        too_large = Refusal(413, f"The picture has more than {MAX_PIXELS:,} pixels. Scale it down.")
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                width, height = Image.open(io.BytesIO(content), formats=_FORMATS).size
        except Image.DecompressionBombError:
            raise too_large from None
        except Exception:  # each decoder has its own way to fail
            kinds = ", ".join(_FORMATS)
            raise Refusal(415, f"The file is not a picture of these kinds: {kinds}.") from None
        if width * height > MAX_PIXELS:
            raise too_large
        return cls(content, width * height)

    def decode(self) -> Image.Image:
        try:
            return open_picture(self.content, "The picture")
        except InputError:
            raise Refusal(422, "The picture is damaged or cut short. Send another copy.") from None
