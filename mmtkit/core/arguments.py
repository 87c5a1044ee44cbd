"""Refusing a Python argument of the wrong type, by its name."""

import os
from collections.abc import Container
from numbers import Integral
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.outputs import StrPath
from mmtkit.core.sequences import as_strings
from mmtkit.core.stores import open_features


def check_type(name: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {wanted}, and not this {type(value).__name__}.")


def check_language(name: str, value: object) -> None:
    check_type(name, value, str, "a language code")


def as_count(name: str, value: Any, least: int = 0) -> int:
    check_type(name, value, Integral, "a whole number")
    if value < least:
        raise InputError(f"{name} must be at least {least}, and is {value}.")
    return int(value)


def as_path(name: str, path: StrPath) -> Path:
    check_type(name, path, str | os.PathLike, "a path")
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
