"""Masked pre-training: its objective, its validation, and how its run differs."""

from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.sequences import chunks
from mmtkit.models.batches import Examples
from mmtkit.models.inference.pretrained import Guesses, Pretrained
from mmtkit.models.masking import mask_at_random
from mmtkit.models.networks import Batch, Tlm
from mmtkit.models.recipe import Recipe
from mmtkit.models.training.data import ParallelData, sampled_ids
from mmtkit.models.training.objective import Loss, Objective, TokenLoss
from mmtkit.models.training.run import Run
from mmtkit.models.training.trainer import Validation
from mmtkit.models.training.validation import ValidationSet
from mmtkit.models.vocabulary import END

_IGNORED = -100  # by cross_entropy


class MaskedObjective(TokenLoss):
    """The mean loss of the chosen tokens, plus that of the chosen regions' labels."""

    def __call__(self, network: Tlm, batch: Batch) -> Loss:
        rate, vocabulary = network.settings.mask_rate, network.sizes.target_vocabulary
        masked = mask_at_random(batch, rate, vocabulary)
        regions, text = masked.states(network)
        wanted, expected = masked.tokens * masked.chosen_tokens, rate * masked.tokens.numel()
        # Six standard deviations above the mean, even if there were no padding.
        mean, tokens = self.token_loss(network, text, wanted, int(expected + 6 * expected**0.5) + 1)
        known, chosen = batch.labels, masked.chosen_regions
        if known is None or chosen is None:
            return Loss(mean, tokens)
        regions, labels = regions.flatten(0, 1), known.masked_fill(~chosen, _IGNORED).flatten()
        if not self.fixed_shapes:
            regions, labels = regions[chosen.flatten()], known[chosen]
        if (logits := network.region_logits(regions)) is not None:
            total = F.cross_entropy(logits, labels, reduction="sum")
            mean = mean + total / chosen.sum().clamp_min(1)
        return Loss(mean, tokens)


class MaskedSet(ValidationSet):
    def check(self, model: Pretrained) -> None:
        super().check(model)
        self._guesses(model)

    def __call__(self, model: Pretrained) -> Validation:
        """Masked perplexity ranks the weights."""
        figures = _figures(self._guesses(model))
        return Validation(figures, [-figures["loss"]])

    def summary(self, model: Pretrained, pairs: ParallelData) -> dict[str, Any]:
        """Beside each figure stands that of guessing by frequency alone, on the same items."""
        found, size = self._guesses(model), model.network.sizes.target_vocabulary
        figures = {f"valid_{k}": v for k, v in _figures(found).items() if k != "loss"}
        sources, targets = (
            np.bincount(s.ids, minlength=size) for s in (pairs.sources, pairs.targets)
        )
        counts = 1 + sources + targets
        counts[END] += 3 * len(pairs)
        log_probs = np.log(counts / counts.sum())[found.tokens.numpy()]
        figures["frequency_perplexity"] = float(np.exp(-log_probs.mean()))
        if len(found.labels):
            commonest = _commonest_label(pairs.examples)
            figures["frequency_region_accuracy"] = _share(found.labels == commonest)
        return figures

    def _guesses(self, model: Pretrained) -> Guesses:
        sources, targets = self.texts.values()
        found = model.guess_masked(sources, targets, self.image_ids)
        if not len(found.tokens):
            raise InputError(f"The validation corpus {self.name} is too short to mask a token in.")
        return found


def _figures(found: Guesses) -> dict[str, float]:
    loss = -found.log_probs.mean()
    figures = {"loss": loss.item(), "perplexity": loss.exp().item()}
    if len(found.labels):
        figures["region_accuracy"] = _share(found.labels == found.guessed_labels)
    return figures


def _share(hits: torch.Tensor) -> float:
    return hits.float().mean().item()


def _commonest_label(examples: Examples) -> int:
    assert examples.store is not None
    batches = map(examples.store.batch, chunks(sampled_ids(examples), 32))
    labels = [batch.labels[~batch.padding] for batch in batches if batch.labels is not None]
    return int(np.bincount(np.concatenate(labels)).argmax())


def check_labels(recipe: Recipe, store: FeatureStore | None) -> None:
    if (
        getattr(recipe.model, "classify_regions", False)
        and store is not None
        and not store.info.labels
    ):
        raise InputError(
            f"VTLM predicts the labels of masked regions, and {store} has none. They come from "
            "`features extract --extractor detr`, and from `features import --format vtlm`. "
            "To do without, set classify_regions=false."
        )


class PretrainingRun(Run):
    def _recipe(self, pairs: int) -> Recipe:
        recipe = super()._recipe(pairs)
        if not recipe.text.joint_vocabulary:
            raise InputError("Pre-training has one vocabulary: text.joint_vocabulary must be true.")
        check_labels(recipe, self.store)
        return recipe

    def _validation(self, valid: Corpus) -> ValidationSet:
        return MaskedSet(valid, list(self.steps), self.store)

    def _objective(self, recipe: Recipe) -> Objective:
        return MaskedObjective(recipe.training.label_smoothing, recipe.training.graphs)

    def _bind(self, recipe: Recipe, length_slack: int, **parts: Any) -> Pretrained:
        return Pretrained(**parts)
