"""chrF and TER through sacrebleu, and any metric after a segmentation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sacrebleu.metrics import CHRF, TER

from mmtkit.core.bleu import Bleu, SacreMetric, check_hypotheses
from mmtkit.core.errors import InputError, unknown_name
from mmtkit.core.protocols import Metric, Score, Segmenter
from mmtkit.core.text import base_language

METRICS = ("bleu", "chrf", "ter")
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


@dataclass(frozen=True)
class Segmented:
    """`metric` on raw text after `segmenter`. `label` goes into the signature."""

    metric: Metric
    segmenter: Segmenter
    label: str

    def corpus(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Score:
        score = self.metric.corpus(*self._segment(hypotheses, references))
        return replace(score, signature=f"{score.signature}|protocol:{self.label}")

    def sentences(self, hypotheses: Sequence[str], *references: Sequence[str]) -> list[float]:
        return self.metric.sentences(*self._segment(hypotheses, references))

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


def make_metric(
    name: str, lang: str, *, tokenized: bool = False, lowercase: bool = False
) -> Metric:
    if name == "bleu":
        return Bleu(lang, tokenized=tokenized, lowercase=lowercase)
    if name == "chrf":
        return Chrf(lowercase=lowercase)
    if name == "ter":
        return Ter(lang, tokenized=tokenized)
    raise unknown_name("metric", name, METRICS)
