"""Validation of a translator: its loss, and the BLEU of its text against the references."""

import math

import numpy as np

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.protocols import FeatureStore, Score
from mmtkit.models.inference.translator import Model
from mmtkit.models.training.preparation import filled_rows
from mmtkit.models.training.trainer import Validation


class ValidationSet:
    def __init__(self, corpus: Corpus, src: str, tgt: str, store: FeatureStore | None) -> None:
        self.name, self.sources, self.references = corpus.name, corpus[src], corpus[tgt]
        if not filled_rows(corpus, [src, tgt]).any():
            raise InputError(f"The validation corpus {corpus.name} has no pair.")
        self.image_ids = None
        if store is not None:
            self.image_ids = list(corpus.image_ids(store, filled_rows(corpus, [src])))

    def check_lengths(self, model: Model) -> None:
        model.check_lengths(self.sources, f"{self.name}.{model.src}")
        model.check_lengths(self.references, f"{self.name}.{model.tgt}", target=True)

    def bleu(self, model: Model) -> Score:
        # Early models run on to the length limit, which is not worth a warning each time.
        best = model.nbest(self.sources, self.image_ids)
        return model.bleu().corpus([found[0].text for found in best], self.references)

    def __call__(self, model: Model) -> Validation:
        """Greedy BLEU ranks the weights, and the loss breaks ties."""
        log_probs = model.log_probs(self.sources, self.references, self.image_ids)
        loss = -float(np.concatenate(log_probs).mean())
        bleu = self.bleu(model.with_search(beam=1)).score if math.isfinite(loss) else math.nan
        return Validation({"loss": loss, "bleu": bleu}, [bleu, -loss])
