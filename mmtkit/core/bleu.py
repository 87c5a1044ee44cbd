"""BLEU, which both training and analysis need."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, count

import numpy as np
from sacrebleu.metrics import BLEU

from mmtkit.core.ngrams import Counts, ngram_matches, ngram_totals
from mmtkit.core.sacre import SacreMetric, missing, signature_of
from mmtkit.core.score_arguments import References
from mmtkit.core.score_checks import has_split_punctuation
from mmtkit.core.word_splitter import WordSplitter

logger = logging.getLogger(__name__)

ORDER = 4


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
        return _sentence_bleu(*counts)

    def _adapt(self, references: list[list[str]]) -> str:
        self._split.adapt(chain(*references))
        return signature_of(self._split.sacrebleu, references)

    def _count(self, hypotheses: Sequence[str], references: References) -> Counts:
        """Its length, the nearest reference's, and by order its matches and then its n-grams."""
        lines = [self._split(line or "") for line in chain(hypotheses, *references)]
        numbers: dict[str, int] = defaultdict(count().__next__)
        symbols = np.fromiter(map(numbers.__getitem__, chain(*lines)), np.int64)
        lengths = np.fromiter(map(len, lines), np.int64).reshape(-1, len(hypotheses))
        written, expected = lengths[0], lengths[1:]  # (sentences,) and (sets, sentences)
        distance = np.abs(expected - written) + (expected > written) / 2  # the shorter wins a tie
        distance[missing(references)] = np.inf
        nearest = np.take_along_axis(expected, distance.argmin(0)[None], 0)[0]
        matches = ngram_matches(symbols, lengths, ORDER)
        return np.column_stack([written, nearest, matches, ngram_totals(written, ORDER)])


@lru_cache(maxsize=2**15)  # the counts of sentences are small numbers, and often repeat
def _sentence_bleu(*counts: float) -> float:
    return _bleu(counts, effective_order=True)


def _bleu(counts: Sequence, *, effective_order: bool) -> float:
    return BLEU.compute_bleu(
        correct=list(counts[2 : 2 + ORDER]),
        total=list(counts[2 + ORDER :]),
        sys_len=int(counts[0]),
        ref_len=int(counts[1]),
        smooth_method="exp",
        effective_order=effective_order,
    ).score
