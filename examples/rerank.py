"""Rerank a text-only translator's n-best lists by how well each entry captions the picture.

python examples/rerank.py TRANSLATOR CAPTIONER STORE PREFIX [WEIGHT] > output

Choose WEIGHT on validation data.
"""

import sys

import numpy as np

from mmtkit import Corpus, features, models

CANDIDATES = 20

translator_folder, captioner_folder, store, prefix, *rest = sys.argv[1:]
weight = float(rest[0]) if rest else 0.3
translator = models.load(translator_folder)
captioner = models.load_captioner(captioner_folder, features=features.Store(store))
corpus = Corpus.read(prefix, [translator.src])

lists = translator.nbest(corpus[translator.src], n=CANDIDATES)
for candidates, image in zip(lists, corpus["images"], strict=True):
    texts = [candidate.text for candidate in candidates]
    as_captions = captioner.log_probs({translator.tgt: texts}, [image] * len(texts))
    scores = [c.score + weight * p.mean() for c, p in zip(candidates, as_captions, strict=True)]
    print(texts[np.argmax(scores)])
