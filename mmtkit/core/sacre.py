"""What sacrebleu's metrics share here: its scores and signatures, with statistics by sentence."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from mmtkit.core.measurement import Measurement, MeasuringMetric
from mmtkit.core.protocols import Score
from mmtkit.core.score_arguments import References, as_test_set, by_sentence
from mmtkit.core.score_checks import check_texts


class SacreMetric(MeasuringMetric):
    """A metric whose score follows from the sums of each sentence's counts."""

    def __init__(self) -> None:
        self._references: References = []
        self._prepared: Sequence[Any] = []
        self._signature = ""

    @abstractmethod
    def _prepare(self, references: list[list[str]]) -> tuple[Sequence[Any], str]:
        """What `_count` needs of each sentence's references, and the signature."""

    @abstractmethod
    def _count(self, hypothesis: str, prepared: Any) -> Sequence[float]: ...

    def _sentence_score(self, counts: Sequence[float]) -> float:
        return self.total(counts)

    def check(self, hypotheses: Sequence[str], references: References) -> None:
        """Every refusal and warning that depends on what the texts say."""
        check_texts(hypotheses, references)

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        outputs, sets = as_test_set(hypotheses, references)
        if sets != self._references:  # the next system is usually scored against the same
            self._prepared, self._signature = self._prepare(by_sentence(sets))
            self._references = sets
        if self.checks_text:
            self.check(outputs, sets)
        rows = list(map(self._count, outputs, self._prepared))
        score = self.total([sum(column) for column in zip(*rows, strict=True)])
        return Measurement(
            Score(self.name, score, self._signature),
            list(map(self._sentence_score, rows)),
            np.array(rows, dtype=np.float64),
            self.total,
        )


def signature_of(metric: Any, references: list[list[str]]) -> str:
    """sacrebleu signs only after scoring, from which it learns how many references there are."""
    sizes = set(map(len, references))
    sets = [["a" if number < size else None for size in sizes] for number in range(max(sizes))]
    metric.corpus_score(["a"] * len(sizes), sets)
    return str(metric.get_signature())


def reference_count(references: list[list[str]]) -> str:
    """How many references each sentence has, as a signature says it."""
    sizes = set(map(len, references))
    return str(sizes.pop()) if len(sizes) == 1 else "var"


def bag(ngrams: Sequence[Hashable]) -> set[Hashable]:
    """A multiset as a set, in which each repeat has a number. Sets intersect fast."""
    found = set(ngrams)
    if len(found) < len(ngrams):
        counts = Counter(ngrams).items()
        found.update([(ngram, n) for ngram, count in counts if count > 1 for n in range(1, count)])
    return found
