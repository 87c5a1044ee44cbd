"""Which words does a general BPE split differently from one learned on your own text?

python examples/segmentations.py GENERAL_CODES train.en test.en
"""

import sys

from mmtkit import analysis
from mmtkit.core import read_lines
from mmtkit.tokenize import Bpe, Pipeline, multi30k_steps

MERGES = 10_000

general_codes, *texts = sys.argv[1:]
words = Pipeline(multi30k_steps("en"))
train, test = ([" ".join(words.segment(line)) for line in read_lines(f)] for f in texts)


def segmentation(bpe: Bpe) -> analysis.Segmentation:
    """Without scores, since no system has been trained yet."""
    test_pieces, train_pieces = ([" ".join(bpe.segment(s)) for s in text] for text in (test, train))
    return analysis.Segmentation(test_pieces, [0] * len(test), training=train_pieces)


study = analysis.subword_study(
    segmentation(Bpe.load(general_codes)), segmentation(Bpe.learn(train, MERGES))
)
for name, figures in zip(["a, general", "b, in-domain"], study.figures, strict=True):
    print(f"{name}: {figures.pieces_per_word:.3f} pieces per word")
print(analysis.word_table(study, 20))
