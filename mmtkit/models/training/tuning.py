"""Tuning a pre-trained translator: its tasks, and where such a training starts."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, cast

from mmtkit.core import Corpus, InputError
from mmtkit.core.leaks import without_held_out
from mmtkit.core.progress import track
from mmtkit.core.sequences import chunks
from mmtkit.models.config import Recipe, TrainingSettings
from mmtkit.models.data.images import ImageInput
from mmtkit.models.data.pairs import TokenArray
from mmtkit.models.data.prepare import Prepared, usable_rows
from mmtkit.models.data.training_set import TrainingSet
from mmtkit.models.inference.base import TrainedModel
from mmtkit.models.kernels import use_kernels
from mmtkit.models.networks import Trainable
from mmtkit.models.networks.pretrained import PretrainedTranslator
from mmtkit.models.pretrained.base_model import LENGTH_SLACK, BaseModel
from mmtkit.models.pretrained.hub import check_memory
from mmtkit.models.pretrained.tokenizer import HubTokenizer
from mmtkit.models.recipe import SavedSettings
from mmtkit.models.training.objectives import Objective
from mmtkit.models.training.start import Start
from mmtkit.models.training.tasks import Translating
from mmtkit.models.training.visual_objectives import VgamtObjective, ZeroMmtObjective

logger = logging.getLogger(__name__)

BLOCK = 1000  # lines that are encoded or translated at a time
BYTES_A_TRAINED_WEIGHT = 24  # its gradient, two moments, its average, and copies for saving


class Tuning(Translating):
    """Translating, by a network that a pre-trained translator starts."""

    def check(self, recipe: Recipe, *, tokenized: bool) -> None:
        super().check(recipe, tokenized=tokenized)
        if recipe.training.both_directions:
            raise InputError(
                "A pre-trained translator is tuned one way. Leave out both_directions."
            )

    def targets(self, corpus: Corpus, base: BaseModel, device: Any) -> Iterable[str]:
        return corpus.column(self.languages[1])

    def _length_slack(self, texts: Sequence[TokenArray]) -> int:
        return max(LENGTH_SLACK, super()._length_slack(texts))


class _WithPictures(Tuning):
    def check(self, recipe: Recipe, *, tokenized: bool) -> None:
        super().check(recipe, tokenized=tokenized)
        if recipe.training.graphs:
            raise InputError("visual-adapters cannot train with training.graphs.")


class Vgamt(_WithPictures):
    name = "vgamt"

    def check(self, recipe: Recipe, *, tokenized: bool) -> None:
        super().check(recipe, tokenized=tokenized)
        if not recipe.text.joint_vocabulary:
            raise InputError(
                "vgamt has the model write its source language, for which this one has no tokens. "
                "Use --objective zerommt."
            )

    def objective(self, settings: TrainingSettings) -> Objective:
        return VgamtObjective(settings.label_smoothing)


class ZeroMmt(_WithPictures):
    """Needs captions alone: their targets are the base model's own translations."""

    name = "zerommt"

    def training_corpus(self, corpus: Corpus, valid: Corpus) -> Corpus:
        """Until they are translated, the captions stand in for their targets."""
        src, tgt = self.languages
        return without_held_out(corpus.select([src]), valid, [src]).derive(tgt, src, str)

    def targets(self, corpus: Corpus, base: BaseModel, device: Any) -> Iterable[str]:
        model, src = base.translator(), self.languages[0]
        use_kernels(model.network).to(device)
        limit = model.network.settings.max_tokens
        captions = track(corpus.column(src), "Translating the captions", len(corpus))
        logger.info("A caption that the base model cannot translate whole gets an empty target.")
        for block in chunks(captions, BLOCK):
            fitting = [line if len(model.source.encode(line)) <= limit else "" for line in block]
            for (best,) in model.nbest(fitting, warn=False):
                yield best.text if best.complete else ""  # a row without a target is dropped

    def objective(self, settings: TrainingSettings) -> Objective:
        return ZeroMmtObjective(settings.label_smoothing)


VISUAL_TASKS: dict[str, type[Tuning]] = {"vgamt": Vgamt, "zerommt": ZeroMmt}


class PretrainedStart(Start):
    """From a Hugging Face translator, or from a `model` that was tuned from one."""

    task: Tuning

    def __init__(
        self, task: Tuning, base: BaseModel, model: TrainedModel | None, device: Any
    ) -> None:
        super().__init__(task, tokenized=False)
        self._base, self.base, self.model, self._device = base, base.checkpoint, model, device
        if model and not issubclass(task.network_class, type(model.network)):
            raise InputError(
                f"The model of --init was tuned another way than by {task.arch}. Go on as it was "
                f"tuned, or start again from hf:{base.checkpoint.name}."
            )
        settings = model.network.settings if model else base.settings
        self.saved_settings = SavedSettings(settings, base.sizes.joint_vocabulary)

    def plan(self, dataset: TrainingSet, recipe: Recipe) -> None:
        """The tokenizer is the base model's."""

    def prepare(self, dataset: TrainingSet, recipe: Recipe, workers: int | None) -> Prepared:
        source, target = self._base.tokenizers
        untranslated = repeat("", len(dataset.captions or ()))
        targets = chain(self.task.targets(dataset.corpus, self._base, self._device), untranslated)
        sources = dataset.joined().column(source.lang)
        texts = [TokenArray.of(_encoded(source, sources)), TokenArray.of(_encoded(target, targets))]
        kept = usable_rows(dataset, texts, min(recipe.text.max_length, recipe.model.max_tokens))
        texts = [text.where(kept) for text in texts]
        if unknown := int((texts[1].ids == target.special_ids.unknown).sum()):
            logger.warning(f"The model has no token for {unknown:,} pieces of the target text.")
        return Prepared([source, target], texts, kept)

    def new_network(self, recipe: Recipe, data: Prepared, images: ImageInput | None) -> Trainable:
        cls = cast(type[PretrainedTranslator], self.task.network_class)
        network = self._base.network(cls, recipe.model, images.dim if images else 0)
        if self._device.type == "cpu":
            trained = sum(weight.numel() for weight in network.trained_parameters())
            remedy = "Use --tune lora, or a smaller model."
            check_memory(BYTES_A_TRAINED_WEIGHT * trained, "This training", remedy)
        return network

    def load_into(self, network: Trainable, data: Prepared) -> dict[str, Any]:
        if self.model:
            network.load_state_dict(self.model.network.own_state(), strict=False)
        trained = sum(weight.numel() for weight in network.trained_parameters())
        logger.info(f"Tuning {trained:,} weights of {self._base.checkpoint.name}.")
        return {"trained_parameters": trained}

    def describe(self) -> Any:
        return [self._base.checkpoint.revision, super().describe()]


def _encoded(tokenizer: HubTokenizer, lines: Iterable[str]) -> Iterator[list[int]]:
    for block in chunks(lines, BLOCK):
        yield from tokenizer.encode_all(block)
