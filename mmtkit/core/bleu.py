"""BLEU, which both training and analysis need, and what all of sacrebleu's metrics share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU

from mmtkit.core.errors import MmtkitError
from mmtkit.core.languages import base_language
from mmtkit.core.measurement import Measurement, MeasuringMetric, check_hypotheses
from mmtkit.core.protocols import Score


class SacreMetric(MeasuringMetric):
    """A sacrebleu metric behind the Metric protocol."""

    def __init__(self, name: str, corpus_metric: Any, sentence_metric: Any = None) -> None:
        self.name = name
        self._corpus_metric = corpus_metric
        self._sentence_metric = sentence_metric or corpus_metric
        self._references: list[list[str]] = []

    def check(self, hypotheses: Sequence[str], references: Sequence[Sequence[str]]) -> None:
        check_hypotheses(hypotheses, references)

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        self.check(hypotheses, references)
        # sacrebleu has no public way to its statistics. Its own paired tests call these methods.
        if (given := [list(lines) for lines in references]) != self._references:
            self._corpus_metric._ref_cache = self._corpus_metric._cache_references(given)
            self._references = given  # the next system is usually scored against the same
        rows = self._corpus_metric._extract_corpus_statistics(hypotheses, None)
        score = self._corpus_metric._aggregate_and_compute(rows).score
        return Measurement(
            Score(self.name, score, str(self._corpus_metric.get_signature())),
            [self._sentence_metric._compute_score_from_stats(row).score for row in rows],
            np.array(rows, dtype=np.float64),
            self.total,
        )

    def total(self, sums: Sequence[float]) -> float:
        return self._corpus_metric._compute_score_from_stats(sums).score


class Bleu(SacreMetric):
    """BLEU with sacrebleu's tokeniser for `lang`, or split at spaces only if `tokenized`."""

    def __init__(self, lang: str, *, tokenized: bool = False, lowercase: bool = False) -> None:
        options: dict[str, Any] = {"lowercase": lowercase}
        if tokenized:
            options |= {"tokenize": "none", "force": True}
        else:
            options["trg_lang"] = base_language(lang)
        try:
            super().__init__("BLEU", BLEU(**options), BLEU(**options, effective_order=True))
        except RuntimeError as error:  # the Korean tokeniser is an extra of sacrebleu's
            raise MmtkitError(" ".join(str(error).split())) from error
