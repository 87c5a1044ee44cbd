"""What the picture adds to T5-base by reranking, with and without a dictionary.

python benchmarks/reranking.py DATA IMAGE_DIR TGT LEXICON [OUTPUT.json]

DATA is a folder in CoMMuTE's layout, or the prefix of a corpus. The source is English.

Each system builds on the one before it: reranking takes the beams of text alone, and the lexicon
finds their vectors in the matcher. So a system's seconds are its own and those before it, which is
what it would take by itself, without loading the weights.
"""

import json
import sys
import time
from collections import Counter, defaultdict
from functools import cache
from itertools import accumulate
from pathlib import Path

import numpy as np
from PIL import Image

from mmtkit import Corpus, analysis, features, models
from mmtkit.core.sequences import chunks

BLOCK = 128  # lines


def remember_beams(model: models.Model) -> None:
    """All systems begin with the same search, so it is run once."""
    search = cache(model.nbest)

    def nbest(sentences, image_ids=None, n=1):
        return search(tuple(sentences), None, max(n, model.search.beam))

    object.__setattr__(model, "nbest", nbest)


def translate(model, systems, sources, images):
    """Each system's outputs, also with shuffled pictures, and its own seconds."""
    shuffled = analysis.wrong_images(images, np.random.default_rng(1))
    outputs, seconds = defaultdict(list), Counter()
    for block in chunks(zip(sources, images, shuffled, strict=True), BLOCK):
        lines, own, wrong = map(list, zip(*block, strict=True))
        for name, system in {"text alone": model, **systems}.items():
            began = time.perf_counter()
            outputs[name] += system.translate(lines, own)
            seconds[name] += time.perf_counter() - began
        for name, system in systems.items():
            outputs[f"{name}, shuffled"] += system.translate(lines, wrong)
    return outputs, seconds


def main(data: str, image_dir: str, tgt: str, lexicon: str, output: str | None = None) -> None:
    contrastive = analysis.ContrastiveSet.read(data) if Path(data).is_dir() else None
    if contrastive:
        sources, references, images = contrastive.sources, contrastive.correct, contrastive.images
    else:
        corpus = Corpus.read(data, ["en", tgt])
        sources, references, images = corpus["en"], corpus[tgt], corpus.images

    models.keep_freed_memory()
    model = models.load("hf:google-t5/t5-base", src="en", tgt=tgt)
    remember_beams(model)
    matcher = features.make_matcher("siglip2")
    matcher.fit(["to load the weights"], [Image.new("RGB", (1, 1))])
    systems = {
        "reranked": models.rerank(model, matcher, pictures=image_dir),
        "with the lexicon": models.rerank(model, matcher, pictures=image_dir, lexicon=lexicon),
    }
    outputs, seconds = translate(model, systems, sources, images)
    if output:
        Path(output).write_text(json.dumps(outputs, ensure_ascii=False, indent=1), "utf-8")

    totals = dict(zip(seconds, accumulate(seconds.values()), strict=True))
    for name, lines in outputs.items():
        row = f"{name:<28} BLEU {model.bleu().corpus(lines, references).score:5.2f}"
        if contrastive:
            found = analysis.Translated.of(lines, contrastive)
            row += f"  translated accuracy {percent(found)}"
        print(row + (f"  {totals[name] / len(lines):.2f} s a sentence" if name in totals else ""))
    for name, seed in {"reranked": None, "reranked, shuffled": 1}.items() if contrastive else ():
        found = analysis.contrastive_accuracy(systems["reranked"], data, shuffle_seed=seed)
        print(f"{name:<28} ranked accuracy {percent(found)}")


def percent(found: analysis.Contrast | analysis.Translated) -> str:
    low, high = found.interval
    return f"{100 * found.accuracy:.1f} ({100 * low:.1f} to {100 * high:.1f})"


if __name__ == "__main__":
    main(*sys.argv[1:])
