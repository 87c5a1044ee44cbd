"""The rows that a model is trained and validated on, and their images."""

import logging
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mmtkit.core import Corpus, InputError, Metric, Pictures, Provenance
from mmtkit.core.leaks import without_held_out
from mmtkit.core.stores import Features, open_features, picture_reader
from mmtkit.models.architectures import architecture_name
from mmtkit.models.config import Recipe
from mmtkit.models.data.images import ImageInput, has_boxes
from mmtkit.models.networks import Trainable

logger = logging.getLogger(__name__)


class ValidationSet(NamedTuple):
    name: str
    texts: dict[str, list[str]]  # by language
    image_ids: list[str] | None
    metrics: Mapping[str, Metric] = {}  # by language, if others than BLEU choose the weights


def check_corpora(corpus: object, valid: object, captions: object) -> None:
    for name, given in [("corpus", corpus), ("valid", valid), ("captions", captions or valid)]:
        if not isinstance(given, Corpus):
            raise InputError(f"{name} must be a Corpus, such as Corpus.read gives.")


class TrainingSet:
    """`corpus` and then any `captions`, which have only its first language, less `valid`'s rows."""

    def __init__(
        self,
        corpus: Corpus,
        valid: Corpus,
        captions: Corpus | None,
        languages: Sequence[str],
        network_class: type[Trainable],
    ) -> None:
        if not valid.filled_rows(languages).any():
            raise InputError(f"The validation corpus {valid.name} has no text.")
        self.valid, self.languages, self.network_class = valid, languages, network_class
        self.corpus = without_held_out(corpus, valid, languages)
        self.protected = self.corpus.protected + valid.protected
        self.filled = self.corpus.filled_rows(languages)  # which rows have all their text
        self.captions = None
        if captions is not None:
            if not (network_class.imagines or network_class.reads_captions):
                raise InputError("Only imagination and visual-adapters take --captions.")
            self.captions = without_held_out(captions, valid, languages[:1])
            self.filled = np.concatenate([self.filled, self.captions.filled_rows(languages[:1])])

    def joined(self) -> Corpus:
        """The corpus, and then the captions with empty translations."""
        if self.captions is None:
            return self.corpus
        untranslated = self.captions.derive(self.languages[1], self.languages[0], lambda _: "")
        return self.corpus.select(self.languages) + untranslated.select(self.languages)

    def open_images(
        self,
        features: Features | None,
        extractor: str | None,
        recipe: Recipe,
        init: ImageInput | None,
        device: str,
    ) -> ImageInput | None:
        """A folder's pictures are extracted now, as far as these rows and `valid` name them."""
        cls, found = self.network_class, open_features(features)
        name = architecture_name(cls)
        if extractor and not isinstance(found, Pictures):
            raise InputError("--extractor needs a folder of pictures: --image-dir DIR.")
        if not (cls.uses_images or cls.imagines):
            if found is not None:
                logger.warning("The architecture %s reads no images, so they go unused.", name)
            return None
        if found is None:
            raise InputError(f"{name} trains on images: give --image-dir DIR or --features STORE.")
        if not (first := list(islice(filter(None, self._ids_in(found)), 32))):
            raise InputError(
                f"{self.corpus.name} names no image. Add an image list, or --captions."
            )
        if isinstance(found, Pictures):
            default: str | Provenance = init.provenance if init else cls.default_extractor
            reader = picture_reader(extractor or default, device)
            recipe.check_labels(reader.info, "this extractor")
            named = chain(self._ids_in(found), self._valid_ids(found) or ())
            store = reader.store_of(found, keep=list(filter(None, dict.fromkeys(named))))
        else:
            store, reader = found, picture_reader(found.info.provenance, device)
            recipe.check_labels(store.info, str(store))
        boxes = has_boxes(store.batch(first)) if cls.reads_boxes else None
        return ImageInput(store.info.provenance, store.info.dim, boxes, reader, store)

    def image_ids(self, images: ImageInput) -> list[str]:
        """A row that has no image gets a blank."""
        seen: dict[str, str] = {}  # so that the rows of one image share one string
        return [seen.setdefault(id_, id_) for id_ in self._ids_in(images.require_store())]

    def validation_set(self, images: ImageInput | None) -> ValidationSet:
        texts = {lang: self.valid[lang] for lang in self.languages}
        image_ids = self._valid_ids(images.store) if images else None
        return ValidationSet(self.valid.name, texts, image_ids)

    def _valid_ids(self, known: Container[str] | None) -> list[str] | None:
        if known is None or not self.network_class.uses_images:
            return None
        return list(self.valid.image_ids(known, self.valid.filled_rows(self.languages[:1])))

    def _ids_in(self, known: Container[str]) -> Iterator[str]:
        optional = not self.network_class.uses_images
        yield from self.corpus.image_ids(known, self.filled, optional=optional)
        if self.captions is not None:
            yield from self.captions.image_ids(known, self.filled[len(self.corpus) :])
