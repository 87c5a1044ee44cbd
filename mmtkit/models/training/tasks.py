"""What is to be learned. A task owns its objective, its validation and the model that results."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmtkit.core import Corpus, InputError, Score
from mmtkit.core.arguments import check_language
from mmtkit.core.bleu import Bleu
from mmtkit.core.sequences import chunks
from mmtkit.models.architectures import architecture_name
from mmtkit.models.config import Recipe, TrainingSettings
from mmtkit.models.data.pairs import ParallelData, TokenArray
from mmtkit.models.data.prepare import Prepared, TokenizerPlan
from mmtkit.models.data.training_set import TrainingSet, ValidationSet
from mmtkit.models.inference.base import TrainedModel, encode_lines
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.generator import Generator
from mmtkit.models.inference.masked_lm import Guesses, Pretrained
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import Network, Trainable
from mmtkit.models.training.objectives import MaskedObjective, Objective, TranslationObjective
from mmtkit.models.training.trainer import Validation
from mmtkit.tokenize import LEARNED_BPE, PipelinePlan, Steps, lossless_steps, word_steps

M = TypeVar("M", bound=TrainedModel)
G = TypeVar("G", bound=Generator)

MIN_LENGTH_SLACK = 10


@dataclass(frozen=True)
class Task(ABC, Generic[M]):
    network_class: type[Trainable]
    languages: Sequence[str]
    steps: Sequence[Steps | None]  # for each language; None takes the default

    name: ClassVar[str | None] = None  # of its objective, where an architecture has several

    def __post_init__(self) -> None:
        for lang in self.languages:
            check_language("Each language", lang)
        if len(set(self.languages)) < len(self.languages):
            raise InputError(f"The two languages are both {self.languages[0]}.")

    @property
    def arch(self) -> str:
        return architecture_name(self.network_class)

    def training_corpus(self, corpus: Corpus, valid: Corpus) -> Corpus:
        return corpus

    def plans(self, dataset: TrainingSet, recipe: Recipe, tokenized: bool) -> list[TokenizerPlan]:
        plans = []
        for lang, steps in zip(self.languages, self.steps, strict=True):
            if steps is None:
                words = [] if tokenized else self._word_steps(lang, recipe)
                steps = [*words, LEARNED_BPE]
            plans.append(TokenizerPlan(lang, PipelinePlan(steps, dataset.protected)))
        return plans

    def _word_steps(self, lang: str, recipe: Recipe) -> list[str]:
        if recipe.text.lossless:
            return lossless_steps(lang)
        # Only sources are normalised, so that outputs keep the typography of their language.
        is_source = self.network_class.reads_text and lang == self.languages[0]
        return word_steps(lang, normalize=is_source)

    def max_tokens(self, recipe: Recipe) -> int:
        """The most that a line may have."""
        return recipe.model.max_tokens

    def pair_up(self, data: Prepared) -> tuple[TokenArray, TokenArray]:
        """Each row's source and target."""
        return data.texts[0], data.texts[1]

    @abstractmethod
    def check(self, recipe: Recipe, *, tokenized: bool) -> None:
        """Refuse, before any slow work, what could not be trained or validated."""

    def check_validation(self, model: M, valid: ValidationSet, recipe: Recipe) -> None:
        """Try, before the first step, what could fail at the first validation."""
        for tokenizer, (lang, lines) in zip(model.tokenizers, valid.texts.items(), strict=True):
            list(encode_lines(tokenizer, lines, f"{valid.name}.{lang}", self.max_tokens(recipe)))
        for ids in chunks(filter(None, valid.image_ids or ()), 32):
            assert model.images is not None
            model.images.read(ids)

    @abstractmethod
    def objective(self, settings: TrainingSettings) -> Objective: ...

    @abstractmethod
    def model(
        self, base: TrainedModel, data: Prepared, recipe: Recipe, init: TrainedModel | None
    ) -> M:
        """`base` as the kind of model that this task makes."""

    @abstractmethod
    def validate(self, model: M, valid: ValidationSet) -> Validation: ...

    @abstractmethod
    def summary(self, model: M, valid: ValidationSet, pairs: ParallelData) -> dict[str, Any]:
        """The figures of the finished model."""


