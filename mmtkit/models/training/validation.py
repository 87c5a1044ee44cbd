"""Validation: the loss, and the BLEU of a model's text against the references."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.protocols import FeatureStore, Score
from mmtkit.core.sequences import chunks
from mmtkit.models.batches import read_images
from mmtkit.models.inference.bound import token_limit
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.translator import Model
from mmtkit.models.training.data import ParallelData
from mmtkit.models.training.trainer import Validation


class ValidationSet(ABC):
    def __init__(self, corpus: Corpus, languages: list[str], store: FeatureStore | None) -> None:
        self.name, self.texts = corpus.name, {lang: corpus[lang] for lang in languages}
        if not corpus.filled_rows(languages).any():
            raise InputError(f"The validation corpus {corpus.name} has no text.")
        self.image_ids = None
        if store is not None:
            self.image_ids = list(corpus.image_ids(store, corpus.filled_rows(languages[:1])))

    def check(self, model: Any) -> None:
        """Try what could fail, before the first step."""
        limit = token_limit(model.network.settings)
        if not model.network.reads_text:
            limit //= len(model.sides)
        for side in model.sides:
            list(side.encode_lines(self.texts[side.lang], f"{self.name}.{side.lang}", limit))
        ids = list(filter(None, self.image_ids or ()))
        for some in chunks(ids, 32):
            read_images(model.store, some, model.needs_boxes)

    @abstractmethod
    def __call__(self, model: Any) -> Validation: ...

    @abstractmethod
    def summary(self, model: Any, pairs: ParallelData) -> dict[str, Any]:
        """The figures of the finished model."""


class GeneratedSet(ValidationSet):
    @abstractmethod
    def log_probs(self, model: Any) -> list[NDArray[np.float32]]: ...

    @abstractmethod
    def bleu(self, model: Any) -> Score: ...

    def check(self, model: Model | CaptionModel) -> None:
        super().check(model)
        for side in model.sides[1:] if model.network.reads_text else model.sides:
            model.bleu(side)  # its tokeniser may be an extra

    def __call__(self, model: Model | CaptionModel) -> Validation:
        """Greedy BLEU ranks the weights, and the loss breaks ties."""
        loss = -float(np.concatenate(self.log_probs(model)).mean())
        greedy = model.with_search(beam=1, sample=False, temperature=1, top_k=0)
        bleu = self.bleu(greedy).score if math.isfinite(loss) else math.nan
        return Validation({"loss": loss, "bleu": bleu}, [bleu, -loss])

    def summary(self, model: Model | CaptionModel, pairs: ParallelData) -> dict[str, Any]:
        bleu = self.bleu(model)
        return {"valid_bleu": bleu.score, "valid_bleu_signature": bleu.signature}


class TranslationSet(GeneratedSet):
    def log_probs(self, model: Model) -> list[NDArray[np.float32]]:
        return model.log_probs(self.texts[model.src], self.texts[model.tgt], self.image_ids)

    def bleu(self, model: Model) -> Score:
        # Early models run on to the length limit, which is not worth a warning each time.
        best = model.nbest(self.texts[model.src], self.image_ids, warn=False)
        return model.bleu().corpus([found[0].text for found in best], self.texts[model.tgt])


class CaptionSet(GeneratedSet):
    def log_probs(self, model: CaptionModel) -> list[NDArray[np.float32]]:
        return model.log_probs(self.texts, self.image_ids or [])

    def bleu(self, model: CaptionModel) -> Score:
        """One caption for each image, against all that it has. Of two languages, the mean."""
        rows: dict[str, list[int]] = {}
        for row, id_ in enumerate(self.image_ids or []):
            if id_:
                rows.setdefault(id_, []).append(row)
        captions, scores = model.caption(list(rows)), []
        for side in model.sides:
            own = ([self.texts[side.lang][row] for row in group] for group in rows.values())
            # sacrebleu takes None where an image has fewer references than others.
            references: Any = zip_longest(*own)
            scores.append(model.bleu(side).corpus(captions[side.lang], *references))
        return replace(scores[0], score=float(np.mean([score.score for score in scores])))
