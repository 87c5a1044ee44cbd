"""Starting from a saved model: what a training inherits from it, and must agree with."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, cast, get_args

import torch
from torch import Tensor

from mmtkit.core import FeatureStore, InputError, unknown_name
from mmtkit.core.languages import same_language
from mmtkit.models.choices import CrossAttention
from mmtkit.models.config import Recipe
from mmtkit.models.data.prepare import Prepared, TokenizerPlan
from mmtkit.models.data.training_set import TrainingSet
from mmtkit.models.inference.base import TrainedModel
from mmtkit.models.networks import Trainable, Transformer
from mmtkit.models.networks.regions import RegionReader
from mmtkit.models.recipe import SavedSettings, check_same, starts_translator
from mmtkit.models.tokenizer import SubwordTokenizer, composed
from mmtkit.models.training.start import Start
from mmtkit.models.training.tasks import Task
from mmtkit.tokenize import (
    LEARNED_BPE,
    Bpe,
    Pipeline,
    PipelinePlan,
    Steps,
    adapt_pipeline,
    step_name,
)

logger = logging.getLogger(__name__)

_VISUAL = "image_"  # starts the name of each module that has to do with images


class WarmStart(Start):
    model: TrainedModel
    saved_settings: SavedSettings

    def __init__(
        self,
        model: TrainedModel,
        task: Task,
        tokenized: bool,
        cross_attention: CrossAttention | None,
        adapt_min_count: int | None,
    ) -> None:
        super().__init__(task, tokenized)
        self.model = model
        self.cross_attention, self.adapt_min_count = cross_attention, adapt_min_count
        settings = model.network.settings
        self.saved_settings = SavedSettings(settings, model.network.sizes.joint_vocabulary)
        self._from_encoder = starts_translator(settings, task.network_class)
        # Where each of the task's languages stands in the model. An encoder has no direction.
        saved = [tokenizer.lang for tokenizer in model.tokenizers]
        self._places = range(len(saved))
        if self._from_encoder and _same_languages(saved[::-1], task.languages):
            self._places = self._places[::-1]
        elif not _same_languages(saved, task.languages):
            check_same("the languages", saved, list(task.languages))
        self._tokenizers = [  # under the task's codes for their languages
            replace(cast(SubwordTokenizer, model.tokenizers[place]), lang=lang)
            for place, lang in zip(self._places, task.languages, strict=True)
        ]
        self._check()

    def _check(self) -> None:
        check_same("tokenized", self._tokenizers[0].tokenized, self.tokenized)
        cls = self.task.network_class
        if self._from_encoder and not (issubclass(cls, Transformer) and cls.reads_text):
            raise InputError("A pre-trained model starts transformer, concat or another fusion.")
        choices = get_args(CrossAttention)
        if self.cross_attention not in (None, *choices):
            raise unknown_name("cross-attention", str(self.cross_attention), choices)
        if self.cross_attention and not self._from_encoder:
            raise InputError("--cross-attention is for a translator that starts from pre-training.")

    def check_features(self, store: FeatureStore) -> None:
        """Of a pre-trained encoder, only concat takes the visual layers."""
        if not self._from_encoder or issubclass(self.task.network_class, RegionReader):
            super().check_features(store)

    def plan(self, dataset: TrainingSet, recipe: Recipe) -> None:
        segmenters, new_words = [], []
        for saved, steps in zip(self._tokenizers, self.task.steps, strict=True):
            segmenter = saved.segmenter if steps is None else _checked_steps(saved, steps)
            if self.adapt_min_count is not None:
                lines = map(composed, dataset.corpus.column(saved.lang))
                segmenter = adapt_pipeline(segmenter, lines, self.adapt_min_count)
            segmenters.append(PipelinePlan([segmenter], dataset.protected))
            # A word that is now whole needs a token even if this data lacks it: it had its pieces.
            new_words.append(sorted(_whole_words(segmenter) - _whole_words(saved.segmenter)))
        if self.saved_settings.joint_vocabulary:
            new_words = [list(chain(*new_words))] * len(new_words)
        self._plans = [
            TokenizerPlan(saved.lang, plan, [*saved.vocabulary.tokens, *words], saved.characters)
            for saved, plan, words in zip(self._tokenizers, segmenters, new_words, strict=True)
        ]

    @torch.no_grad()
    def load_into(self, network: Trainable, data: Prepared) -> dict[str, Any]:
        """Copy each tensor by name, and say which modules were loaded, are new, or went unused."""
        # For a vocabulary's size before and after it grew: the old ids behind some of its new ones.
        growth: dict[tuple[int, int], dict[int, list[int]]] = {}
        tokenizers = cast(list[SubwordTokenizer], data.tokenizers)
        for old, new in zip(self._tokenizers, tokenizers, strict=True):
            sizes = len(old.vocabulary), len(new.vocabulary)
            growth.setdefault(sizes, {}).update(_old_pieces(old, new))
        saved, own = self._saved_tensors(network), network.state_dict()
        for name, tensor in saved.items():
            if name not in own and name.startswith(_VISUAL):
                continue
            if name in own and own[name].shape == tensor.shape:
                own[name].copy_(tensor)
            elif (
                name in own
                and own[name].shape[1:] == tensor.shape[1:]
                and (sizes := (len(tensor), len(own[name]))) in growth
            ):
                own[name][: len(tensor)] = tensor  # new tokens come last in a vocabulary
                for row, pieces in growth[sizes].items():
                    own[name][row] = tensor[pieces].mean(0)
            else:
                raise InputError(
                    f"{type(self.model.network).__name__} cannot start {type(network).__name__}, "
                    f"which has no tensor {name} of shape {tuple(tensor.shape)}."
                )
        report = {
            "loaded": _modules(saved.keys() & own.keys()),
            "new": _modules(own.keys() - saved.keys()),
            "unused": _modules(saved.keys() - own.keys()),
        }
        for kind, names in report.items():
            logger.info("Weights %s: %s.", kind, ", ".join(names) or "none")
        added, derived = sum(new - old for old, new in growth), sum(map(len, growth.values()))
        logger.info(f"Tokens new: {added:,}, of which {derived:,} start from their old pieces.")
        return {"init": report | {"new_tokens": added, "tokens_from_pieces": derived}}

    def _saved_tensors(self, network: Trainable) -> dict[str, Tensor]:
        """By their names in `network`. A pre-trained encoder's start its encoder and decoder."""
        if not self._from_encoder:
            return self.model.network.state_dict()
        tensors = {}
        for name, tensor in self.model.network.state_dict().items():
            if name.startswith("input."):
                for role, row in zip(("source", "target"), self._places, strict=True):
                    tensors[f"{role}_{name}"] = tensor[[row]] if "language" in name else tensor
            elif name.startswith("encoder"):
                in_decoder = name.replace("encoder", "decoder")
                tensors[name] = tensors[in_decoder] = tensor
                if self.cross_attention == "copy":
                    tensors[in_decoder.replace(".self_", ".cross_")] = tensor
            elif name.startswith(_VISUAL) and not isinstance(network, RegionReader):
                tensors[f"{_VISUAL}layers"] = tensor  # another fusion's layers mean something else
            else:
                tensors[name] = tensor
        return tensors


