"""Keeping the rows of a validation or test set out of the training data."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.text import compose

logger = logging.getLogger(__name__)

MAX_LEAKED_SHARE = 0.1


def without_held_out(corpus: Corpus, held_out: Corpus, languages: Sequence[str]) -> Corpus:
    """`corpus` without the rows that `held_out` has too. Past a tenth of those, it is refused.

    Two rows are the same if their text is in all the `languages`, and their image if both name one.
    """
    held: dict[tuple[str, ...], list[tuple[int, str]]] = defaultdict(list)
    for row, (texts, image) in enumerate(_rows(held_out, languages)):
        if all(texts):
            held[texts].append((row, image))
    keep, leaked = np.ones(len(corpus), dtype=bool), set()
    for row, (texts, image) in enumerate(_rows(corpus, languages)):
        for held_row, held_image in held.get(texts, ()):
            if _may_be_one_image(image, held_image):
                keep[row] = False
                leaked.add(held_row)
    if not leaked:
        return corpus
    total = sum(map(len, held.values()))
    if len(leaked) > MAX_LEAKED_SHARE * total:
        raise InputError(
            f"{len(leaked):,} of the {total:,} rows of {held_out.name} are also in the training "
            f"data {corpus.name}, the first being row {min(leaked) + 1}. A score on them would "
            "mislead. Hold out rows that the training data lacks. If the same text goes with other "
            "pictures, give both corpora their image lists."
        )
    logger.warning(
        f"Dropped {(~keep).sum():,} of the training rows, because {held_out.name} has them too."
    )
    return corpus.subset(np.flatnonzero(keep))


def _rows(corpus: Corpus, languages: Sequence[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    texts = zip(*(map(compose, corpus.column(lang)) for lang in languages), strict=True)
    return zip(texts, corpus.column(IMAGES) if corpus.has_images else repeat(""), strict=False)


def _may_be_one_image(first: str, second: str) -> bool:
    """One list may have leading folders that the other lacks."""
    shorter, longer = sorted(map(image_id, (first, second)), key=len)
    return not shorter or f"/{longer}".endswith(f"/{shorter}")
