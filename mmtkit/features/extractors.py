"""What an extractor is, the one that needs no weights, and all of them by name."""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import unknown_name
from mmtkit.core.hardware import Precision
from mmtkit.core.images import ImageBatch
from mmtkit.features.framing import Framing
from mmtkit.features.grids import pool_grid

EXTRACTORS = (
    "pixels",
    "resnet50-res4f",
    "resnet50-avgpool",
    "timm:MODEL",
    "siglip",
    "siglip2",
    "detr",
)


@runtime_checkable
class Extractor(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def weights(self) -> str | None: ...

    @property
    def framing(self) -> Framing:
        """How it wants its pictures, unless the user chooses otherwise."""

    def __call__(self, pixels: NDArray[np.uint8], /) -> NDArray[np.floating] | ImageBatch:
        """(batch, height, width, 3) to (batch, rows, columns, dim); 1 by 1 for a pooled vector.

        A detector gives regions instead, and names their classes in an attribute `labels`.
        """


class Pixels:
    """A 4x4 grid. Each cell holds its own 2x2 colours in [0, 1], which makes 12 numbers."""

    name = "pixels"
    weights = None
    framing = Framing(64, "squeeze", interpolation="box")

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.floating]:
        colours = pool_grid(pixels.astype(np.float32) / 255, 8)  # (batch, 8, 8, 3)
        return colours.reshape(-1, 4, 2, 4, 2, 3).swapaxes(2, 3).reshape(-1, 4, 4, 12)


def is_extractor_name(name: str) -> bool:
    return name in EXTRACTORS or name.startswith("timm:")


def check_extractor_name(name: str) -> None:
    if not is_extractor_name(name):
        raise unknown_name("extractor", name, EXTRACTORS)


def make_extractor(name: str, device: str, precision: Precision) -> Extractor:
    check_extractor_name(name)
    if name == "pixels":
        return Pixels()
    from mmtkit.features import detector, encoders  # these import torch

    if name == "detr":
        return detector.Detr.load(device, precision)
    return encoders.load_encoder(name, device, precision)
