"""The steps that divide a corpus by image, leaving out every image of validation and test."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id, shared_folder
from mmtkit.core.leaks import without_held_out
from mmtkit.core.manifests import digest
from mmtkit.core.prefixes import files_read
from mmtkit.studies.digests import rows_digest
from mmtkit.studies.training import Workshop

logger = logging.getLogger(__name__)


class ImageSplit:
    """The training images in one seeded order, so that a smaller part lies inside a larger one."""

    def __init__(self, workshop: Workshop, held_out: Sequence[Path], seed: int) -> None:
        config, materials, self.workshop = workshop.config, workshop.materials, workshop
        self._known = None if materials.store is None else materials.known_images(materials.store)
        named = (id_ for prefix in config.train for id_ in self.ids_of(config.locate(prefix)))
        candidates = dict.fromkeys(named)
        if self._known is not None:
            excluded = set(Corpus.read_all(held_out).ids_among(self._known))
        else:  # either list may have a folder that the other lacks
            excluded = set(Corpus.read_all(held_out).ids_among(candidates))
            folder, held = shared_folder(candidates), map(self.ids_of, held_out)
            excluded |= {folder + id_ for ids in held for id_ in ids}
        ids = [id_ for id_ in candidates if id_ not in excluded]
        if len(ids) < len(candidates):
            logger.warning(
                "Left out %s training images, because the validation or test sets show them.",
                f"{len(candidates) - len(ids):,}",
            )
        self.rows: dict[Path, int] = {}  # of each corpus that a step will write
        self.order = [ids[index] for index in np.random.default_rng(seed).permutation(len(ids))]

    def ids_of(self, prefix: Path) -> list[str]:
        corpus = Corpus.read(prefix)
        if self._known is None:
            return list(filter(None, map(image_id, corpus.column(IMAGES))))
        return list(filter(None, corpus.image_ids(self._known, optional=True)))

    def add(
        self,
        name: str,
        prefixes: Sequence[Path],
        languages: Sequence[str],
        images: slice | list[str],
    ) -> Path:
        """Add, once, the step that writes the rows of some `images`. Gives the new prefix."""
        study, chosen = (
            self.workshop.study,
            self.order[images] if isinstance(images, slice) else images,
        )
        if name not in study.steps:
            corpus = Corpus.read_all(prefixes, languages).showing(set(chosen), self._known)
            settings = {"languages": list(languages), "images": digest(sorted(chosen))}
            if isinstance(images, slice):
                kept = self._without_held_out(corpus)
                if len(kept) < len(corpus):
                    corpus, settings["rows"] = kept, rows_digest(kept, kept.columns)
            if not len(corpus):
                raise InputError(f"{corpus.name} has none of the images that {name} needs.")
            columns = [*languages, IMAGES, "json"]
            study.add(
                name,
                lambda folder: corpus.write(folder / "corpus"),
                inputs=[path for prefix in prefixes for path in files_read(prefix, columns)],
                settings=settings,
            )
            self.rows[study[name].folder / "corpus"] = len(corpus)
        return study[name].folder / "corpus"

    def _without_held_out(self, corpus: Corpus) -> Corpus:
        """A held-out row that names no image is found by its text."""
        config, languages = self.workshop.config, corpus.languages
        valid = Corpus.read(config.locate(config.valid), languages)
        return without_held_out(self.workshop.materials.without_tests(corpus), valid, languages)
