"""Bare arrays with a row for each image: `.npy`, HDF5 and `.pth`."""

import math
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.plugins import import_extra
from mmtkit.features.formats.source import ImportOptions, Layout, Regions, Source
from mmtkit.features.grids import cell_boxes

_LOCAL, _LOCAL_SIDE = "local_feats", 7  # MultimodalNMT's flattened grid


def open_npy(path: Path, options: ImportOptions) -> Source:
    array, layout = _map_npy(path), options.layout
    boxes = _beside(options.box_array, path, len(array), (4,))
    padding = _beside(options.padding_array, path, len(array), ())
    for extra in (boxes, padding):
        if extra is not None and array.shape[:-1] == extra.shape[:2]:  # it shows the regions' axis
            layout = layout or "rc"
    source = _by_rows(path, array.shape, array.__getitem__, layout)

    def read(row: int) -> Regions:
        found = source.read(row)
        for file, extra in [(options.box_array, boxes), (options.padding_array, padding)]:
            if extra is not None and extra.shape[1] != len(found.features):
                raise InputError(f"{file} of shape {extra.shape} does not fit {path}.")
        if boxes is not None:
            place = f"{options.box_array}, row {row + 1}"
            found = found._replace(boxes=_checked_shares(boxes[row], place))
        return found if padding is None else _without_padding(found, padding[row].astype(bool))

    return Source(source.count, read)


def _map_npy(path: Path) -> NDArray:
    try:
        return np.atleast_1d(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a whole .npy array of numbers ({error}).") from error


def _beside(file: Path | None, path: Path, images: int, tail: tuple[int, ...]) -> NDArray | None:
    """An array of (images, regions, *tail) that goes with the features at `path`."""
    if file is None:
        return None
    array = _map_npy(file)
    fits = array.ndim == 2 + len(tail) and (len(array), *array.shape[2:]) == (images, *tail)
    if not fits or array.dtype.kind not in "fiub":
        raise InputError(f"{file} of shape {array.shape} does not fit {path}.")
    return array


def _checked_shares(boxes: NDArray, place: str) -> NDArray:
    if not (((boxes >= 0) & (boxes <= 1)).all() and (boxes[:, :2] <= boxes[:, 2:]).all()):
        raise InputError(f"{place}: a box is not x1, y1, x2, y2 as shares from 0 to 1.")
    return boxes


def _without_padding(found: Regions, padding: NDArray[np.bool_]) -> Regions:
    return Regions(found.features[~padding], None if found.boxes is None else found.boxes[~padding])


def open_hdf5(path: Path, options: ImportOptions) -> Source:
    h5py = import_extra("h5py", "hdf5")
    import_extra("hdf5plugin", "hdf5")  # registers Blosc, which PyTables compresses with
    try:
        file = h5py.File(path, "r", rdcc_nbytes=64 * 2**20)  # room for a chunk of many rows
    except OSError as error:
        raise InputError(f"{path} is not a whole HDF5 file ({error}).") from error
    names: list[str] = []
    file.visititems(lambda name, item: names.append(name) if hasattr(item, "shape") else None)
    name = (options.dataset or (names[0] if len(names) == 1 else _LOCAL)).lstrip("/")
    if name not in names:
        raise unknown_name(f"--dataset in {path}:", name, names)
    array = file[name]
    if name == _LOCAL and array.ndim == 2 and array.shape[1] % _LOCAL_SIDE**2 == 0:
        layout, dim = options.layout or "whc", array.shape[1] // _LOCAL_SIDE**2
        cell = [{"c": dim, "r": _LOCAL_SIDE**2}.get(axis, _LOCAL_SIDE) for axis in layout]
        return _by_rows(path, (len(array), *cell), lambda row: array[row].reshape(cell), layout)
    return _by_rows(path, array.shape, array.__getitem__, options.layout)


def open_pth(path: Path, options: ImportOptions) -> Source:
    """fairseq_mmt's tensor of patches, and its mask of padding if one lies beside it."""
    tensor, mask_path = _load_tensor(path), path.with_stem(f"{path.stem}_mask")
    source = _by_rows(path, tensor.shape, lambda n: tensor[n].float().numpy(), options.layout)
    mask = _load_tensor(mask_path) if mask_path.exists() else None

    def read(row: int) -> Regions:
        found = source.read(row)
        count = len(found.features)
        if found.boxes is None and (side := math.isqrt(count - 1)) > 1 and side**2 == count - 1:
            # A vision Transformer's class token, which stands for the whole, and its patches.
            found = found._replace(boxes=np.concatenate([cell_boxes(1, 1), cell_boxes(side, side)]))
        if mask is None:
            return found
        if len(mask) != source.count or mask[row].numel() != count:
            raise InputError(f"{mask_path} of shape {tuple(mask.shape)} does not fit {path}.")
        return _without_padding(found, mask[row].bool().flatten().numpy())

    return Source(source.count, read)


def _load_tensor(path: Path) -> Any:
    import torch

    try:
        # Only torch's zip format can be mapped; one from before torch 1.6 is read whole.
        tensor = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path} holds something other than tensors, so it was not loaded: that could run code."
        ) from error
    except (RuntimeError, EOFError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not a whole .pth file.") from error
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"{path} holds a {type(tensor).__name__}, and not one tensor.")
    return tensor.detach()


