"""BLEU, which both training and analysis need."""

import logging
from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import chain
from operator import and_, or_
from typing import NamedTuple

from sacrebleu.metrics import BLEU

from mmtkit.core.sacre import SacreMetric, bag, signature_of
from mmtkit.core.score_arguments import References
from mmtkit.core.score_checks import has_split_punctuation
from mmtkit.core.word_splitter import WordSplitter

logger = logging.getLogger(__name__)

ORDER = 4


class _Expected(NamedTuple):
    """Of one sentence's references."""

    lengths: list[int]
    ngrams: list[set[Hashable]]  # by order; each as often as any one reference has it


class Bleu(SacreMetric):
    """BLEU with sacrebleu's tokeniser for `lang`, or split at spaces only if `tokenized`.

    Other languages that are written without spaces, such as Thai, are split into characters.
    """

    name = "BLEU"

    def __init__(self, lang: str, *, tokenized: bool = False, lowercase: bool = False) -> None:
        super().__init__()
        self._split = WordSplitter(lang, tokenized=tokenized, lowercase=lowercase)

    def check(self, hypotheses: Sequence[str], references: References) -> None:
        super().check(hypotheses, references)
        if all(len(self._split(line)) < ORDER for line in hypotheses):
            logger.warning(
                "Every hypothesis has fewer than four tokens, so BLEU is 0 by its definition. "
                "Use chrF for such short lines."
            )
        elif not self._split.tokenized and has_split_punctuation(hypotheses):
            logger.warning(
                "The text looks tokenised, and BLEU splits it again as if it were raw. "
                "To split at spaces only, score it as tokenized."
            )

    def total(self, sums: Sequence[float]) -> float:
        return _bleu(sums, effective_order=False)

    def _sentence_score(self, counts: Sequence[float]) -> float:
        return _bleu(counts, effective_order=True)

    def _prepare(self, references: list[list[str]]) -> tuple[list[_Expected], str]:
        self._split.adapt(chain(*references))
        signature = signature_of(self._split.sacrebleu, references)
        return list(map(self._expected, references)), signature

    def _expected(self, references: list[str]) -> _Expected:
        tokens = list(map(self._split, references))
        by_order = zip(*map(_ngrams, tokens), strict=True)
        return _Expected(list(map(len, tokens)), [reduce(or_, bags) for bags in by_order])

    def _count(self, hypothesis: str, prepared: _Expected) -> list[int]:
        """Its length, the nearest reference's, and by order its matches and then its n-grams."""
        tokens = self._split(hypothesis)
        length = len(tokens)
        nearest = min(prepared.lengths, key=lambda other: (abs(other - length), other))
        matches = map(len, map(and_, _ngrams(tokens), prepared.ngrams))
        return [length, nearest, *matches, *(max(0, length - n) for n in range(ORDER))]


def _ngrams(tokens: list[str]) -> list[set[Hashable]]:
    shifted = [tokens[start:] for start in range(ORDER)]
    return [bag(list(zip(*shifted[:order], strict=False))) for order in range(1, ORDER + 1)]


def _bleu(counts: Sequence, *, effective_order: bool) -> float:
    return BLEU.compute_bleu(
        correct=list(counts[2 : 2 + ORDER]),
        total=list(counts[2 + ORDER :]),
        sys_len=int(counts[0]),
        ref_len=int(counts[1]),
        smooth_method="exp",
        effective_order=effective_order,
    ).score