def _same_languages(first: Sequence[str], second: Sequence[str]) -> bool:
    return len(first) == len(second) and all(map(same_language, first, second))


def _checked_steps(saved: SubwordTokenizer, steps: Steps) -> Pipeline:
    """The saved embeddings mean nothing under other subwords; only whole words may be added."""
    if LEARNED_BPE not in list(steps):
        given = Pipeline(steps, saved.segmenter.protected)
        if _unadapted(given).saved_files() == _unadapted(saved.segmenter).saved_files():
            return given
    raise InputError(
        f"--init brings its own segmenters: for {saved.lang}, "
        f"{' '.join(map(step_name, saved.segmenter.steps)) or 'none'}. Give no steps, or these "
        "same ones, whose BPE codes may have been through `tokenize adapt`."
    )


def _unadapted(pipeline: Pipeline) -> Pipeline:
    return Pipeline(Bpe(s.merges, s.version) if isinstance(s, Bpe) else s for s in pipeline.steps)


def _whole_words(pipeline: Pipeline) -> set[str]:
    return {word for step in pipeline.steps if isinstance(step, Bpe) for word in step.whole_words}


def _old_pieces(old: SubwordTokenizer, new: SubwordTokenizer) -> dict[int, list[int]]:
    """For each word that is now a token of its own, the ids of the pieces that it had."""
    found = {}
    for before, now in zip(old.segmenter.steps, new.segmenter.steps, strict=True):
        for word in now.whole_words if isinstance(now, Bpe) else ():
            pieces = [piece for piece in before.segment(word) if piece in old.vocabulary]
            if pieces and word in new.vocabulary and word not in old.vocabulary:
                (row,) = new.vocabulary.encode([word])
                found[row] = old.vocabulary.encode(pieces)
    return found


def _modules(names: Iterable[str]) -> list[str]:
    """The outermost modules, and apart from them a decoder's attention to the encoder."""
    crossing = re.compile(r"decoder\.\d+\.cross_")
    return sorted(
        {"cross_attention" if crossing.match(name) else name.split(".")[0] for name in names}
    )
