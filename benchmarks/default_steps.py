"""The default, lossless steps against Moses and MeCab, with several seeds each.

python benchmarks/default_steps.py ../shared/data runs/default-steps
"""

import sys
from pathlib import Path

import numpy as np

from mmtkit import Corpus, analysis, models

SEEDS = {"de": (1, 2), "ja": (1, 2, 3, 4, 5)}  # the smaller task varies more
HELD_OUT = 200


def tasks(data: Path) -> dict[str, tuple[Corpus, Corpus, Corpus]]:
    """By target language: the corpus to train on, that to validate on, and that to score."""
    names = "multi30k-photos/train", "multi30k-photos/val", "multi30k/val"
    train, valid, scored = (Corpus.read(data / name, ["en", "de"]) for name in names)
    japanese = Corpus.read(data / "flickr30k-ja/train", ["en", "ja"])
    order = np.random.default_rng(1).permutation(len(japanese))
    held_out, rest = japanese.subset(order[:HELD_OUT]), japanese.subset(order[HELD_OUT:])
    return {"de": (train, valid, scored), "ja": (rest, held_out, held_out)}


def main(data: Path, out: Path) -> None:
    for lang, (train, valid, scored) in tasks(data).items():
        outputs: dict[str, list[list[str]]] = {"moses": [], "lossless": []}
        for steps, runs in outputs.items():
            for seed in SEEDS[lang]:
                model = models.train(
                    train,
                    valid,
                    src="en",
                    tgt=lang,
                    settings={"lossless": steps == "lossless"},
                    seed=seed,
                    resume=True,
                    out=out / f"{lang}-{steps}-{seed}",
                )
                runs.append(model.translate(scored["en"]))
        for metric in (analysis.Bleu(lang), analysis.Chrf()):
            measured = {
                steps: [metric.measure(lines, scored[lang]) for lines in runs]
                for steps, runs in outputs.items()
            }
            for steps, runs in measured.items():
                print(lang, metric.name, steps, *(f"{run.score.score:.2f}" for run in runs))
            print(analysis.compare(measured).to_dict()["systems"][1], flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
