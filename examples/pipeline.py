"""Each stage by hand, on generated scenes: data, segmenters, features, training and analysis.

python examples/pipeline.py OUT
"""

import sys
from pathlib import Path

from mmtkit import analysis, datasets, features, models, tokenize

SMALL = {"dim": 64, "encoder_layers": 1, "decoder_layers": 1, "dropout": 0, "max_steps": 200}

out = Path(sys.argv[1])
train, valid, test = datasets.make_scenes(out, {"train": 600, "val": 20, "test": 50}).values()

japanese, english = tokenize.MeCab(), tokenize.Moses("en")
bpe = tokenize.Bpe.learn((" ".join(english.segment(line)) for line in train["en"]), merges=200)
store = features.extract(out / "images", "pixels", out=out / "store")

model = models.train(
    train,
    valid,
    src="ja",
    tgt="en",
    src_steps=[japanese],
    tgt_steps=[english, bpe],
    arch="gated",
    features=store,
    settings=SMALL,
    out=out / "model",
)

print(analysis.Chrf().corpus(model.translate(test["ja"], test.images), test["en"]))
probe = analysis.image_use(model, test)
print(f"BLEU {probe.right_images.score:.1f}, and {probe.wrong_images.score:.1f} with wrong images")
