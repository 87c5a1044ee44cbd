"""Your own augmentation strategy: back-translation that then drops some of the source's words.

python examples/own_strategy.py TRANSLATOR PREFIX OUT_PREFIX

Checks, tags, shards, resuming and the record of how the corpus was made come from `Strategy`.
"""

import sys
from collections.abc import Iterable, Sequence
from itertools import repeat
from random import Random

from mmtkit import Corpus, augment, models
from mmtkit.core import Translator


class NoisyBackTranslation(augment.Strategy):
    def __init__(self, translator: Translator, rate: float = 0.1) -> None:
        super().__init__(src=translator.tgt, tgt=translator.src, translator=translator)
        self.translator, self.rate = translator, rate

    def settings(self) -> dict[str, float]:
        return {"rate": self.rate}

    def rows(self, corpus: Corpus) -> Iterable[augment.Row]:
        images = corpus.images or repeat("")
        return map(augment.Row, repeat(""), corpus.column(self.tgt), images)

    def complete(self, rows: Sequence[augment.Row]) -> list[augment.Row]:
        sources = self.translator.translate([row.target for row in rows])
        return [
            row._replace(source=self.noisy(source, Random(row.target + row.image)))
            for row, source in zip(rows, sources, strict=True)
        ]

    def noisy(self, sentence: str, rng: Random) -> str:
        """Each row seeds its own draws, so a resumed or sharded run writes the same text."""
        return " ".join(word for word in sentence.split() if rng.random() >= self.rate) or sentence


if __name__ == "__main__":
    folder, prefix, out = sys.argv[1:]
    strategy = NoisyBackTranslation(models.load(folder))
    print(strategy(Corpus.read(prefix, [strategy.tgt]), out, tag="<noisy>"))
