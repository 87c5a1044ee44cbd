"""chrF (Popović, 2015). sacrebleu shows none of the counts that a test must resample."""

from collections.abc import Hashable, Sequence
from operator import add

from sacrebleu.metrics import CHRF

from mmtkit.core.sacre import SacreMetric, bag, signature_of

ORDER, BETA = 6, 2

_Ngrams = list[set[Hashable]]  # by order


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

    def _prepare(self, references: list[list[str]]) -> tuple[list[list[_Ngrams]], str]:
        sacrebleu = CHRF(char_order=ORDER, beta=BETA, lowercase=self._lowercase)
        ngrams = [list(map(self._ngrams, lines)) for lines in references]
        return ngrams, signature_of(sacrebleu, references)

    def _count(self, hypothesis: str, prepared: list[_Ngrams]) -> list[int]:
        """Against the reference that it fits best."""
        written = self._ngrams(hypothesis)
        candidates = [_counts(written, expected) for expected in prepared]
        return max(candidates, key=self.total) if len(candidates) > 1 else candidates[0]

    def _ngrams(self, line: str) -> _Ngrams:
        text = "".join((line.lower() if self._lowercase else line).split())
        ngrams = [list(text)]
        for order in range(1, ORDER):  # each n-gram, and the character after it
            ngrams.append(list(map(add, ngrams[-1], text[order:])))
        return list(map(bag, ngrams))


def _counts(written: _Ngrams, expected: _Ngrams) -> list[int]:
    """Three for each order. One that is longer than the reference costs no precision."""
    counts = []
    for found, wanted in zip(written, expected, strict=True):
        counts += [len(found) if wanted else 0, len(wanted), len(found & wanted)]
    return counts
