"""Ways of using the picture, done with a wrong one. The pairs that result keep their right one."""

from collections.abc import Callable, Sequence

import numpy as np

from mmtkit import analysis, augment
from mmtkit.core import Corpus, Translator


def _wrong_images(corpus: Corpus, seed: int) -> list[str]:
    return analysis.wrong_images(corpus.images or [], np.random.default_rng(seed))


class ShuffledBackTranslation(augment.MultimodalBackTranslation):
    """The translator sees a wrong image."""

    def __init__(self, translator: Translator, *, src: str, tgt: str, seed: int) -> None:
        super().__init__(translator, src=src, tgt=tgt)
        self.seed = seed
        self._wrong: dict[str, str] = {}

    def settings(self) -> dict[str, int]:
        return {"seed": self.seed}

    def check(self, corpus: Corpus) -> None:
        super().check(corpus)
        self._wrong = dict(zip(corpus.images or [], _wrong_images(corpus, self.seed), strict=True))

    def complete(self, rows: Sequence[augment.Row]) -> Sequence[augment.Row]:
        done = super().complete([row._replace(image=self._wrong[row.image]) for row in rows])
        return [new._replace(image=row.image) for new, row in zip(done, rows, strict=True)]


def shuffled_filtering(corpus: Corpus, keep: Callable[[Corpus], Corpus], seed: int) -> Corpus:
    """The pairs that `keep` keeps when it sees wrong images."""

    def with_images(pairs: Corpus, names: list[str]) -> Corpus:
        texts = {lang: pairs[lang] for lang in pairs.languages}
        return Corpus.from_columns(texts, names, pairs.protected)

    wrong = _wrong_images(corpus, seed)
    right = dict(zip(wrong, corpus.images or [], strict=True))  # no two images share a wrong one
    kept = keep(with_images(corpus, wrong))
    return with_images(kept, [right[name] for name in kept.images or []])