class _Generation(Task[G]):
    """Writing text, which greedy BLEU judges."""

    model_class: type[G]

    def objective(self, settings: TrainingSettings) -> Objective:
        return TranslationObjective(settings.label_smoothing, settings.graphs)

    def model(
        self, base: TrainedModel, data: Prepared, recipe: Recipe, init: TrainedModel | None
    ) -> G:
        assert recipe.search is not None
        inherited = init.length_slack if isinstance(init, Generator) else 0
        slack = max(MIN_LENGTH_SLACK, self._length_slack(data.texts), inherited)
        return self.model_class(**vars(base), search=recipe.search, length_slack=slack)

    def validate(self, model: G, valid: ValidationSet) -> Validation:
        loss = -float(np.concatenate(self._log_probs(model, valid)).mean())
        greedy = model.with_search(beam=1, sample=False, temperature=1, top_k=0)
        bleu = self._bleu(greedy, valid).score if math.isfinite(loss) else math.nan
        return Validation({"loss": loss, "bleu": bleu}, rank=[bleu, -loss])

    def summary(self, model: G, valid: ValidationSet, pairs: ParallelData) -> dict[str, Any]:
        bleu = self._bleu(model, valid)
        return {"valid_bleu": bleu.score, "valid_bleu_signature": bleu.signature}

    @abstractmethod
    def _length_slack(self, texts: Sequence[TokenArray]) -> int:
        """By how many tokens an output may exceed twice its source."""

    @abstractmethod
    def _log_probs(self, model: G, valid: ValidationSet) -> list[NDArray[np.float32]]: ...

    @abstractmethod
    def _bleu(self, model: G, valid: ValidationSet) -> Score: ...


class Translating(_Generation[Model]):
    model_class = Model

    def __post_init__(self) -> None:
        super().__post_init__()
        if not issubclass(self.network_class, Network):
            raise InputError(f"{self.arch} is an objective: use models pretrain --objective.")
        if not self.network_class.reads_text:
            raise InputError(
                f"{self.arch} is a captioner: leave out --src (in Python: train_captioner)."
            )

    def check(self, recipe: Recipe, *, tokenized: bool) -> None:
        Bleu(self.languages[1], tokenized=tokenized)  # its tokeniser may be a missing extra

    def _length_slack(self, texts: Sequence[TokenArray]) -> int:
        """Room for the target that outgrows its source the most: masked sources are very short."""
        return int((texts[1].lengths - 2 * texts[0].lengths).max())

    def _log_probs(self, model: Model, valid: ValidationSet) -> list[NDArray[np.float32]]:
        return model.log_probs(valid.texts[model.src], valid.texts[model.tgt], valid.image_ids)

    def _bleu(self, model: Model, valid: ValidationSet) -> Score:
        # Early models run on to the length limit, which is not worth a warning each time.
        best = model.nbest(valid.texts[model.src], valid.image_ids, warn=False)
        return model.bleu().corpus([found[0].text for found in best], valid.texts[model.tgt])


