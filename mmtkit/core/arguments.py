"""Python arguments that are paths, or that hold images."""

import os
from collections.abc import Container
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.outputs import StrPath
from mmtkit.core.sequences import as_strings
from mmtkit.core.stores import open_features


def as_path(name: str, path: StrPath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{name} must be a path, and not this {type(path).__name__}.")
    return Path(path)


def as_images(name: str, images: Any) -> Container[str]:
    """Where to look for images: a store, its path, a PictureFolder, or a list of their names."""
    if isinstance(images, str | os.PathLike):
        images = open_features(images)
    # `in` would search a pandas column's index, and scan a list once for each image.
    if isinstance(images, list | tuple) or hasattr(images, "ndim"):
        return set(map(image_id, as_strings(name, images)))
    if not isinstance(images, Container):
        raise InputError(
            f"{name} must be a feature store, its path, a PictureFolder or a list of image names, "
            f"and not this {type(images).__name__}."
        )
    return images
