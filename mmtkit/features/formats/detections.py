"""Detectors' regions, filed by image: a bottom-up TSV, VTLM's pickles, and folders of `.npz`."""

import base64
import codecs
import logging
import os
import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.features.formats.arrays import arranged, checked_layout
from mmtkit.features.formats.labels import VISUAL_GENOME_CLASSES, read_labels
from mmtkit.features.formats.pickles import read_arrays
from mmtkit.features.formats.source import BoxOrder, ImportOptions, Regions, Source
from mmtkit.features.pictures import PictureFolder

logger = logging.getLogger(__name__)

MAX_TSV_LINE_BYTES = 64 * 2**20

_VTLM_KEYS = [f"detection_{name}" for name in ("features", "boxes", "classes", "scores")]
_OPEN_IMAGES_DIM, _OPEN_IMAGES_CLASSES = 1536, 601
_SLACK = 0.1  # a detector's box may reach this far past its picture


def open_tsv(path: Path, options: ImportOptions) -> Source:
    names, places = [], []  # each place is a line's number and where it starts
    with path.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_TSV_LINE_BYTES), b""), 1):
            if line.isspace():
                continue
            if line.count(b"\t") != 5 or len(line) == MAX_TSV_LINE_BYTES:
                raise InputError(
                    f"{path}:{number}: not the six columns image_id, image_w, image_h, num_boxes, "
                    f"boxes and features, in under {MAX_TSV_LINE_BYTES:,} bytes."
                )
            name = line[: line.index(b"\t")].removeprefix(codecs.BOM_UTF8)
            if name != b"image_id":
                names.append(name.decode(errors="replace"))
                places.append((number, file.tell() - len(line)))

    def read(row: int) -> Regions:
        number, start = places[row]
        with path.open("rb") as file:
            file.seek(start)
            _, width, height, count, *columns = file.readline().rstrip().split(b"\t")
        try:
            boxes, features = (_from_base64(column).reshape(int(count), -1) for column in columns)
            size = float(width), float(height)
        except ValueError as error:
            raise InputError(f"{path}:{number}: the line is cut or damaged ({error}).") from error
        return Regions(features, _our_boxes(boxes, options.boxes, size, f"{path}:{number}"))

    return Source(len(names), read, names)


def _from_base64(column: bytes) -> NDArray[np.float32]:
    if column.startswith(b"b'"):  # what Python 3's csv module makes of the authors' bytes
        column = column[2:-1]
    return np.frombuffer(base64.b64decode(column, validate=True), np.float32)


def open_vtlm(path: Path, options: ImportOptions) -> Source:
    files, sizes = _files(path, ".pkl"), _Sizes(options)
    features, _, _, scores = read_arrays(path / files[0], _VTLM_KEYS)
    classes = scores.shape[1] if scores.ndim == 2 else None
    if options.labels:
        names = read_labels(options.labels, classes)
    else:
        open_images = features.shape[-1:] == (_OPEN_IMAGES_DIM,)
        usual = _OPEN_IMAGES_CLASSES if open_images else VISUAL_GENOME_CLASSES
        names = list(map(str, range(classes or usual)))

    def read(row: int) -> Regions:
        file = path / files[row]
        features, boxes, labels = read_arrays(file, _VTLM_KEYS[:3])
        if features.ndim > 2 and features.size == len(features) * features.shape[-1]:
            features = features.reshape(len(features), -1)  # pooled from a map of 1 by 1
        if not np.isin(labels, np.arange(len(names))).all():
            raise InputError(
                f"{file} has a class outside 0 to {len(names) - 1}. Name the classes with --labels."
            )
        if _in_pixels(boxes) and options.boxes is None:
            raise InputError(
                f"{file} has boxes in pixels, so they are not TensorFlow's. Give their order, as "
                "--boxes xyxy, and --image-dir for the pictures' sizes; or --boxes none."
            )
        size = sizes.of(files[row], boxes, file)
        return Regions(features, _our_boxes(boxes, options.boxes or "yxyx", size, file), labels)

    return Source(len(files), read, files, names)


