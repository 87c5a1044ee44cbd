"""What every format's reader gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from numpy.typing import NDArray

from mmtkit.core.settings import Settings

# One image's axes: channels, height, width, regions.
Layout = Literal["chw", "hwc", "whc", "rc", "cr"]
BoxOrder = Literal["xyxy", "yxyx", "none"]


class ImportOptions(Settings):
    """What a format leaves open."""

    layout: Layout | None = None
    rows: tuple[Path, ...] = ()  # for each image list, its images' rows
    rows_from: Literal[0, 1] | None = None  # the number of the first row
    dataset: str | None = None
    boxes: BoxOrder | None = None
    box_array: Path | None = None  # (images, regions, 4), as `export` writes it
    padding_array: Path | None = None  # (images, regions), likewise
    image_dir: Path | None = None  # the pictures, whose sizes turn pixel boxes into shares
    labels: Path | None = None  # the classes' names: one a line, or JSON


class Regions(NamedTuple):
    """One image, with the axes and boxes of a store."""

    features: NDArray  # (regions, dim)
    boxes: NDArray | None = None  # (regions, 4)
    labels: NDArray | None = None  # (regions,)
    grid: str | None = None  # such as 14x14, if the regions are cells


@dataclass(frozen=True)
class Source:
    count: int
    read: Callable[[int], Regions]
    names: Sequence[str] | None = None  # None for a bare array, whose rows an image list names
    labels: Sequence[str] = ()
