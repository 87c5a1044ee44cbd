"""What is to be learned. A task owns its objective, its validation and the model that results."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmtkit.core import Corpus, InputError, Metric, Score
from mmtkit.core.arguments import check_language
from mmtkit.core.bleu import Bleu
from mmtkit.core.measurement import checked_score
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
from mmtkit.models.inference.shortlist import source_only_ids
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import Network, Trainable
from mmtkit.models.tokenizer import SubwordTokenizer
from mmtkit.models.training.objectives import MaskedObjective, Objective, TranslationObjective
from mmtkit.models.training.trainer import Validation
from mmtkit.models.training.valid_metric import ValidMetric
from mmtkit.tokenize import LEARNED_BPE, PipelinePlan, Steps, lossless_steps, word_steps

M = TypeVar("M", bound=TrainedModel)
G = TypeVar("G", bound=Generator)

MIN_LENGTH_SLACK = 10

ByLanguage = Mapping[str, Sequence[str]]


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

    def check_metric(self, metric: ValidMetric, valid: Corpus, *, tokenized: bool) -> None:
        """Refuse, before any slow work, a metric that cannot be made."""
        raise InputError("This model writes no text, so valid_metric has no effect. Leave it out.")

    def with_metric(self, metric: ValidMetric, model: M, valid: ValidationSet) -> ValidationSet:
        return valid

    def metric_signatures(self, valid: ValidationSet) -> list[str]:
        """They come from a trial, so a metric that fails does so before the first step."""
        return []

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
    """Writing text, which BLEU or the `valid_metric` judges, on greedy outputs."""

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

    def check_metric(self, metric: ValidMetric, valid: Corpus, *, tokenized: bool) -> None:
        for lang in self._written:
            metric.for_outputs(
                lang, tokenized=tokenized, lowercase=False, sources=self._sources(valid)
            )

    def with_metric(self, metric: ValidMetric, model: G, valid: ValidationSet) -> ValidationSet:
        sources = self._sources(valid.texts)
        metrics = {
            lang: metric.for_outputs(
                lang, tokenized=t.tokenized, lowercase=t.lowercases, sources=sources
            )
            for lang, t in zip(self.languages, model.tokenizers, strict=True)
            if lang in self._written
        }
        return valid._replace(metrics=metrics)

    def metric_signatures(self, valid: ValidationSet) -> list[str]:
        perfect = {lang: self._references(valid, lang)[0] for lang in self._written}
        return [
            self._score({lang: metric}, perfect, valid).signature
            for lang, metric in valid.metrics.items()
        ]

    def validate(self, model: G, valid: ValidationSet) -> Validation:
        loss = -float(np.concatenate(self._log_probs(model, valid)).mean())
        if not math.isfinite(loss):
            return Validation({"loss": loss}, rank=[])  # the trainer stops at that
        greedy = model.with_search(beam=1, sample=False, temperature=1, top_k=0)
        bleu, chosen = self._judge(greedy, valid)
        figures = {"loss": loss, "bleu": bleu.score}
        if valid.metrics:
            figures["score"] = chosen.score
        sign = 1 if chosen.higher_is_better else -1
        return Validation(figures, rank=[sign * chosen.score, -loss])

    def summary(self, model: G, valid: ValidationSet, pairs: ParallelData) -> dict[str, Any]:
        bleu, chosen = self._judge(model, valid)
        return {
            "valid_bleu": bleu.score,
            "valid_bleu_signature": bleu.signature,
            "valid_metric": asdict(chosen),
        }

    def _judge(self, model: G, valid: ValidationSet) -> tuple[Score, Score]:
        """The BLEU of its outputs, and the score that chooses the weights."""
        outputs = self._outputs(model, valid)
        bleu = self._score({lang: model.bleu(lang) for lang in outputs}, outputs, valid)
        return bleu, self._score(valid.metrics, outputs, valid) if valid.metrics else bleu

    def _score(
        self, metrics: Mapping[str, Metric], outputs: ByLanguage, valid: ValidationSet
    ) -> Score:
        """Of two languages, the mean."""
        scores = [
            checked_score(metric, metric.corpus(outputs[lang], *self._references(valid, lang)))
            for lang, metric in metrics.items()
        ]
        return replace(scores[0], score=float(np.mean([score.score for score in scores])))

    @property
    def _written(self) -> Sequence[str]:
        return self.languages[1:] if self.network_class.reads_text else self.languages

    def _sources(self, texts: Corpus | ByLanguage) -> Sequence[str] | None:
        return texts[self.languages[0]] if self.network_class.reads_text else None

    @abstractmethod
    def _length_slack(self, texts: Sequence[TokenArray]) -> int:
        """By how many tokens an output may exceed twice its source."""

    @abstractmethod
    def _log_probs(self, model: G, valid: ValidationSet) -> list[NDArray[np.float32]]: ...

    @abstractmethod
    def _outputs(self, model: G, valid: ValidationSet) -> ByLanguage: ...

    @abstractmethod
    def _references(self, valid: ValidationSet, lang: str) -> list[Any]:
        """The sets of references for the `_outputs`."""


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

    def model(
        self, base: TrainedModel, data: Prepared, recipe: Recipe, init: TrainedModel | None
    ) -> Model:
        """Only a model that has seen no other data is known never to write some tokens."""
        model, written = super().model(base, data, recipe, init), data.tokenizers[-1]
        if init is None and recipe.text.joint_vocabulary and isinstance(written, SubwordTokenizer):
            sources, targets = (text.ids for text in data.texts)
            return replace(model, source_only=source_only_ids(written, sources, targets))
        return model

    def _length_slack(self, texts: Sequence[TokenArray]) -> int:
        """Room for the target that outgrows its source the most: masked sources are very short."""
        return int((texts[1].lengths - 2 * texts[0].lengths).max())

    def _log_probs(self, model: Model, valid: ValidationSet) -> list[NDArray[np.float32]]:
        return model.log_probs(valid.texts[model.src], valid.texts[model.tgt], valid.image_ids)

    def _outputs(self, model: Model, valid: ValidationSet) -> ByLanguage:
        # Early models run on to the length limit, which is not worth a warning each time.
        best = model.best(valid.texts[model.src], valid.image_ids, warn=False)
        return {self.languages[1]: [found[0].text for found in best]}

    def _references(self, valid: ValidationSet, lang: str) -> list[Any]:
        return [valid.texts[lang]]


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

    def _outputs(self, model: CaptionModel, valid: ValidationSet) -> ByLanguage:
        """One caption for each image, which is judged against all that it has."""
        return model.caption(list(self._rows_by_image(valid)))

    def _references(self, valid: ValidationSet, lang: str) -> list[Any]:
        """An image that has fewer than others gets None for the rest."""
        lines, by_image = valid.texts[lang], self._rows_by_image(valid).values()
        return list(zip_longest(*([lines[row] for row in rows] for rows in by_image)))

    def _rows_by_image(self, valid: ValidationSet) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, image_id in enumerate(valid.image_ids or []):
            if image_id:
                rows[image_id].append(row)
        return rows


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
