"""Every metric by name, and the ways of scoring."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from mmtkit.analysis.chrf import Chrf
from mmtkit.analysis.comet import DEFAULT_MODEL, Comet
from mmtkit.analysis.ter import Ter
from mmtkit.core.arguments import check_language, check_type
from mmtkit.core.bleu import Bleu
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.measurement import Measurement, MeasuringMetric
from mmtkit.core.protocols import Metric, Segmenter
from mmtkit.core.score_arguments import as_test_set
from mmtkit.core.score_checks import check_texts

MetricName = Literal["bleu", "chrf", "ter", "comet"]

METRICS = get_args(MetricName)
SCORE_NAMES = {"bleu": Bleu.name, "chrf": Chrf.name, "ter": Ter.name, "comet": Comet.name}

_MOSES_ESCAPE = re.compile(r"(?:^| )&(?:apos|quot);")


class Segmented(MeasuringMetric):
    """`metric` on raw text after `segmenter`. `label` goes into the signature."""

    def __init__(self, metric: MeasuringMetric, segmenter: Segmenter, label: str) -> None:
        self.name, self.metric, self.segmenter, self.label = metric.name, metric, segmenter, label

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        found = self.metric.measure(*self._segment(hypotheses, references))
        signature = f"{found.score.signature}|protocol:{self.label}"
        return replace(found, score=replace(found.score, signature=signature))

    def total(self, sums: Sequence[float]) -> float:
        return self.metric.total(sums)

    def _segment(
        self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]
    ) -> list[list]:
        outputs, sets = as_test_set(hypotheses, references)
        for number, lines in enumerate(zip(outputs, *sets, strict=True), 1):
            if any(map(_MOSES_ESCAPE.search, filter(None, lines))):
                raise InputError(
                    f"Line {number} is tokenised already, with Moses escapes, and the {self.label} "
                    "protocol takes raw text. Use raw files, or tokenised ones with --tokenized."
                )
        check_texts(outputs, sets)  # first, as a tokeniser would hide tabs and subword marks
        return [
            [line and " ".join(self.segmenter.segment(line)) for line in lines]
            for lines in (outputs, *sets)
        ]


@dataclass(frozen=True)
class Scoring:
    """How text in the language `lang` is scored. It makes each metric by name."""

    lang: str
    tokenized: bool = False
    lowercase: bool = False
    protocol: tuple[str, Segmenter] | None = None  # a name, and the tokeniser that it prescribes
    comet_model: str = DEFAULT_MODEL
    device: str = "auto"  # of COMET

    def __post_init__(self) -> None:
        check_language("lang", self.lang)
        check_type("protocol", self.protocol, tuple | None, "a pair of a name and a segmenter")
        if self.protocol and self.tokenized:
            raise InputError("A protocol takes raw text, so it cannot go with tokenized.")

    def metric(self, name: str, sources: Sequence[str] | None = None) -> MeasuringMetric:
        """Only COMET reads the `sources`. It takes text as it is, whatever the protocol."""
        check_type("name", name, str, "the name of a metric")
        if name == "comet":
            if sources is None:
                raise InputError("COMET reads the source sentences too. Pass them as sources.")
            return Comet(sources, self.comet_model, self.device)
        tokenized = self.tokenized or self.protocol is not None
        metric: MeasuringMetric
        if name == "bleu":
            metric = Bleu(self.lang, tokenized=tokenized, lowercase=self.lowercase)
        elif name == "chrf":
            metric = Chrf(lowercase=self.lowercase)
        elif name == "ter":
            metric = Ter(self.lang, tokenized=tokenized)
        else:
            raise unknown_name("metric", name, METRICS)
        return Segmented(metric, self.protocol[1], self.protocol[0]) if self.protocol else metric


def measure(metric: Metric, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
    """Measure with one of our metrics, or with your own if it is a mean over sentences."""
    if isinstance(metric, MeasuringMetric):
        return metric.measure(hypotheses, *references)
    check_type("metric", metric, Metric, "a metric, such as Bleu(lang)")
    outputs, given = as_test_set(hypotheses, references)
    sets: Sequence[Sequence] = given  # a missing reference stays None, as sacrebleu takes it
    score = metric.corpus(outputs, *sets)
    scores = metric.sentences(outputs, *sets)
    found = Measurement.of_scores(scores, score.name, score.signature)
    if not math.isclose(found.score.score, score.score, rel_tol=1e-5, abs_tol=1e-8):
        raise InputError(
            f"{score.name} is not the mean of its sentence scores, so they cannot stand for it. "
            "Subclass MeasuringMetric, and give its statistics."
        )
    return found
