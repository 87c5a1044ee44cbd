"""Dropping synthetic pairs that are unlikely to be translations."""

import logging
from collections.abc import Iterator, Sequence
from itertools import repeat
from numbers import Real

import numpy as np

from mmtkit.augment.arguments import check_type
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.languages import find_language
from mmtkit.core.progress import track
from mmtkit.core.protocols import Scorer
from mmtkit.core.sequences import chunks
from mmtkit.core.text import compose

logger = logging.getLogger(__name__)

_BLOCK = 1000


def filter_pairs(
    corpus: Corpus,
    *,
    src: str,
    tgt: str,
    max_length_ratio: float | None = None,
    scorer: Scorer | None = None,
    min_score: float | None = None,
    keep_best: float | None = None,
) -> Corpus:
    """The pairs that have text on both sides and pass each test that is given.

    The longer side may have `max_length_ratio` times the UTF-8 bytes of the shorter, a measure
    that needs no tokeniser and suits Japanese too. A pair's score is its mean log-probability for
    a token under `scorer`, which may go either way. It must reach `min_score`, and be among the
    best share `keep_best` of the pairs that are left.
    """
    check_type(Corpus, corpus=corpus)
    check_type(str, src=src, tgt=tgt)
    check_type(Scorer, optional=True, scorer=scorer)
    check_type(
        Real,
        optional=True,
        max_length_ratio=max_length_ratio,
        min_score=min_score,
        keep_best=keep_best,
    )
    if (scorer is None) != (min_score is None and keep_best is None):
        raise InputError("scorer goes with min_score or keep_best, and they with it.")
    if (max_length_ratio is not None and not max_length_ratio >= 1) or (
        keep_best is not None and not 0 < keep_best <= 1
    ):
        raise InputError("The length ratio must be at least 1, and the share above 0 and up to 1.")
    if not np.isfinite([max_length_ratio or 1, min_score or 0]).all():
        raise InputError(
            "The length ratio and the score must be finite. Leave out a test to skip it."
        )
    lengths = np.array(
        [
            np.fromiter((len(s.encode()) for s in _untagged(corpus, side)), int)
            for side in (src, tgt)
        ]
    )
    shorter, longer = lengths.min(0), lengths.max(0)
    keep = shorter > 0
    if max_length_ratio is not None:
        keep &= longer <= shorter * max_length_ratio
    kept = corpus.subset(np.flatnonzero(keep))
    if scorer is not None:
        direction = _direction(scorer, src, tgt)
        scores = np.fromiter(track(_scores(kept, scorer, direction), "Scoring", len(kept)), float)
        best = np.argsort(-scores, kind="stable")[: round(len(scores) * (keep_best or 1))]
        kept = kept.subset(best if min_score is None else best[scores[best] >= min_score])
    logger.info("Kept %s of %s pairs.", f"{len(kept):,}", f"{len(corpus):,}")
    return kept


def _direction(scorer: Scorer, src: str, tgt: str) -> list[str]:
    """The corpus's languages, in the order in which the scorer takes them."""
    own = getattr(scorer, "src", src), getattr(scorer, "tgt", tgt)
    direction = [lang for code in own if (lang := find_language(code, [src, tgt]))]
    if set(direction) != {src, tgt}:
        raise InputError(f"The scorer is for {' to '.join(own)}, and not {src} and {tgt}.")
    return direction


def _untagged(corpus: Corpus, lang: str) -> Iterator[str]:
    for line in map(compose, corpus.column(lang)):
        first, _, rest = line.partition(" ")
        yield rest if first in corpus.protected else line


def _scores(corpus: Corpus, scorer: Scorer, direction: Sequence[str]) -> Iterator[float]:
    images = corpus.column(IMAGES) if corpus.has_images else repeat("")
    rows = zip(*(_untagged(corpus, lang) for lang in direction), images, strict=False)
    for block in chunks(rows, _BLOCK):
        sources, targets, names = map(list, zip(*block, strict=True))
        for scores in scorer.log_probs(sources, targets, names if corpus.has_images else None):
            yield float(np.mean(scores)) if len(scores) else -np.inf
