"""The multimodal architectures' search beside that of commit 571c55f, with the same weights.

That commit's own code extracts the features and trains the models, so that both can open them. They
are kept in the peers' environment.
"""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.peers.bench import LANGUAGES, Bench, first_rows
from benchmarks.peers.sweep import timed
from benchmarks.peers.translators import Result, show_results
from mmtkit import Corpus, models
from mmtkit.core import write_lines
from mmtkit.models.inference.shortlist import source_only_ids

COMMIT, GRID = "571c55f", "timm:resnet50.tv_in1k"
EXTRACTORS = {"gated": "resnet50-avgpool", "selective": GRID, "doubly-attentive": GRID}
STEPS = 500  # enough for translations of the right length, which is what decides the time

OLD_SEARCH = """
import json, sys
from mmtkit import features, models
from sweep import timed
model, store, rounds, sources, images = json.load(sys.stdin)
model = models.load(model, features=features.Store(store), device="cpu")
print(json.dumps(timed(lambda: model.translate(sources, images), rounds)))
"""


def beam_search(bench: Bench) -> None:
    """Trained on multi30k-photos, and timed on test2016, whose 1,000 pictures are all at hand."""
    folder = bench.environment / COMMIT
    if not (folder / "mmtkit").exists():
        folder.mkdir(parents=True, exist_ok=True)
        git = ["git", "-C", Path(__file__).parents[2], "archive", COMMIT, "mmtkit"]
        subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(git), check=True)

    def old_python(*arguments: object, stdin: str = "") -> str:
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
        command = [sys.executable, *map(str, arguments)]  # it imports from its working folder first
        return subprocess.check_output(command, input=stdin, cwd=folder, env=environment, text=True)

    train, val, test = (
        first_rows(Corpus.read(bench.data / prefix, LANGUAGES), bench.lines)
        for prefix in ("multi30k-photos/train", "multi30k-photos/val", "multi30k/test2016")
    )
    work = folder / f"lines-{bench.lines or 'all'}"
    if not (work / "images").exists():
        train.write(work / "train")
        val.write(work / "val")
        write_lines(work / "images", dict.fromkeys([*train.images, *val.images, *test.images]))
    for arch, extractor in EXTRACTORS.items():
        store, trained = work / extractor.replace(":", "-"), work / arch
        if not (store / "store.json").exists():
            options = "--extractor", extractor, "--images", work / "images", "-o", store
            old_python("-m", "mmtkit", "features", "extract", bench.data / "photos", *options)
        options = "--train", work / "train", "--valid", work / "val", "--src", "en", "--tgt", "de"
        options += "--arch", arch, "--features", store, "-o", trained, "--resume"
        options += "--max-steps", 5 if bench.lines else STEPS
        old_python("-m", "mmtkit", "models", "train", *options)

        job = [str(trained), str(store), bench.rounds + 1, test["en"], test.images]
        results = {COMMIT: Result(*json.loads(old_python("-c", OLD_SEARCH, stdin=json.dumps(job))))}
        saved = models.load(trained, features=store, device="cpu")
        for name, model in [("the defaults", _as_if_new(saved, train)), ("exact", saved)]:
            translate = partial(model.translate, test["en"], test.images)
            results[f"mmtkit, {name}"] = Result(*timed(translate, bench.rounds + 1))
        bleu = saved.bleu()
        show_results(arch, results, lambda lines, bleu=bleu: bleu.corpus(lines, test["de"]).score)


def _as_if_new(model: models.Model, train: Corpus) -> models.Model:
    """With the search that a training gives today. A model of that commit keeps the exact one."""
    sides = (
        np.array([id_ for line in train[tokenizer.lang] for id_ in tokenizer.encode(line)])
        for tokenizer in model.tokenizers
    )
    return replace(model, source_only=source_only_ids(model.target, *sides)).with_search(
        exact=False
    )