def open_npz_folder(path: Path, options: ImportOptions) -> Source:
    """`X_att`, with the boxes of `X_box_relative` or `X_box`; or `X_fc`, with one vector each."""
    if len(inside := list(path.glob("*_att"))) == 1:
        path = inside[0]
    path = Path(os.path.normpath(path.absolute()))  # a link to it keeps its own neighbours
    files, sizes = _files(path, ".npz", ".npy"), _Sizes(options)
    names, stem = [name[:-4] for name in files], path.name.removesuffix("_att")
    beside = (path.with_name(stem + end) for end in ("_box_relative", "_box"))
    box_folder = next(filter(Path.is_dir, beside), None) if options.boxes != "none" else None

    def read(row: int) -> Regions:
        values = _load_numbers(file := path / files[row])
        axes = checked_layout(str(file), values.shape, options.layout, grid="hwc")
        if "r" not in axes:
            return arranged(values, axes)
        values = values.T if axes == "cr" else values
        if box_folder is None:
            return Regions(values)
        boxes = _load_numbers(file := box_folder / f"{names[row]}.npy")
        size = sizes.of(names[row], boxes, file)
        return Regions(values, _our_boxes(boxes, options.boxes, size, file))

    if options.boxes != "none" and read(0).boxes is None:
        missing = f"There is no {stem}_box_relative or {stem}_box beside {path}"
        if options.boxes or options.image_dir:
            raise InputError(f"{missing}.")
        logger.warning("%s, so the regions have no boxes.", missing)
    return Source(len(files), read, names)


def _load_numbers(path: Path) -> NDArray:
    try:
        with path.open("rb") as file:
            found = np.load(file, allow_pickle=False)
            return found if isinstance(found, np.ndarray) else found["feat"]
    except (ValueError, EOFError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not a whole array of numbers (in an .npz, under the key feat)."
        ) from error


def _files(folder: Path, *suffixes: str) -> list[str]:
    found = (file.relative_to(folder) for file in folder.rglob("*") if file.suffix in suffixes)
    if not (names := sorted(f.as_posix() for f in found if not f.name.startswith("."))):
        raise InputError(f"{folder} is not a folder of {' or '.join(suffixes)} files.")
    return names


def _in_pixels(boxes: NDArray) -> bool:
    return bool(boxes.max(initial=0) > 1 + _SLACK)


class _Sizes:
    """What to divide an image's boxes by."""

    def __init__(self, options: ImportOptions) -> None:
        self._wanted = options.boxes != "none"
        self._pictures = PictureFolder(options.image_dir) if options.image_dir else None

    def of(self, name: str, boxes: NDArray, file: Path) -> tuple[float, float]:
        if not (self._wanted and _in_pixels(boxes)):
            return 1, 1
        if self._pictures is None:
            raise InputError(
                f"{file} has boxes in pixels, and not the picture's size. Give --image-dir DIR, "
                "or do without boxes: --boxes none."
            )
        if (id_ := image_id(name)) not in self._pictures:
            raise InputError(f"No image {id_!r} in {self._pictures}, to take its size from.")
        return self._pictures.size(id_)


def _our_boxes(
    boxes: NDArray, order: BoxOrder | None, size: tuple[float, float], place: object
) -> NDArray | None:
    """x1, y1, x2, y2, as shares of the picture's (width, height)."""
    if order == "none":
        return None
    if boxes.shape[1:] != (4,) or min(size) <= 0:
        raise InputError(f"{place}: boxes of shape {boxes.shape} in a picture of size {size}.")
    shares = (boxes[:, [1, 0, 3, 2]] if order == "yxyx" else boxes) / np.tile(size, 2)
    inside = (shares >= -_SLACK) & (shares <= 1 + _SLACK)
    if not (inside.all() and (shares[:, :2] <= shares[:, 2:]).all()):
        raise InputError(
            f"{place}: a box is not two corners within its picture. Check their order (--boxes)."
        )
    return shares.clip(0, 1)
