"""Train with few and with many BPE merges, and see where the two systems part.

python examples/subword_study.py DATA_DIR SRC TGT OUT [MAX_STEPS]

DATA_DIR holds the corpora train, val and test.
"""

import sys
from pathlib import Path

from mmtkit import Corpus, analysis, models

MERGES = {"fine": 10, "coarse": 3000}

data, src, tgt, out, *max_steps = sys.argv[1:]
train, valid, test = (Corpus.read(Path(data, s), [src, tgt]) for s in ("train", "val", "test"))
outputs, measured, sides = {}, {}, []
for name, merges in MERGES.items():
    settings = {"merges": merges} | ({"max_steps": int(max_steps[0])} if max_steps else {})
    model = models.train(
        train, valid, src=src, tgt=tgt, settings=settings, resume=True, out=Path(out, name)
    )
    outputs[name] = model.translate(test[src])
    measured[name] = analysis.Chrf().measure(outputs[name], test[tgt])
    test_pieces, train_pieces = (
        [" ".join(model.source.segmenter.segment(line)) for line in corpus[src]]
        for corpus in (test, train)
    )
    sides.append(analysis.Segmentation(test_pieces, measured[name].sentences, train_pieces))

study = analysis.subword_study(*sides)
print("Edit distance against the difference in chrF:", study.pearson)
examples = analysis.Examples(
    references=test[tgt],
    outputs=outputs,
    scores={name: found.sentences for name, found in measured.items()},
    sources=test[src],
    segmentations={"a": study.a.lines, "b": study.b.lines},
)
report = analysis.Report(
    {"chrF": analysis.compare(measured)}, src=src, tgt=tgt, subwords=study, examples=[examples]
)
report.write(Path(out, "report.html"))