def _by_rows(
    path: Path, shape: tuple[int, ...], row_of: Callable[[int], NDArray], layout: Layout | None
) -> Source:
    axes = checked_layout(f"A row of {path}", tuple(shape[1:]), layout, grid="chw")
    return Source(shape[0], lambda row: arranged(np.asarray(row_of(row)), axes))


def checked_layout(name: str, shape: tuple[int, ...], layout: Layout | None, *, grid: str) -> str:
    """One image's axes: those given, or else the usual ones if its sizes allow."""
    axes = layout or {2: "rc", 3: grid}.get(len(shape), "c")
    fits = len(axes) == len(shape)
    if fits and layout is None and len(shape) > 1:
        fits = not (_may_be_channels_first(*shape) if axes == "rc" else _looks_turned(shape, axes))
    if not fits:
        raise InputError(
            f"{name} has the shape {shape}. Say which axes those are with --layout: chw, hwc or "
            "whc for a grid, rc or cr for regions (c is for channels; nmtpytorch saves cr)."
        )
    return axes


def _looks_turned(shape: tuple[int, ...], axes: str) -> bool:
    """Networks have channels by the 64, and grids are mostly square."""
    channels = shape[axes.index("c")]
    opposite = shape[-1] if axes[0] == "c" else shape[0]
    likelier = (opposite % 64 == 0 and channels % 64 != 0) or shape[1] == channels
    return opposite > channels and likelier


def _may_be_channels_first(first: int, second: int) -> bool:
    """Whether (first, second) could well be a network's channels, and then the cells of a grid."""
    if first < 64 or first % 8:
        return False
    if _is_square(second):  # but 256 x 1,024 are a vision Transformer's patches and its width
        return not (_is_square(first) and first < second and second.bit_count() == 1)
    return first % 64 == 0 and (second % 64 != 0 or (first > second and not _is_square(first)))


def _is_square(number: int) -> bool:
    return math.isqrt(number) ** 2 == number


def arranged(values: NDArray, axes: str) -> Regions:
    """One image's values, whose axes are these letters, as regions. Cells come row by row."""
    if "r" in axes:
        regions = values if axes == "rc" else values.T
        return arranged(regions[0], "c") if len(regions) == 1 else Regions(regions)
    grid = values[None, None] if axes == "c" else values.transpose(*map(axes.index, "hwc"))
    height, width, dim = grid.shape
    return Regions(grid.reshape(-1, dim), cell_boxes(height, width), grid=f"{height}x{width}")
