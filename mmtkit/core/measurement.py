"""What all metrics share. Findings are kept by sentence, so that tests can resample them."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from unicodedata import is_normalized

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.protocols import Score
from mmtkit.core.sequences import check_lists

logger = logging.getLogger(__name__)

_SUBWORD_MARKS = {
    "@@": (re.compile(r"\S@@(?:\s|$)"), "bpe"),
    "▁": (re.compile("▁"), "sentencepiece:MODEL"),
}


def check_hypotheses(hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> None:
    """Refuse input on which any score would mislead."""
    if not references:
        raise InputError("A score needs at least one set of references.")
    numbered = {f"reference set {n}": lines for n, lines in enumerate(references, 1)}
    check_lists(hypotheses=hypotheses, **numbered)
    if not len(hypotheses):
        raise InputError("There is nothing to score: the input is empty.")
    if not all(isinstance(lines[0], str) for lines in references):
        raise InputError(
            "Pass each set of references as an argument of its own: corpus(h, r1, r2)."
        )
    if len({is_normalized("NFC", "\n".join(lines)) for lines in (hypotheses, *references)}) > 1:
        logger.warning(
            "Only some of these texts have decomposed accents, as macOS writes them, and sacrebleu "
            "counts those words as different. To compose them: uconv -x any-nfc"
        )
    for mark, (pattern, step) in _SUBWORD_MARKS.items():
        line = next((n for n, text in enumerate(hypotheses, 1) if pattern.search(text)), None)
        if line and not any(pattern.search(text) for lines in references for text in lines):
            raise InputError(
                f"Line {line} of the hypotheses holds the subword mark {mark}, which the "
                f"references lack. Join the subwords first: mmtkit tokenize undo -s {step}"
            )


def mean_total(sums: Sequence[float]) -> float:
    """The corpus score of a metric that is the mean of its sentence scores."""
    return sums[0] / sums[1]


@dataclass(frozen=True, eq=False)
class Measurement:
    score: Score
    sentences: list[float]
    statistics: NDArray[np.float64]  # (sentences, k)
    total: Callable[[Sequence[float]], float]  # the score of any rows, from their k sums

    @classmethod
    def of_scores(
        cls, scores: Sequence[float], name: str = "score", signature: str = "mean of given scores"
    ) -> "Measurement":
        """From one score for each sentence, whose mean is the corpus score."""
        values = np.asarray(scores, dtype=np.float64)
        if not len(values) or not np.isfinite(values).all():
            raise InputError(f"Each sentence needs a finite {name}, and there must be a sentence.")
        score = Score(name, float(values.mean()), signature)
        return cls(score, values.tolist(), np.stack([values, np.ones_like(values)], 1), mean_total)


class MeasuringMetric(ABC):
    """A Metric whose corpus and sentence scores come from one pass."""

    name: str

    @abstractmethod
    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement: ...

    def total(self, sums: Sequence[float]) -> float:
        return mean_total(sums)

    def corpus(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Score:
        return self.measure(hypotheses, *references).score

    def sentences(self, hypotheses: Sequence[str], *references: Sequence[str]) -> list[float]:
        return self.measure(hypotheses, *references).sentences
