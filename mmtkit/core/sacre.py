"""What sacrebleu's metrics share here: its scores and signatures, with statistics by sentence."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmtkit.core.measurement import Measurement, MeasuringMetric
from mmtkit.core.protocols import Score
from mmtkit.core.score_arguments import References, as_test_set, by_sentence
from mmtkit.core.score_checks import check_texts

BLOCK = 500  # sentences are counted so many at a time, so that their arrays stay small


class SacreMetric(MeasuringMetric):
    """A metric whose score follows from the sums of each sentence's counts."""

    def __init__(self) -> None:
        self._references: References = []
        self._signature = ""

    @abstractmethod
    def _adapt(self, references: list[list[str]]) -> str:
        """Settle what depends on the `references`, which are by sentence. Gives the signature."""

    @abstractmethod
    def _count(self, hypotheses: Sequence[str], references: References) -> ArrayLike:
        """A row of counts for each sentence."""

    def _sentence_score(self, counts: Sequence[float]) -> float:
        return self.total(counts)

    def check(self, hypotheses: Sequence[str], references: References) -> None:
        """Every refusal and warning that depends on what the texts say."""
        check_texts(hypotheses, references)

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        outputs, sets = as_test_set(hypotheses, references)
        if sets != self._references:  # the next system is usually scored against the same
            self._signature, self._references = self._adapt(by_sentence(sets)), sets
        if self.checks_text:
            self.check(outputs, sets)
        blocks = []
        sentences: list[float] = []
        for start in range(0, len(outputs), BLOCK):
            block = slice(start, start + BLOCK)
            counts = self._count(outputs[block], [lines[block] for lines in sets])
            blocks.append(np.asarray(counts, dtype=np.float64))
            sentences += map(self._sentence_score, blocks[-1].tolist())
        rows = np.concatenate(blocks)
        # Python's sum, which rounds as sacrebleu's does.
        score = self.total([sum(column.tolist()) for column in rows.T])
        return Measurement(Score(self.name, score, self._signature), sentences, rows, self.total)


def missing(references: References) -> NDArray[np.bool_]:
    """(sets, sentences): where a set has no reference."""
    return np.array([[line is None for line in lines] for lines in references])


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
