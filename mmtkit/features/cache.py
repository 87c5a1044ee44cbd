"""The features that training extracts from a folder, kept for later runs.

There is one folder of stores for each kind of features. An image's id there is a digest of its
content, so a picture may move or be renamed, and one that has changed is extracted again.
"""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import platformdirs
from filelock import FileLock

from mmtkit.core.manifests import digest
from mmtkit.core.progress import progress_bar
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.sequences import chunks
from mmtkit.features.configured import ConfiguredExtractor
from mmtkit.features.extraction import DEFAULT_BATCH_SIZE
from mmtkit.features.joining import JoinedStore
from mmtkit.features.manifest import MANIFEST
from mmtkit.features.pictures import Source, read_picture
from mmtkit.features.store import Store
from mmtkit.features.writer import write_store

logger = logging.getLogger(__name__)


def cached_features(extractor: ConfiguredExtractor, pictures: Mapping[str, Source]) -> FeatureStore:
    """A store that has the `pictures`, under their digests. It extracts those that it lacks."""
    provenance = extractor.info.provenance
    root = os.environ.get("MMTKIT_CACHE") or platformdirs.user_cache_path("mmtkit")
    folder = Path(root, "features", digest(asdict(provenance))[:16])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # a second training waits, and then finds the work done
        parts: list[Store] = []
        while ((part := folder / f"part-{len(parts) + 1}") / MANIFEST).exists():
            parts.append(Store(part))
        missing = [key for key in pictures if not any(key in store.ids for store in parts)]
        logger.info(
            f"{len(pictures) - len(missing):,} of {len(pictures):,} pictures have their "
            f"{provenance.extractor} features in {folder} already."
        )
        if missing:
            with write_store(part, provenance, labels=extractor.info.labels) as writer:
                missing = [key for key in missing if key not in writer.checksums]
                with progress_bar("Extracting", len(missing)) as bar:
                    for keys in chunks(missing, DEFAULT_BATCH_SIZE):
                        writer.add(keys, extractor(read_picture(pictures[key]) for key in keys))
                        bar.advance(len(keys))
            parts.append(Store(part))
    return parts[0] if len(parts) == 1 else JoinedStore(parts)
