"""The n-grams that hypotheses share with their references, counted for many lines at once."""

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]


def ngram_totals(lengths: Counts, order: int) -> Counts:
    """How many n-grams each line has, for n from 1 to `order`, along a new last axis."""
    return (lengths[..., None] - np.arange(order)).clip(min=0)


def ngram_matches(symbols: NDArray[np.integer], lengths: Counts, order: int) -> Counts:
    """(sentences, order). An n-gram counts at most as often as any one reference has it.

    `lengths` is (sets, sentences): the hypotheses, and then each set of references. `symbols` has
    a number for each word or character of all those lines, in that order.
    """
    sets, sentences = lengths.shape
    line = np.repeat(np.arange(lengths.size), lengths.ravel())  # of each symbol
    line_end = lengths.cumsum()[line]
    owner, sentence = np.divmod(line, sentences)
    alphabet = int(symbols.max(initial=0)) + 1

    matches = np.zeros((sentences, order), dtype=np.int64)
    # Equal n-grams of one sentence share a number. Each round makes them one symbol longer.
    starts, numbers = np.arange(len(symbols)), sentence
    for n in range(order):
        distinct, numbers = np.unique(numbers * alphabet + symbols[starts + n], return_inverse=True)
        size = len(distinct)
        counts = np.bincount(owner[starts] * size + numbers, minlength=sets * size)
        counts = counts.reshape(sets, size)
        matched = np.minimum(counts[0], counts[1:].max(0))  # (size,)
        sentence_of = np.empty(size, dtype=np.int64)
        sentence_of[numbers] = sentence[starts]
        matches[:, n] = np.bincount(sentence_of, matched, minlength=sentences)
        # Only an n-gram that matches can start a longer one that does.
        grows = (matched[numbers] > 0) & (starts + n + 1 < line_end[starts])
        starts, numbers = starts[grows], numbers[grows]
    return matches
