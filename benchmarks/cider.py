"""CIDEr beside pycocoevalcap's: the greatest difference in any score, and the processor time.

python benchmarks/cider.py ../shared/data/multi30k-captions/test2016.en

Each image's first caption is scored against its other four, split at spaces. Every round starts
from the text, and ours includes its checks of that text. It needs the `meteor` extra.
"""

import sys
import time

import numpy as np
from pycocoevalcap.cider.cider import Cider
from timing import race

from mmtkit import analysis
from mmtkit.core import read_lines

CAPTIONS_AN_IMAGE = 5

lines = list(read_lines(sys.argv[1]))
outputs, *references = (lines[n::CAPTIONS_AN_IMAGE] for n in range(CAPTIONS_AN_IMAGE))
their_outputs = {image: [line] for image, line in enumerate(outputs)}
their_references = dict(enumerate(map(list, zip(*references, strict=True))))


def theirs() -> list[float]:
    score, sentences = Cider().compute_score(their_references, their_outputs)
    return [score, *sentences]


def ours() -> list[float]:
    found = analysis.Cider("en", tokenized=True).measure(outputs, *references)
    return [found.score.score, *found.sentences]


expected, found = theirs(), ours()
print(f"{len(outputs):,} images: pycocoevalcap {expected[0]:.6f}, mmtkit {found[0]:.6f}")
print(f"The greatest difference is {np.abs(np.subtract(expected, found)).max():.1e}.")
race({"mmtkit": ours, "pycocoevalcap": theirs}, clock=time.process_time)
