"""RIBES (Isozaki et al., 2010), which judges word order."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count

from mmtkit.analysis.word_metric import WordMetric, Words

ALPHA, BETA = 0.25, 0.10  # the exponents of precision and of the brevity penalty


class Ribes(WordMetric):
    """RIBES from 0 to 1, as NTT's script gives it. A sentence counts by its best reference.

    Raw text is split as for BLEU. Case counts, as at WAT, unless `lowercase` is set.
    """

    name = "RIBES"
    max_words = 1000

    def _variant(self) -> str:
        return f"alpha:{ALPHA}|beta:{BETA}"

    def _statistics(self, hypotheses: list[Words], references: list[list[Words]]) -> list:
        return [
            [max(_score(written, reference) for reference in expected), 1]
            for written, expected in zip(hypotheses, references, strict=True)
        ]


def _score(hypothesis: Words, reference: Words) -> float:
    positions = align(hypothesis, reference)
    if len(positions) > 1:
        order = _ascending_pairs(positions) / math.comb(len(positions), 2)
    elif len(positions) == len(reference) == 1:
        order = 1.0
    else:
        return 0.0
    precision = len(positions) / len(hypothesis)
    brevity = min(1.0, math.exp(1 - len(reference) / len(hypothesis)))
    return order * precision**ALPHA * brevity**BETA


def align(hypothesis: Words, reference: Words) -> list[int]:
    """The position in the reference of each word that has one, in the hypothesis's order.

    A word takes more and more context, the left before the right, until that n-gram occurs exactly
    once on each side.
    """
    aligned: dict[int, int] = {}
    pending = list(range(len(hypothesis)))
    for context, (written, expected) in enumerate(_ngram_ids(hypothesis, reference)):
        written_counts, expected_counts = Counter(written), Counter(expected)
        place = {ngram: start for start, ngram in enumerate(expected)}
        ambiguous = []
        for word in pending:
            starts = [
                start
                for start in (word - context, word)
                if 0 <= start < len(written) and written[start] in place
            ]
            for start in starts:
                ngram = written[start]
                if written_counts[ngram] == expected_counts[ngram] == 1:
                    aligned[word] = place[ngram] + word - start
                    break
            if starts and word not in aligned:  # without any, no longer n-gram can match either
                ambiguous.append(word)
        if not (pending := ambiguous):
            break
    return [aligned[word] for word in sorted(aligned)]


def _ngram_ids(*texts: Words) -> Iterator[list[list[int]]]:
    """For n = 1, 2 and on, each text's n-grams as numbers that are equal where they are."""
    ngrams = [[0] * len(words) for words in texts]
    for last in count():
        ids: dict[tuple[int, str], int] = {}
        ngrams = [
            [ids.setdefault(pair, len(ids)) for pair in zip(shorter, words[last:], strict=False)]
            for shorter, words in zip(ngrams, texts, strict=True)
        ]
        yield ngrams


def _ascending_pairs(positions: Sequence[int]) -> int:
    earlier: list[int] = []
    pairs = 0
    for position in positions:
        pairs += bisect_left(earlier, position)
        insort(earlier, position)
    return pairs
