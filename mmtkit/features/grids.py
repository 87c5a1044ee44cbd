"""Grids of features: pooling them, and their cells as regions."""

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageBatch


def pool_grid(grids: NDArray[np.floating], side: int) -> NDArray[np.floating]:
    """(batch, height, width, dim) to (batch, side, side, dim), as torch's adaptive mean does."""
    if side > min(grids.shape[1:3]):
        height, width = grids.shape[1:3]
        raise InputError(f"--grid {side} is larger than the extractor's own, {height}x{width}.")
    for axis in (1, 2):
        length = grids.shape[axis]
        spans = [range(n * length // side, -(-(n + 1) * length // side)) for n in range(side)]
        grids = np.stack([grids.take(span, axis).mean(axis) for span in spans], axis)
    return grids


def cell_boxes(height: int, width: int) -> NDArray[np.float32]:
    """(height * width, 4), row by row."""
    rows, columns = np.divmod(np.arange(height * width), width)
    corners = np.stack([columns, rows, columns + 1, rows + 1], -1)
    return (corners / [width, height, width, height]).astype(np.float32)


def grid_regions(grids: NDArray[np.floating]) -> ImageBatch:
    """(batch, height, width, dim) as regions, row by row, whose boxes are the cells."""
    batch, height, width, dim = grids.shape
    return ImageBatch(
        grids.reshape(batch, -1, dim),
        np.zeros((batch, height * width), dtype=bool),
        np.tile(cell_boxes(height, width), (batch, 1, 1)),
    )
