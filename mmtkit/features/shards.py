"""A shard: a folder with the features of some images, which appears whole or not at all."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.lines import write_lines
from mmtkit.core.outputs import atomic_path

# One row for each region: the regions of all the images, one image after another.
REGION_ARRAYS = {"features": np.float16, "boxes": np.float32, "labels": np.int32}


def shard_path(store: Path, number: int) -> Path:
    return store / f"shard-{number:05d}"


def write_shard(path: Path, ids: Sequence[str], arrays: Mapping[str, NDArray]) -> None:
    with atomic_path(path) as folder:
        folder.mkdir()
        write_lines(folder / "ids.txt", ids)
        for name, array in arrays.items():
            with (folder / f"{name}.npy").open("wb") as file:
                write_array(file, array.shape, array.dtype, [array])


def write_array(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, blocks: Iterable[NDArray]
) -> None:
    """A `.npy` file from blocks of rows. Unlike `np.save`, it reports a full disk as such."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(np.ascontiguousarray(block, dtype).data)


class Shard(NamedTuple):
    ids: list[str]
    dim: int
    regions: int  # the most that any image has


def read_shard(path: Path, arrays: Sequence[str]) -> Shard:
    """What a shard with these `arrays` holds. It refuses files that do not fit each other."""
    offsets, features = map_array(path, "offsets"), map_array(path, "features")
    if offsets.ndim != 1 or offsets.dtype.kind != "i" or len(offsets) < 2:
        raise damaged(path / "offsets.npy")
    if offsets[0] != 0 or (counts := np.diff(offsets)).min() < 1:
        raise damaged(path / "offsets.npy")
    if len(ids := _read_ids(path)) != len(counts):
        raise damaged(path / "ids.txt")
    dim, total = features.shape[-1] if features.ndim else 0, int(offsets[-1])
    shapes = {"features": (total, dim), "boxes": (total, 4), "labels": (total,)}
    for name in arrays:
        if (features if name == "features" else map_array(path, name)).shape != shapes[name]:
            raise damaged(path / f"{name}.npy")
    return Shard(ids, dim, int(counts.max()))


def _read_ids(shard: Path) -> list[str]:
    try:
        return (shard / "ids.txt").read_bytes().decode().split("\n")[:-1]
    except (FileNotFoundError, ValueError) as error:
        raise damaged(shard / "ids.txt") from error


def map_array(shard: Path, name: str) -> NDArray:
    try:  # NumPy would resolve a Path, which is slow over thousands of shards
        return np.load(str(shard / f"{name}.npy"), mmap_mode="r", allow_pickle=False)
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise damaged(shard / f"{name}.npy") from error


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Copy the whole store again.")
