"""What all metrics share. Findings are kept by sentence, so that tests can resample them."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.errors import InputError
from mmtkit.core.protocols import Score
from mmtkit.core.score_arguments import as_numbers
from mmtkit.core.tabular import Record, Tabular


def mean_total(sums: Sequence[float]) -> float:
    """The corpus score of a metric that is the mean of its sentence scores."""
    return sums[0] / sums[1]


def checked_score(metric: object, score: object) -> Score:
    """What the `corpus` of a user's metric gave."""
    name = type(metric).__name__
    if not isinstance(score, Score):
        raise InputError(
            f"{name}.corpus must give a mmtkit.core.Score(name, score, signature), "
            f"and not this {type(score).__name__}."
        )
    if not math.isfinite(score.score):
        raise InputError(f"{name} gave the score {score.score}. It must give a finite number.")
    return replace(score, score=float(score.score))


@dataclass(frozen=True, eq=False)
class Measurement(Tabular):
    score: Score
    sentences: list[float]
    statistics: NDArray[np.float64]  # (sentences, k)
    total: Callable[[Sequence[float]], float]  # the score of any rows, from their k sums

    @classmethod
    def of_scores(
        cls,
        scores: Sequence[float],
        name: str = "score",
        signature: str = "mean of given scores",
        higher_is_better: bool = True,
    ) -> "Measurement":
        """From one score for each sentence, whose mean is the corpus score."""
        values = np.array(as_numbers("scores", scores))
        if not len(values):
            raise InputError("There is nothing to score: the input is empty.")
        score = Score(name, float(values.mean()), signature, higher_is_better)
        return cls(score, values.tolist(), np.stack([values, np.ones_like(values)], 1), mean_total)

    def records(self) -> list[Record]:
        """Each sentence's score."""
        return [{"line": n, self.score.name: score} for n, score in enumerate(self.sentences, 1)]

    def _note(self) -> str:
        return str(self.score)


class MeasuringMetric(ABC):
    """A Metric whose corpus and sentence scores come from one pass."""

    name: str
    checks_text = True  # whether it refuses, or warns of, text on which its score would mislead

    @property
    def files(self) -> list[Path]:
        """Those that decide its scores, such as a checkpoint. A study watches them."""
        return []

    def unchecked(self) -> Self:
        """For a model's own output, which is joined already: a stray @@ must not end a training."""
        metric = copy.copy(self)
        metric.checks_text = False
        return metric

    @abstractmethod
    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement: ...

    def total(self, sums: Sequence[float]) -> float:
        return mean_total(sums)

    def corpus(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Score:
        return self.measure(hypotheses, *references).score

    def sentences(self, hypotheses: Sequence[str], *references: Sequence[str]) -> list[float]:
        return self.measure(hypotheses, *references).sentences
