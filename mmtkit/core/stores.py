"""How the other subpackages reach `features`, which they may not import.

It is named here and loaded on use, so whoever passes stores of their own never loads it.
"""

import os
from collections.abc import Callable, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TypeGuard

from mmtkit.core.errors import InputError
from mmtkit.core.images import Provenance
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import FeatureStore, Picture, PictureMatcher, PictureReader, Pictures

if TYPE_CHECKING:
    from PIL.Image import Image

Features = FeatureStore | Pictures | StrPath


def open_features(features: Features | None) -> FeatureStore | Pictures | None:
    """The Python argument `features`: a store, a folder of pictures, or the path of either."""
    if isinstance(features, str | os.PathLike):
        return resolve_name("mmtkit.features:open_store_or_pictures")(features)
    if features is not None and not isinstance(features, FeatureStore | Pictures):
        raise InputError(
            "features must be a feature store, a folder of pictures or the path of either, "
            f"and not this {type(features).__name__}."
        )
    return features


def are_pictures(features: FeatureStore | Pictures | None) -> TypeGuard[Pictures]:
    return features is not None and not isinstance(features, FeatureStore)


def picture_reader(extractor: str | Provenance, device: str) -> PictureReader:
    """An extractor by its name, or the one that made features of this provenance."""
    return resolve_name("mmtkit.features:LazyExtractor")(extractor, device)


def open_pictures(pictures: Pictures | StrPath | None) -> Pictures | None:
    """The Python argument `pictures`: a folder of pictures, or its path."""
    if isinstance(pictures, str | os.PathLike):
        pictures = resolve_name("mmtkit.features:open_store_or_pictures")(pictures)
    if pictures is None or isinstance(pictures, Pictures):
        return pictures
    given = "a feature store" if isinstance(pictures, FeatureStore) else f"{pictures!r:.60}"
    raise InputError(
        f"This needs the pictures themselves, and not {given}. Give their folder as "
        "--image-dir DIR (in Python: pictures=)."
    )


def find_pictures(
    images: Sequence[Picture], pictures: Pictures | None, needed: Sequence[object]
) -> dict[int, Callable[[], "Image"]]:
    """For each `needed` row, a function that reads its picture. A missing one is refused now."""
    return resolve_name("mmtkit.features.given:find_pictures")(images, pictures, needed)


def picture_matcher(matcher: str | PictureMatcher, device: str) -> PictureMatcher:
    """The Python argument `matcher`: the name of one of ours, or the user's own."""
    if isinstance(matcher, str):
        return resolve_name("mmtkit.features:make_matcher")(matcher, device)
    if not isinstance(matcher, PictureMatcher):
        raise InputError(
            "matcher must be a name, such as 'siglip2', or have a method fit(texts, pictures), "
            f"and this {type(matcher).__name__} has none."
        )
    return matcher
