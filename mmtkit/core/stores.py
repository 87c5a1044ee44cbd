"""How the other subpackages get a feature store from its path."""

import os
from pkgutil import resolve_name

from mmtkit.core.errors import InputError
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import FeatureStore

# Named and not imported: whoever passes stores of their own never loads that subpackage.
_OPENER = "mmtkit.features:open_store"


def as_store(features: FeatureStore | StrPath | None) -> FeatureStore | None:
    """The Python argument `features`, which may be a store or its path."""
    if isinstance(features, str | os.PathLike):
        return resolve_name(_OPENER)(features)
    if features is not None and not isinstance(features, FeatureStore):
        raise InputError(
            f"features must be a feature store or its path, and not this {type(features).__name__}."
        )
    return features
