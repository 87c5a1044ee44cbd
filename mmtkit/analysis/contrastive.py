"""Contrastive accuracy, as in CoMMuTE (Futeral et al., 2023)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, cast

import numpy as np

from mmtkit.analysis.chrf import Chrf
from mmtkit.analysis.contrastive_set import ContrastiveSet
from mmtkit.analysis.files import read_score_files
from mmtkit.analysis.given_scores import measure_files
from mmtkit.analysis.incongruence import wrong_images
from mmtkit.analysis.proportions import Interval, clustered_interval, clustered_measurement
from mmtkit.core.arguments import as_count, as_path, check_type
from mmtkit.core.bleu import Bleu
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.lines import display_name
from mmtkit.core.measurement import Measurement
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import Metric, Score, Scorer, Translator
from mmtkit.core.score_arguments import as_numbers, as_text
from mmtkit.core.score_files import ScoreFile
from mmtkit.core.sequences import check_lists
from mmtkit.core.tabular import Record, Tabular

logger = logging.getLogger(__name__)

Better = Literal["higher", "lower"]

_ROUNDING = 1e-5  # equal candidates in different batches score this close


@dataclass(frozen=True)
class Translated(Tabular):
    """How often a translation is nearer, by chrF, to the correct reference than to the other."""

    accuracy: float  # a tie counts a half
    interval: Interval  # 95%
    bleu: Score  # against the correct references
    translations: list[str] = field(repr=False)
    measurement: Measurement = field(repr=False, compare=False)  # for `compare`

    @classmethod
    def of(
        cls, translations: Sequence[str], data: ContrastiveSet, metric: Metric | None = None
    ) -> "Translated":
        """From any system's translations of `data.sources`. `metric` replaces the standard BLEU."""
        check_type("data", data, ContrastiveSet, "a ContrastiveSet")
        check_type("metric", metric, Metric | None, "a metric, such as Bleu(lang)")
        translations = as_text("translations", translations)
        check_lists(translations=translations, sources=data.sources)
        bleu = (metric or Bleu(data.tgt)).corpus(translations, data.correct)
        correct, incorrect = (
            _UncheckedChrf().sentences(translations, references)
            for references in (data.correct, data.incorrect)
        )
        credit = (np.sign(np.subtract(correct, incorrect)) + 1) / 2
        interval = clustered_interval(credit, data.sentence_numbers)
        measurement = clustered_measurement(
            credit, data.sentence_numbers, "translated accuracy", "nearer by chrF|ties:half"
        )
        return cls(float(credit.mean()), interval, bleu, translations, measurement)

    def records(self) -> list[Record]:
        low, high = self.interval
        return [{"accuracy": self.accuracy, "low": low, "high": high, "bleu": self.bleu.score}]


class _UncheckedChrf(Chrf):
    def check(self, hypotheses: object, references: object) -> None:
        """BLEU has checked the same texts, in the way that suits their model."""


