"""How the other subpackages reach `features`, which they may not import.

It is named here and loaded on use, so whoever passes stores of their own never loads it.
"""

import os
from pkgutil import resolve_name
from typing import TypeGuard

from mmtkit.core.errors import InputError
from mmtkit.core.images import Provenance
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import FeatureStore, PictureReader, Pictures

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
