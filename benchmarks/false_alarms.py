"""How often each test calls two equally good systems different at p < 0.05.

python benchmarks/false_alarms.py ../shared/data/multi30k/test2016.de

Each system is the reference with a fifth of its words dropped at random.
"""

import random
import sys
from typing import get_args

from mmtkit import analysis
from mmtkit.analysis.significance import Test
from mmtkit.core import read_lines

PAIRS = 400

reference, rng, bleu = list(read_lines(sys.argv[1])), random.Random(1), analysis.Bleu("de")


def system() -> analysis.Measurement:
    lines = [" ".join(w for w in line.split() if rng.random() > 0.2) for line in reference]
    return bleu.measure(lines, reference)


pairs = [{"a": system(), "b": system()} for _ in range(PAIRS)]
for test in get_args(Test):
    results = (analysis.compare(p, test=test, resamples=500, seed=n) for n, p in enumerate(pairs))
    print(f"{test}: {sum(r.systems[1].significant for r in results)} of {PAIRS}")
