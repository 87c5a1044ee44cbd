"""What all metrics share. Findings are kept by sentence, so that tests can resample them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.protocols import Score
from mmtkit.core.score_arguments import as_numbers
from mmtkit.core.tabular import Record, Tabular


def mean_total(sums: Sequence[float]) -> float:
    """The corpus score of a metric that is the mean of its sentence scores."""
    return sums[0] / sums[1]


@dataclass(frozen=True, eq=False)
class Measurement(Tabular):
    score: Score
    sentences: list[float]
    statistics: NDArray[np.float64]  # (sentences, k)
    total: Callable[[Sequence[float]], float]  # the score of any rows, from their k sums

    @classmethod
    def of_scores(
        cls, scores: Sequence[float], name: str = "score", signature: str = "mean of given scores"
    ) -> "Measurement":
        """From one score for each sentence, whose mean is the corpus score."""
        values = np.array(as_numbers("scores", scores))
        if not len(values):
            raise InputError("There is nothing to score: the input is empty.")
        score = Score(name, float(values.mean()), signature)
        return cls(score, values.tolist(), np.stack([values, np.ones_like(values)], 1), mean_total)

    def records(self) -> list[Record]:
        """Each sentence's score."""
        return [{"line": n, self.score.name: score} for n, score in enumerate(self.sentences, 1)]

    def _note(self) -> str:
        return str(self.score)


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