@dataclass(frozen=True)
class Contrast(Tabular):
    """How often the translation that fits the picture scores above the one that does not."""

    accuracy: float  # ties fail
    ties: int
    n: int
    interval: Interval  # 95%
    measurement: Measurement = field(repr=False, compare=False)  # for `compare`
    translated: Translated | None = None

    @classmethod
    def of(
        cls,
        correct: Sequence[float],
        incorrect: Sequence[float],
        sentence_numbers: Sequence[int] | None = None,
    ) -> "Contrast":
        """From each candidate's mean log-probability for a token, or any score that rises.

        Lines that share a source have the same number. By default each two lines do, as in CoMMuTE.
        """
        correct, incorrect = as_numbers("correct", correct), as_numbers("incorrect", incorrect)
        if sentence_numbers is None:
            sentence_numbers = [line // 2 for line in range(len(correct))]
        check_lists(correct=correct, incorrect=incorrect, sentence_numbers=sentence_numbers)
        if not correct:
            raise InputError("There is nothing to score: the input is empty.")
        lead = np.subtract(correct, incorrect)
        tied = np.abs(lead) < _ROUNDING
        right = (lead > 0) & ~tied
        interval = clustered_interval(right, sentence_numbers)
        measurement = clustered_measurement(
            right, sentence_numbers, "ranked accuracy", "mean token score|ties:fail"
        )
        return cls(float(right.mean()), int(tied.sum()), len(lead), interval, measurement)

    @classmethod
    def read(cls, correct: StrPath, incorrect: StrPath, better: Better | None = None) -> "Contrast":
        """From files of `models score`, or of perplexities as CoMMuTE's own script takes them.

        Other scores must allow for the sentence's length, and need to say which are `better`.
        """
        as_path("correct", correct)
        as_path("incorrect", incorrect)
        if better not in (None, "higher", "lower"):
            raise unknown_name("direction", str(better), ["higher", "lower"])
        files = read_score_files(correct, incorrect)
        scores = np.array([_per_token(file) for file in files])
        if _direction(files, better) == "lower":
            # Perplexities become mean log-probabilities, so that the same ties are found.
            scores = -np.log(scores) if (scores >= 1).all() else -scores
        return cls.of(*scores)

    def records(self) -> list[Record]:
        low, high = self.interval
        row = {"accuracy": self.accuracy, "low": low, "high": high, "ties": self.ties, "n": self.n}
        if self.translated:
            (figures,) = self.translated.records()
            row |= {f"translated_{name}": value for name, value in figures.items()}
        return [row]


def _per_token(file: ScoreFile) -> Sequence[float]:
    return np.divide(file.scores, file.tokens).tolist() if file.tokens else file.scores


def _direction(files: Sequence[ScoreFile], better: Better | None) -> Better:
    score, name = measure_files(files)[0].score, display_name(files[0].path)
    if files[0].name:
        known: Better = "higher" if score.higher_is_better else "lower"
        if better not in (None, known):
            raise InputError(f"{name} holds {score.name} scores, of which {known} are better.")
        return known
    if better:
        return better
    if all(min(file.scores) >= 1 for file in files):
        logger.info("The scores are read as perplexities, so the lower one is preferred.")
        return "lower"
    raise InputError(
        f"{name} holds no perplexities and has no signature. Total log-probabilities would favour "
        "the shorter sentence: write them with mmtkit models score -o FILE, or --perplexity. "
        "If the scores are means per token, say which are better: --better higher or lower."
    )


def contrastive_accuracy(
    model: Scorer,
    folder: StrPath,
    src: str | None = None,
    tgt: str | None = None,
    *,
    translate: bool = False,
    metric: Metric | None = None,
    shuffle_seed: int | None = None,
) -> Contrast:
    """How often the translation that fits the picture is the less perplexing of two.

    Args:
        model: A loaded model, or another Scorer.
        folder: Laid out as in CoMMuTE: `src.SRC`, `correct.TGT`, `incorrect.TGT` and `img.order`.
        src: By default the model's source language, or else the folder's.
        tgt: Likewise.
        translate: Also judge what the model writes, in the result's `translated`.
        metric: With `translate`: it replaces the standard BLEU.
        shuffle_seed: Give each line another line's picture, as a control.
    """
    check_type("model", model, Scorer, "a loaded model that has log_probs")
    if translate:
        check_type("model", model, Translator, "a loaded model or another Translator")
    elif metric is not None:
        raise InputError("metric scores translations, so it goes with translate=True.")
    data = ContrastiveSet.read(
        folder,
        getattr(model, "src", None) if src is None else src,
        getattr(model, "tgt", None) if tgt is None else tgt,
    )
    data.check(model)
    images = data.images if getattr(model, "uses_images", True) else None
    if images is None:
        logger.info("The model reads no pictures, so it cannot tell a sentence's lines apart.")
    elif shuffle_seed is not None:
        images = wrong_images(images, np.random.default_rng(as_count("shuffle_seed", shuffle_seed)))
    correct, incorrect = (
        [float(scores.mean()) for scores in model.log_probs(data.sources, candidates, images)]
        for candidates in (data.correct, data.incorrect)
    )
    found = Contrast.of(correct, incorrect, data.sentence_numbers)
    if not translate:
        return found
    translations = cast(Translator, model).translate(data.sources, images)
    return replace(found, translated=Translated.of(translations, data, metric))
