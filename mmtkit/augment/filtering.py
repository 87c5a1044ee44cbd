"""Dropping synthetic pairs that are unlikely to be translations."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from numbers import Real

import numpy as np

from mmtkit.augment.arguments import check_type
from mmtkit.core.corpus import IMAGES, Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.languages import find_language
from mmtkit.core.outputs import StrPath
from mmtkit.core.progress import track
from mmtkit.core.protocols import PictureMatcher, Pictures, Scorer, StoreReader
from mmtkit.core.sequences import chunks
from mmtkit.core.stores import open_pictures
from mmtkit.core.text import compose

logger = logging.getLogger(__name__)

_BLOCK = 1000
_PICTURES_AT_ONCE = 32


def filter_pairs(
    corpus: Corpus,
    *,
    src: str,
    tgt: str,
    max_length_ratio: float | None = None,
    scorer: Scorer | None = None,
    min_score: float | None = None,
    keep_best: float | None = None,
    matcher: PictureMatcher | None = None,
    pictures: Pictures | StrPath | None = None,
    min_fit: float | None = None,
    keep_fittest: float | None = None,
) -> Corpus:
    """The pairs that have text on both sides and pass each test that is given.

    The longer side may have `max_length_ratio` times the UTF-8 bytes of the shorter, a measure
    that needs no tokeniser and suits Japanese too. A pair's score is its mean log-probability for
    a token under `scorer`, which may go either way. It must reach `min_score`, and be among the
    best share `keep_best` of the pairs that are left.

    Before that, `matcher` says how well each side fits the pair's picture among `pictures`. The
    worse side's fit must reach `min_fit`, and be among the best share `keep_fittest`.
    """
    check_type(Corpus, corpus=corpus)
    check_type(str, src=src, tgt=tgt)
    check_type(Scorer, optional=True, scorer=scorer)
    check_type(PictureMatcher, optional=True, matcher=matcher)
    check_type(
        Real,
        optional=True,
        max_length_ratio=max_length_ratio,
        min_score=min_score,
        keep_best=keep_best,
        min_fit=min_fit,
        keep_fittest=keep_fittest,
    )
    if (scorer is None) != (min_score is None and keep_best is None):
        raise InputError("scorer goes with min_score or keep_best, and they with it.")
    if not (matcher is None) == (pictures is None) == (min_fit is None and keep_fittest is None):
        raise InputError("matcher goes with pictures, and with min_fit or keep_fittest.")
    shares = [share for share in (keep_best, keep_fittest) if share is not None]
    if (max_length_ratio is not None and not max_length_ratio >= 1) or not all(
        0 < share <= 1 for share in shares
    ):
        raise InputError("The length ratio must be at least 1, and the share above 0 and up to 1.")
    if not np.isfinite([max_length_ratio or 1, min_score or 0, min_fit or 0]).all():
        raise InputError(
            "The length ratio and the score must be finite. Leave out a test to skip it."
        )
    direction = [src, tgt] if scorer is None else _direction(scorer, src, tgt)
    if isinstance(scorer, StoreReader) and scorer.uses_images:
        corpus.check_images(scorer.require_store(), [src, tgt])
    if (folder := open_pictures(pictures)) is not None:
        corpus.check_images(folder, [src, tgt])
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
    if matcher is not None and folder is not None:
        fits = track(_fits(kept, matcher, folder, [src, tgt]), "Matching pictures", len(kept))
        kept = _best(kept, fits, min_fit, keep_fittest)
    if scorer is not None:
        scores = track(_scores(kept, scorer, direction), "Scoring", len(kept))
        kept = _best(kept, scores, min_score, keep_best)
    logger.info("Kept %s of %s pairs.", f"{len(kept):,}", f"{len(corpus):,}")
    return kept


def _best(
    corpus: Corpus, by_row: Iterable[float], least: float | None, share: float | None
) -> Corpus:
    scores = np.fromiter(by_row, float)
    best = np.argsort(-scores, kind="stable")[: round(len(scores) * (share or 1))]
    return corpus.subset(best if least is None else best[scores[best] >= least])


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
    with_images = corpus.has_images and getattr(scorer, "uses_images", True)
    images = corpus.column(IMAGES) if with_images else repeat("")
    rows = zip(*(_untagged(corpus, lang) for lang in direction), images, strict=False)
    for block in chunks(rows, _BLOCK):
        sources, targets, names = map(list, zip(*block, strict=True))
        for scores in scorer.log_probs(sources, targets, names if with_images else None):
            yield float(np.mean(scores)) if len(scores) else -np.inf


def _fits(
    corpus: Corpus, matcher: PictureMatcher, pictures: Pictures, languages: Sequence[str]
) -> Iterator[float]:
    texts = (_untagged(corpus, lang) for lang in languages)
    rows = zip(*texts, corpus.image_ids(pictures), strict=True)
    for block in chunks(rows, _PICTURES_AT_ONCE):
        sources, targets, ids = zip(*block, strict=True)
        opened = {id_: pictures.open(id_) for id_ in dict.fromkeys(ids)}
        fits = matcher.fit([*sources, *targets], [opened[id_] for id_ in ids] * 2)
        yield from np.reshape(fits, (2, len(block))).min(0)
