"""Pictures as a model's input: their features are extracted when they are asked for."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from cachetools import LRUCache
from PIL import Image

from mmtkit.core.errors import InputError
from mmtkit.core.images import FeatureInfo, ImageBatch, Provenance, find_id
from mmtkit.core.outputs import StrPath
from mmtkit.core.progress import track
from mmtkit.core.protocols import FeatureStore, Picture, Pictures
from mmtkit.core.sequences import chunks
from mmtkit.features.cache import cached_features
from mmtkit.features.configured import ConfiguredExtractor, check_repeatable
from mmtkit.features.extraction import DEFAULT_BATCH_SIZE
from mmtkit.features.extractors import check_extractor_name, make_extractor
from mmtkit.features.given import check_picture
from mmtkit.features.joining import merge_batches, open_store, split_batch, stores_in
from mmtkit.features.pictures import PictureFolder, Source, content_digest, read_picture

REMEMBERED_BYTES = 512 * 2**20  # scoring and probing ask for the same pictures again and again


def open_store_or_pictures(folder: StrPath) -> FeatureStore | Pictures:
    if stores_in(Path(folder)) or not Path(folder).is_dir():
        return open_store(folder)
    if not len(pictures := PictureFolder(folder)):
        raise InputError(f"{folder} is not a feature store, and it holds no picture.")
    return pictures


class LazyExtractor:
    """A PictureReader. It builds its network when it is first needed."""

    def __init__(self, extractor: str | Provenance, device: str = "auto") -> None:
        self._wanted, self._device = extractor, device
        self._recent: LRUCache[str, ImageBatch] = LRUCache(
            REMEMBERED_BYTES, lambda image: image.features.nbytes
        )

    @property
    def info(self) -> FeatureInfo:
        return self._extractor.info

    def store_of(self, pictures: Pictures, keep: Sequence[str] = ()) -> FeatureStore:
        self._check()
        store = _FolderStore(self, pictures)
        if keep:
            sources = {id_: store.source(id_) for id_ in keep}
            shown = track(sources.items(), "Reading pictures", len(sources))
            store.digests = {id_: content_digest(source) for id_, source in shown}
            by_digest = {store.digests[id_]: source for id_, source in sources.items()}
            store.kept = cached_features(self._extractor, by_digest)
        return store

    def with_pictures(
        self, store: FeatureStore | None, images: Sequence[Picture]
    ) -> tuple[FeatureStore | None, list[str]]:
        names, loose = [], {}
        for index, image in enumerate(images):
            check_picture(image, index)
            if isinstance(image, Image.Image) or self._is_file(image, store):
                self._check()
                source = image if isinstance(image, Image.Image) else Path(image)
                names.append(content_digest(source))
                loose[names[-1]] = source
            else:
                names.append(str(os.fspath(image)))
        return (_StoreWithPictures(self, store, loose) if loose else store), names

    def read(self, sources: Sequence[Source]) -> ImageBatch:
        digests = list(map(content_digest, sources))
        found = {key: self._recent[key] for key in digests if key in self._recent}
        new = {
            key: source for key, source in zip(digests, sources, strict=True) if key not in found
        }
        for keys in chunks(new, DEFAULT_BATCH_SIZE):
            images = self._extractor(read_picture(new[key]) for key in keys)
            found.update(zip(keys, split_batch(images), strict=True))
        self._recent.update(found)
        return merge_batches([([row], found[key]) for row, key in enumerate(digests)])

    @cached_property
    def _extractor(self) -> ConfiguredExtractor:
        if isinstance(self._wanted, Provenance):
            return ConfiguredExtractor.like(self._wanted, self._device)
        extractor = make_extractor(self._wanted, self._device, "auto")
        return ConfiguredExtractor(extractor, extractor.framing)

    def _check(self) -> None:
        if isinstance(self._wanted, Provenance):
            check_repeatable(self._wanted)
        else:
            check_extractor_name(self._wanted)

    def _is_file(self, name: StrPath, store: FeatureStore | None) -> bool:
        """A string is an id if the store has it. A path is a file if it can be read as one."""
        text = str(os.fspath(name))
        if not text.strip():
            return False
        exists = os.path.isfile(text)  # noqa: PTH113 (pathlib raises on a name that is too long)
        if store is None and not exists:
            raise InputError(
                f"This model reads images, and there is no picture file {text!r}. To look up image "
                "ids, give it --image-dir DIR or --features STORE (in Python: features=)."
            )
        if store is None or find_id(text, store) is None:
            return exists
        return exists and not isinstance(name, str) and self._is_repeatable()

    def _is_repeatable(self) -> bool:
        try:
            self._check()
        except InputError:
            return False
        return True


class _FolderStore:
    """A FeatureStore of all the `pictures`. Those that have `digests` are `kept` on disk."""

    def __init__(self, reader: LazyExtractor, pictures: Pictures) -> None:
        self._reader, self._pictures = reader, pictures
        self.digests: dict[str, str] = {}
        self.kept: FeatureStore | None = None

    def __str__(self) -> str:
        return str(self._pictures)

    @property
    def info(self) -> FeatureInfo:
        return self._reader.info

    def __contains__(self, name: object) -> bool:
        return name in self._pictures

    def id_of(self, name: str) -> str | None:
        return find_id(name, self._pictures)

    def source(self, id_: str) -> Source:
        if isinstance(self._pictures, PictureFolder):  # a file has a digest without being decoded
            return self._pictures.source(id_)
        return self._pictures.open(id_)

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        if self.kept is not None and all(id_ in self.digests for id_ in ids):
            return self.kept.batch([self.digests[id_] for id_ in ids])
        return self._reader.read(list(map(self.source, ids)))


class _StoreWithPictures:
    """A FeatureStore of the images in `store`, and of some `loose` pictures by their digests."""

    def __init__(
        self, reader: LazyExtractor, store: FeatureStore | None, loose: Mapping[str, Source]
    ) -> None:
        self._reader, self._store, self._loose = reader, store, loose
        self.info = reader.info

    def __str__(self) -> str:
        return "the given pictures" if self._store is None else str(self._store)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.id_of(name) is not None

    def id_of(self, name: str) -> str | None:
        if name in self._loose:
            return name
        return None if self._store is None else find_id(name, self._store)

    def batch(self, ids: Sequence[str]) -> ImageBatch:
        loose = [row for row, id_ in enumerate(ids) if id_ in self._loose]
        stored = [row for row, id_ in enumerate(ids) if id_ not in self._loose]
        parts = []
        if loose:
            parts.append((loose, self._reader.read([self._loose[ids[row]] for row in loose])))
        if stored and self._store is not None:
            parts.append((stored, self._store.batch([ids[row] for row in stored])))
        return merge_batches(parts)