class Captioning(_Generation[CaptionModel]):
    model_class = CaptionModel

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.network_class.reads_text:
            raise InputError(f"{self.arch} is a translator, and needs --src.")
        if len(self.languages) not in (1, 2):
            raise InputError("A captioner writes one language, or two.")

    def max_tokens(self, recipe: Recipe) -> int:
        return recipe.model.max_tokens // len(self.languages)

    def pair_up(self, data: Prepared) -> tuple[TokenArray, TokenArray]:
        targets = data.texts[0]
        if len(data.texts) == 2:
            targets = targets.followed_by(data.tokenizers[0].special_ids.end, data.texts[1])
        return targets.blank(), targets

    def check(self, recipe: Recipe, *, tokenized: bool) -> None:
        _require_joint_vocabulary(recipe, "A captioner")
        for lang in self.languages:
            Bleu(lang, tokenized=tokenized)

    def _length_slack(self, texts: Sequence[TokenArray]) -> int:
        return max(int(text.lengths.max()) for text in texts)

    def _log_probs(self, model: CaptionModel, valid: ValidationSet) -> list[NDArray[np.float32]]:
        return model.log_probs(valid.texts, valid.image_ids or [])

    def _bleu(self, model: CaptionModel, valid: ValidationSet) -> Score:
        """One caption for each image, against all that it has. Of two languages, the mean."""
        rows = defaultdict(list)
        for row, image_id in enumerate(valid.image_ids or []):
            if image_id:
                rows[image_id].append(row)
        captions, scores = model.caption(list(rows)), []
        for lang, lines in valid.texts.items():
            # An image that has fewer references than others gets None for the rest.
            references: Any = zip_longest(*([lines[row] for row in own] for own in rows.values()))
            scores.append(model.bleu(lang).corpus(captions[lang], *references))
        return replace(scores[0], score=float(np.mean([score.score for score in scores])))


class MaskedPretraining(Task[Pretrained]):
    """Filling in masked tokens and regions, which perplexity judges."""

    def check(self, recipe: Recipe, *, tokenized: bool) -> None:
        _require_joint_vocabulary(recipe, "Pre-training")

    def check_validation(self, model: Pretrained, valid: ValidationSet, recipe: Recipe) -> None:
        super().check_validation(model, valid, recipe)
        self._guesses(model, valid)

    def objective(self, settings: TrainingSettings) -> Objective:
        return MaskedObjective(settings.label_smoothing, settings.graphs)

    def model(
        self, base: TrainedModel, data: Prepared, recipe: Recipe, init: TrainedModel | None
    ) -> Pretrained:
        return Pretrained(**vars(base))

    def validate(self, model: Pretrained, valid: ValidationSet) -> Validation:
        figures = self._guesses(model, valid).figures()
        return Validation(figures, rank=[-figures["loss"]])

    def summary(
        self, model: Pretrained, valid: ValidationSet, pairs: ParallelData
    ) -> dict[str, Any]:
        """Beside each figure stands that of guessing by frequency alone, on the same items."""
        found, size = self._guesses(model, valid), model.network.sizes.target_vocabulary
        figures = {f"valid_{k}": value for k, value in found.figures().items() if k != "loss"}
        counts = 1 + np.bincount(pairs.sources.ids, minlength=size)
        counts += np.bincount(pairs.targets.ids, minlength=size)
        counts[model.network.special_ids.end] += 3 * len(pairs)  # a pair's ends, but its first
        log_probs = np.log(counts / counts.sum())[found.tokens.numpy()]
        figures["frequency_perplexity"] = float(np.exp(-log_probs.mean()))
        if len(found.labels):
            seen = [i.labels[~i.padding] for i in pairs.image_sample() if i.labels is not None]
            commonest = int(np.bincount(np.concatenate(seen)).argmax())
            figures["frequency_region_accuracy"] = (found.labels == commonest).float().mean().item()
        return figures

    def _guesses(self, model: Pretrained, valid: ValidationSet) -> Guesses:
        sources, targets = valid.texts.values()
        found = model.guess_masked(sources, targets, valid.image_ids)
        if not len(found.tokens):
            raise InputError(f"The validation corpus {valid.name} is too short to mask a token in.")
        return found


def _require_joint_vocabulary(recipe: Recipe, who: str) -> None:
    if not recipe.text.joint_vocabulary:
        raise InputError(f"{who} has one vocabulary, so text.joint_vocabulary must be true.")
