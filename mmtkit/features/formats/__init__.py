"""Other tools' feature files, each read an image at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mmtkit.features.formats.arrays import open_hdf5, open_npy, open_pth
from mmtkit.features.formats.detections import open_npz_folder, open_tsv, open_vtlm
from mmtkit.features.formats.source import ImportOptions, Source


class Format(NamedTuple):
    open: Callable[[Path, ImportOptions], Source]
    options: tuple[str, ...]  # those that mean something for it


FORMATS = {
    "npy": Format(open_npy, ("layout", "rows", "rows_from", "box_array", "padding_array")),
    "hdf5": Format(open_hdf5, ("layout", "rows", "rows_from", "dataset")),
    "bottom-up-tsv": Format(open_tsv, ("boxes",)),
    "vtlm": Format(open_vtlm, ("boxes", "image_dir", "labels")),
    "npz-folder": Format(open_npz_folder, ("layout", "boxes", "image_dir")),
    "pth": Format(open_pth, ("layout", "rows", "rows_from")),
}
