"""Real and synthetic pairs in a chosen proportion."""

import logging
import math
from numbers import Integral, Real

import numpy as np

from mmtkit.augment.arguments import check_type
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError

logger = logging.getLogger(__name__)

MAX_REPEATS = 1000


def mix(
    real: Corpus, synthetic: Corpus, ratio: float, *, subsample: bool = False, seed: int = 1
) -> Corpus:
    """`ratio` real pairs for each synthetic one. The side that falls short is repeated.

    With `subsample`, surplus synthetic pairs are dropped instead. No real pair is ever dropped.
    """
    check_type(Corpus, real=real, synthetic=synthetic)
    check_type(Real, ratio=ratio)
    check_type(Integral, seed=seed)
    if not (0 < ratio < math.inf):
        raise InputError(f"The ratio of real to synthetic pairs must be above 0, not {ratio}.")
    if not len(real) or not len(synthetic):
        raise InputError(f"Cannot mix {real!r} and {synthetic!r}: one is empty.")
    sizes = [len(real), len(real) / ratio]
    if sizes[1] < len(synthetic) and not subsample:
        sizes = [len(synthetic) * ratio, len(synthetic)]
    rng = np.random.default_rng(seed)
    real, synthetic = _resized(real, sizes[0], rng), _resized(synthetic, sizes[1], rng)
    logger.info("Mixed %s real and %s synthetic pairs.", f"{len(real):,}", f"{len(synthetic):,}")
    return real + synthetic


def _resized(corpus: Corpus, size: float, rng: np.random.Generator) -> Corpus:
    """Whole copies, and a random part of one more."""
    if size > MAX_REPEATS * len(corpus):
        raise InputError(f"This ratio would repeat {corpus.name} more than {MAX_REPEATS} times.")
    copies, rest = divmod(round(size), len(corpus))
    return sum([corpus] * copies, corpus.subset(rng.choice(len(corpus), rest, replace=False)))
