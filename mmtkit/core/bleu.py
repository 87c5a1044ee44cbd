"""BLEU, which both training and analysis need, and what all of sacrebleu's metrics share."""

import logging
import re
from collections.abc import Sequence
from typing import Any
from unicodedata import is_normalized

import numpy as np
from sacrebleu.metrics import BLEU

from mmtkit.core.errors import InputError, MmtkitError
from mmtkit.core.lines import check_lists
from mmtkit.core.measurement import Measurement, MeasuringMetric
from mmtkit.core.protocols import Score
from mmtkit.core.text import base_language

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
