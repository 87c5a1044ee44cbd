"""Two systems' BLEU compared with 1,000 resamples: sacrebleu's paired tests, and ours.

python benchmarks/significance.py ../shared/data/multi30k/test2016.de

The systems are the reference with words dropped at random. Ours also gives the intervals.
"""

import random
import sys
from functools import partial

from sacrebleu.metrics import BLEU
from sacrebleu.significance import PairedTest
from timing import race

from mmtkit import analysis
from mmtkit.analysis.significance import Test
from mmtkit.core import read_lines

RESAMPLES = 1000

reference, rng = list(read_lines(sys.argv[1])), random.Random(1)
systems = {
    name: [" ".join(w for w in line.split() if rng.random() > 0.2) for line in reference]
    for name in ("baseline", "system")
}


def theirs(test: str) -> None:
    metrics = {"BLEU": BLEU(references=[reference])}
    PairedTest(list(systems.items()), metrics, None, test, RESAMPLES)()


def ours(test: Test) -> None:
    bleu = analysis.Bleu("de")
    measured = {name: bleu.measure(lines, reference) for name, lines in systems.items()}
    analysis.compare(measured, test=test, resamples=RESAMPLES)


race({"sacrebleu, bootstrap": partial(theirs, "bs"), "mmtkit": partial(ours, "bootstrap")})
race({"sacrebleu, randomization": partial(theirs, "ar"), "mmtkit": partial(ours, "randomization")})
