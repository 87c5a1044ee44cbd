"""chrF and TER through sacrebleu, and every metric by name."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from sacrebleu.metrics import CHRF, TER

from mmtkit.analysis.comet import DEFAULT_MODEL, Comet
from mmtkit.core.bleu import Bleu, SacreMetric
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.languages import base_language
from mmtkit.core.measurement import Measurement, MeasuringMetric, check_hypotheses
from mmtkit.core.protocols import Metric, Segmenter

MetricName = Literal["bleu", "chrf", "ter", "comet"]

METRICS = get_args(MetricName)
MAX_TER_WORDS = 300  # its search for shifts takes seconds on such a line

_MOSES_ESCAPE = re.compile(r"(?:^| )&(?:apos|quot);")


class Chrf(SacreMetric):
    """chrF, which ignores spaces and so needs no tokeniser."""

    def __init__(self, *, lowercase: bool = False) -> None:
        super().__init__("chrF2", CHRF(lowercase=lowercase))


class Ter(SacreMetric):
    """Translation edit rate; lower is better. As in sacrebleu, it ignores case."""

    def __init__(self, lang: str, *, tokenized: bool = False) -> None:
        unspaced = base_language(lang) in ("ja", "zh") and not tokenized
        self._ter = TER(asian_support=unspaced, normalized=unspaced)
        super().__init__("TER", self._ter)

    def check(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        super().check(hypotheses, references)
        for number, lines in enumerate(zip(hypotheses, *references, strict=True), 1):
            if max(len(self._ter.tokenizer(line).split()) for line in lines) > MAX_TER_WORDS:
                raise InputError(
                    f"Line {number} has more than {MAX_TER_WORDS} words, too many for TER. "
                    "Split it into sentences, or use another metric."
                )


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
    ) -> list[list[str]]:
        check_hypotheses(hypotheses, references)  # first, as a tokeniser would hide subword marks
        for number, lines in enumerate(zip(hypotheses, *references, strict=True), 1):
            if any(map(_MOSES_ESCAPE.search, lines)):
                raise InputError(
                    f"Line {number} is tokenised already, with Moses escapes, and the {self.label} "
                    "protocol takes raw text. Use raw files, or tokenised ones with --tokenized."
                )
        return [
            [" ".join(self.segmenter.segment(line)) for line in lines]
            for lines in (hypotheses, *references)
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
        if self.protocol and self.tokenized:
            raise InputError("A protocol takes raw text, so it cannot go with tokenized.")

    def metric(self, name: str, sources: Sequence[str] | None = None) -> MeasuringMetric:
        """Only COMET reads the `sources`. It takes text as it is, whatever the protocol."""
        if name == "comet":
            if sources is None:
                raise InputError("COMET reads the source sentences too. Give them: --source FILE.")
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
    score = metric.corpus(hypotheses, *references)
    scores = metric.sentences(hypotheses, *references)
    found = Measurement.of_scores(scores, score.name, score.signature)
    if not math.isclose(found.score.score, score.score, rel_tol=1e-5, abs_tol=1e-8):
        raise InputError(
            f"{score.name} is not the mean of its sentence scores, so they cannot stand for it. "
            "Subclass MeasuringMetric, and give its statistics."
        )
    return found
