"""Your own segmenter: it splits off word endings, and travels in the model's folder.

python examples/own_segmenter.py DATA_DIR SRC OUT   # trains from SRC into English
PYTHONPATH=examples mmtkit models translate OUT --user-module own_segmenter ...
"""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmtkit import Corpus, models

GLUE = "￭"


@dataclass(frozen=True)
class Endings:
    endings: Sequence[str]

    def segment(self, text: str) -> list[str]:
        tokens = []
        for word in text.split():
            fitting = (e for e in self.endings if word.endswith(e) and len(word) > len(e) + 3)
            ending = max(fitting, key=len, default="")
            tokens += [word.removesuffix(ending), GLUE + ending] if ending else [word]
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens).replace(f" {GLUE}", "").removeprefix(GLUE)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(self.endings))

    @classmethod
    def load(cls, path: Path) -> "Endings":
        return cls(json.loads(path.read_text()))


if __name__ == "__main__":
    import own_segmenter  # the model records the class's module, and __main__ would not do

    data, src, out = sys.argv[1:]
    train, valid = (Corpus.read(Path(data, split), [src, "en"]) for split in ("train", "val"))
    steps = ["moses:en", own_segmenter.Endings(["s", "ed", "ing"]), "bpe"]
    model = models.train(train, valid, src=src, tgt="en", tgt_steps=steps, out=out)
    print(*model.target.segmenter.segment("I can see two circles."))
