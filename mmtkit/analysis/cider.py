"""CIDEr-D (Vedantam et al., 2015), which captioning papers report as CIDEr."""

import logging
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mmtkit.analysis.word_metric import WordMetric, Words

logger = logging.getLogger(__name__)

ORDER = 4
SIGMA = 6  # in words: the width of the penalty for a difference in length
SCALE = 10


class Cider(WordMetric):
    """CIDEr-D from 0 to 10, as pycocoevalcap gives it. Each line is one image.

    An n-gram weighs the more, the fewer of the images have it in their references. So a line's
    score depends on the whole test set. Raw text is split as for BLEU.
    """

    name = "CIDEr"

    def _variant(self) -> str:
        return f"variant:D|n:{ORDER}|sigma:{SIGMA}"

    def _check_words(self, hypotheses: list[Words], references: list[list[Words]]) -> None:
        if len(hypotheses) == 1:
            logger.warning(
                "CIDEr weighs words by how few images have them, so that of one line is 0 by its "
                "definition. Score the whole test set at once."
            )

    def _statistics(self, hypotheses: list[Words], references: list[list[Words]]) -> NDArray:
        images = len(hypotheses)
        sizes = np.array(list(map(len, references)))
        image_of = np.repeat(np.arange(images), sizes)  # (references,)
        captions = [*hypotheses, *chain(*references)]
        cosines = sum(_cosines(counts, images, image_of) for counts in _ngram_counts(captions))
        # pycocoevalcap measures a length in bigrams.
        lengths = np.array([max(0, len(words) - 1) for words in captions])
        penalties = np.exp(-((lengths[image_of] - lengths[images:]) ** 2) / (2 * SIGMA**2))
        scores = SCALE * np.bincount(image_of, penalties * cosines / ORDER) / sizes
        return np.stack([scores, np.ones(images)], 1)


def _ngram_counts(captions: list[Words]) -> Iterator[csr_array]:
    """For each order, how often each caption has each n-gram: (captions, n-grams)."""
    ids: dict[str, int] = {}
    words = np.array([ids.setdefault(word, len(ids)) for word in chain(*captions)], dtype=np.int64)
    caption_of = np.repeat(np.arange(len(captions)), list(map(len, captions)))  # (words,)
    ngrams = np.zeros_like(words)  # the id of the one that starts at each word
    for last in range(ORDER):
        ends = words[last:]
        kinds, ngrams = np.unique(ngrams[: len(ends)] * len(ids) + ends, return_inverse=True)
        whole = caption_of[: len(ends)] == caption_of[last:]  # it ends in its own caption
        cells = caption_of[last:][whole], ngrams[whole]
        yield csr_array((np.ones(whole.sum()), cells), shape=(len(captions), max(1, len(kinds))))


def _cosines(counts: csr_array, images: int, image_of: NDArray) -> NDArray:
    """Of each reference's tf-idf weights and its hypothesis's, in which repeating gains nothing.

    The rows of `counts` are the hypotheses, and then the references.
    """
    found = counts[images:].tocoo()
    by_image = csr_array((found.data, (image_of[found.row], found.col)), (images, found.shape[1]))
    images_with = np.bincount(by_image.indices, minlength=found.shape[1])  # (n-grams,)
    weights = counts.copy()
    weights.data *= (np.log(images) - np.log(np.maximum(1, images_with)))[weights.indices]
    written, expected = weights[image_of], weights[images:]  # (references, n-grams)
    products = (written.minimum(expected) * expected).sum(1)
    norms = np.sqrt((written * written).sum(1) * (expected * expected).sum(1))
    return np.divide(products, norms, out=np.zeros(len(norms)), where=norms > 0)
