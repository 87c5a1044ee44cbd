"""chrF (Popović, 2015). sacrebleu shows none of the counts that a test must resample."""

from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import CHRF

from mmtkit.core.ngrams import Counts, ngram_matches, ngram_totals
from mmtkit.core.sacre import SacreMetric, missing, signature_of
from mmtkit.core.score_arguments import References

ORDER, BETA = 6, 2


class Chrf(SacreMetric):
    """chrF, which ignores spaces and so needs no tokeniser."""

    name = "chrF2"

    def __init__(self, *, lowercase: bool = False) -> None:
        super().__init__()
        self._lowercase = lowercase

    def total(self, sums: Sequence[float]) -> float:
        """The F-score of the mean precision and recall, over the orders that both texts have."""
        precision = recall = orders = 0.0
        for start in range(0, len(sums), 3):
            written, expected, matched = sums[start : start + 3]
            if written > 0 and expected > 0:
                precision += matched / written
                recall += matched / expected
                orders += 1
        if not precision:
            return 0.0
        precision, recall = precision / orders, recall / orders
        return 100 * ((1 + BETA**2) * precision * recall / (BETA**2 * precision + recall))

    def _adapt(self, references: list[list[str]]) -> str:
        sacrebleu = CHRF(char_order=ORDER, beta=BETA, lowercase=self._lowercase)
        return signature_of(sacrebleu, references)

    def _count(self, hypotheses: Sequence[str], references: References) -> Counts:
        """Each against the reference that it fits best."""
        written = self._characters(hypotheses)
        by_set = np.stack([_counts(written, self._characters(lines)) for lines in references])
        if len(references) == 1:
            return by_set[0]
        scores = np.array([list(map(self.total, rows)) for rows in by_set.tolist()])
        scores[missing(references)] = -1
        return by_set[scores.argmax(0), np.arange(len(hypotheses))]

    def _characters(self, lines: Sequence[str | None]) -> list[str]:
        texts = (line or "" for line in lines)
        return ["".join((text.lower() if self._lowercase else text).split()) for text in texts]


def _counts(hypotheses: list[str], references: list[str]) -> Counts:
    """Three for each order. One that is longer than the reference costs no precision."""
    lengths = np.array([list(map(len, hypotheses)), list(map(len, references))])
    text = "".join([*hypotheses, *references])
    symbols = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
    written, expected = ngram_totals(lengths, ORDER)  # each (sentences, ORDER)
    counts = [np.where(expected, written, 0), expected, ngram_matches(symbols, lengths, ORDER)]
    return np.stack(counts, -1).reshape(len(hypotheses), 3 * ORDER)
