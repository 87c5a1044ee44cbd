"""The rows of `wide.py`: each command, the same work from Python, and any peer.

`wide_inputs.py` makes the files that a row names. At the default scale, the small `many` has 10,000
lines and `few` 1,000. `some` has 2,000, since a command that streams through a model holds a block
of 1,000. The models are tiny, so that their rows show the cost of everything around the network.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from wide_inputs import TINY, TINY_DECODER, corpus_of

from mmtkit import analysis, augment, datasets, features, models, studies, tokenize
from mmtkit.core import read_lines, write_lines

OUT = "out/result"
STORE = "../regions"


class Row(NamedTuple):
    arguments: str
    call: Callable[[], object]
    streams: bool = False
    peers: Sequence[str] = ()  # one peer at several settings, of which the fastest counts
    runs_network: bool = False


def lines(path: str) -> list[str]:
    return list(read_lines(path))


def length() -> int:
    return int(Path("length").read_text())


def _segmenting(source: str, *steps: str, workers: int | None = None, **more: Any) -> Row:
    def call() -> None:
        pipeline = tokenize.Pipeline(steps)
        write_lines(OUT, tokenize.segment_lines(pipeline, read_lines(source), workers))

    flags = "".join(f" -s {step}" for step in steps) + (f" --workers {workers}" if workers else "")
    return Row(f"{flags} -i {source} -o {OUT}", call, streams=workers == 1, **more)


def _undo() -> None:
    pipeline = tokenize.Pipeline(["moses:en", tokenize.Bpe()])
    write_lines(OUT, tokenize.map_lines(pipeline.undo, read_lines("pieces")))


_BPE = "subword-nmt apply-bpe -c ../codes"
TOKENIZE = {
    "apply, Moses and BPE": _segmenting(
        "many.en",
        "moses-escaped:en",
        "bpe:../codes",
        peers=[f"sacremoses -q -l en -j {j} tokenize < many.en | {_BPE} > {OUT}" for j in (1, 2)],
    ),
    "apply, BPE": _segmenting(
        "many.en",
        "bpe:../codes",
        peers=[f"{_BPE} --num-workers {j} -i many.en -o {OUT}" for j in (1, 2)],
    ),
    # More processes start only on a long input, and each has memory of its own.
    "apply, one process": _segmenting("many.de", "joiners", "bpe:../codes", workers=1),
    "apply, Japanese": _segmenting("japanese", "joiners-mecab", workers=1),
    "undo": Row(
        f"-s moses:en -s bpe -i pieces -o {OUT}",
        _undo,
        peers=[f"sed 's/@@ //g' pieces | sacremoses -q -l en -j 2 detokenize > {OUT}"],
    ),
    "learn-bpe": Row(
        f"few.en --merges 1000 -o {OUT}",
        lambda: tokenize.Bpe.learn(read_lines("few.en"), 1000),
        peers=[f"subword-nmt learn-bpe -s 1000 -i few.en -o {OUT}"],
    ),
    "adapt": Row(
        f"../codes many.en --min-count 20 -o {OUT}",
        lambda: tokenize.Bpe.load("../codes").adapt(read_lines("many.en"), 20),
    ),
    "learn-sentencepiece": Row(
        f"few.en --size 1000 -o {OUT}",
        lambda: tokenize.SentencePiece.learn(read_lines("few.en"), 1000),
    ),
}

FEATURES = {
    "extract": Row(
        f"photos --extractor pixels -o {OUT}",
        lambda: features.extract("photos", "pixels", out=OUT),
        streams=True,
    ),
    "import": Row(
        f"vectors.npy --format npy --images vectors.images -o {OUT}",
        lambda: features.import_features(
            "vectors.npy", "npy", image_lists=["vectors.images"], out=OUT
        ),
    ),
    "export": Row(
        f"vectors --images vectors.images -o {OUT}.npy",
        lambda: features.export_features("vectors", lines("vectors.images"), out=f"{OUT}.npy"),
    ),
    "info": Row("vectors", lambda: features.Store("vectors").info),
    "add-folder": Row("vectors photos", lambda: features.add_folder("vectors", "photos")),
}


def _training(train: str, settings: dict[str, int], flags: str, **options: str) -> Row:
    """Ten times the pairs, for ten times the steps."""

    def call() -> None:
        corpora = corpus_of("few"), corpus_of("../unseen")
        options["settings"] = settings | {"training.max_steps": length()}
        getattr(models, train)(*corpora, src="en", tgt="de", out=OUT, **options)

    flags += "".join(f" --set {key}={value}" for key, value in settings.items())
    data = "--train few --valid ../unseen --src en --tgt de"
    return Row(f"{data} {flags} --max-steps $(cat length) -o {OUT}", call)


def gated(**options: Any) -> Any:
    return models.load("../gated", features=STORE, **options)


def captioner(folder: str) -> Any:
    return models.load_captioner(folder, features=STORE, beam=1)


_PICTURED = f"--images some.images --features {STORE} -o {OUT}"
MODELS = {
    "train": _training(
        "train", TINY_DECODER, f"--arch gated --features {STORE}", arch="gated", features=STORE
    ),
    "pretrain": _training("pretrain", TINY, "--objective tlm", objective="tlm"),
    "translate": Row(
        f"../gated -i some.en {_PICTURED}",
        lambda: gated().translate(lines("some.en"), lines("some.images")),
        streams=True,
        runs_network=True,
    ),
    "score": Row(
        f"../gated -i some.en --targets some.de {_PICTURED}",
        lambda: gated().log_probs(lines("some.en"), lines("some.de"), lines("some.images")),
        streams=True,
        runs_network=True,
    ),
    "caption": Row(
        f"../english --beam 1 {_PICTURED}",
        lambda: captioner("../english").caption(lines("some.images")),
        streams=True,
    ),
}


def _strategy(kind: str, flags: str, parts: Callable[[], list], src: str = "de") -> Row:
    tgt = "en" if src == "de" else "de"
    return Row(
        f"--data some --src {src} --tgt {tgt} {flags} --beam 1 -o {OUT}",
        lambda: getattr(augment, kind)(*parts(), src=src, tgt=tgt)(corpus_of("some"), OUT),
        streams=True,
        runs_network=True,
    )


def _text_model() -> list:
    return [models.load("../text", beam=1)]


_MANY = f"--src de --tgt en -o {OUT}"
AUGMENT = {
    "back-translate": _strategy("BackTranslation", "--translator ../text", _text_model),
    "forward-translate": _strategy("ForwardTranslation", "--translator ../text", _text_model, "en"),
    "multimodal-back-translate": _strategy(
        "MultimodalBackTranslation",
        f"--translator ../gated --features {STORE}",
        lambda: [gated(beam=1)],
    ),
    "caption-back-translate": _strategy(
        "CaptionBackTranslation",
        f"--tgt-captioner ../english --translator ../gated --features {STORE}",
        lambda: [captioner("../english"), gated(beam=1)],
    ),
    "dual-caption": _strategy(
        "DualCaptioning",
        f"--src-captioner ../german --tgt-captioner ../english --features {STORE}",
        lambda: [captioner("../german"), captioner("../english")],
    ),
    "joint-caption": _strategy(
        "JointCaptioning",
        f"--tgt-captioner ../joint --features {STORE}",
        lambda: [captioner("../joint")],
    ),
    "pair-captions": Row(
        f"--data many {_MANY}",
        lambda: augment.PairCaptions(src="de", tgt="en")(corpus_of("many"), OUT),
    ),
    "filter": Row(
        f"--data many --max-length-ratio 2 {_MANY}",
        lambda: augment.filter_pairs(
            corpus_of("many"), src="de", tgt="en", max_length_ratio=2
        ).write(OUT),
        streams=True,
    ),
    "mix": Row(
        f"--real few --synthetic many --ratio 1 {_MANY}",
        lambda: augment.mix(corpus_of("few"), corpus_of("many"), 1).write(OUT),
        streams=True,
    ),
}


def measured(corpus: str, metric: str = "bleu", sides: str = "ab") -> dict[str, Any]:
    scorer, references = analysis.Scoring("en").metric(metric), lines(f"{corpus}.en")
    return {side: scorer.measure(lines(f"{corpus}_{side}.txt"), references) for side in sides}


def _scoring(corpus: str, metric: str, *, peer: bool = False) -> Row:
    return Row(
        f"{corpus}_a.txt --ref {corpus}.en --lang en --metric {metric}",
        partial(measured, corpus, metric, "a"),
        peers=[f"sacrebleu {corpus}.en -i {corpus}_a.txt -m {metric}"] if peer else [],
    )


def _subword_study() -> None:
    a, b = analysis.read_scores("many_a.scores", "many_b.scores")
    sides = analysis.Segmentation(lines("many.en"), a), analysis.Segmentation(lines("pieces"), b)
    analysis.subword_study(*sides)


def _report() -> None:
    found = measured("few")
    outputs = {side: lines(f"few_{side}.txt") for side in found}
    scores = {side: measurement.sentences for side, measurement in found.items()}
    examples = analysis.Examples(lines("few.en"), outputs, scores)
    analysis.Report({"test": analysis.compare(found)}, examples=[examples]).write(f"{OUT}.html")


_PROBED = f"../gated --features {STORE}"
ANALYSIS = {
    "score, few lines": _scoring("few", "bleu", peer=True),
    "score, many lines": _scoring("many", "bleu", peer=True),
    "score, chrF": _scoring("few", "chrf", peer=True),
    "score, TER": _scoring("few", "ter", peer=True),
    "score, RIBES": _scoring("few", "ribes"),
    "score, CIDEr": _scoring("few", "cider"),
    "compare, few lines": Row(
        "few_a.txt few_b.txt --ref few.en --lang en",
        lambda: analysis.compare(measured("few")),
        peers=["sacrebleu few.en -i few_a.txt few_b.txt --paired-ar"],
    ),
    "compare, many lines": Row(
        "many_a.txt many_b.txt --ref many.en --lang en", lambda: analysis.compare(measured("many"))
    ),
    "subwords": Row(
        "--a many.en --b pieces --scores-a many_a.scores --scores-b many_b.scores", _subword_study
    ),
    "report": Row(f"few_a.txt few_b.txt --ref few.en --lang en -o {OUT}.html", _report),
    "image-use": Row(
        f"{_PROBED} --data some --shuffles 1",
        lambda: analysis.image_use(gated(), corpus_of("some"), shuffles=1),
    ),
    "shuffle-images": Row(
        f"-i many.images -o {OUT}",
        lambda: analysis.wrong_images(lines("many.images"), np.random.default_rng(1)),
    ),
    "inspect": Row(
        f"{_PROBED} --data few -o {OUT}",
        lambda: gated().inspect(lines("few.en"), lines("few.images")),
    ),
    "contrastive": Row(
        f"{_PROBED} --data contrasts", lambda: analysis.contrastive_accuracy(gated(), "contrasts")
    ),
    "mask": Row(
        f"--data many --src en --tgt de --colors -o {OUT}",
        lambda: analysis.Masking.of(colors=True)(corpus_of("many"), "en").write(OUT),
        streams=True,
    ),
    "masked-accuracy": Row(
        "many.de --data masked --lang de",
        lambda: analysis.masked_accuracy(
            *map(lines, ["many.de", "masked.de", "masked.hidden"]), analysis.default_lexicon("de")
        ),
    ),
}


def _split() -> None:
    for name, part in datasets.split_corpus(corpus_of("many"), val=0.1, test=0.1).items():
        part.write(f"{OUT}/{name}")


_FOLDERS = ("entities/en", "entities/ja", "entities/splits")
DATASETS = {
    "entities": Row(
        "--english {} --japanese {} --multi30k {} -o {}".format(*_FOLDERS, OUT),
        lambda: datasets.convert_entities(*_FOLDERS, out=OUT),
    ),
    "conceptual": Row(
        f"tables/links.tsv --features {STORE} -o {OUT}",
        lambda: datasets.read_conceptual("tables/links.tsv", STORE).write(OUT),
    ),
    "coco": Row(
        f"tables/coco.json --features {STORE} -o {OUT}",
        lambda: datasets.read_coco("tables/coco.json", STORE).write(OUT),
    ),
    "table": Row(
        f"tables/pairs.tsv --columns en,de,image -o {OUT}",
        lambda: datasets.read_table("tables/pairs.tsv", ["en", "de", "image"]).write(OUT),
    ),
    "split": Row(f"many --val 0.1 --test 0.1 -o {OUT}", _split),
    "select": Row(
        f"many --sample 500 -o {OUT}",
        lambda: datasets.select_rows(corpus_of("many"), sample=500).write(OUT),
        streams=True,
    ),
    "scenes": Row(
        f"{OUT} --train $(cat length)0 --val 1 --test 1",
        lambda: datasets.make_scenes(OUT, {"train": 10 * length(), "val": 1, "test": 1}),
    ),
    "check": Row(f"many --features {STORE}", lambda: datasets.check_corpus("many", features=STORE)),
}

STUDY = {
    "grid": Row(
        f"--config plans_grid.toml -o {OUT}",
        lambda: studies.Grid.read("plans_grid.toml").plan(OUT).run(),
    ),
    "search": Row(
        f"--config plans_search.toml -o {OUT}",
        lambda: studies.Search.read("plans_search.toml").plan(OUT).run(),
    ),
}

_GROUPS = {
    "tokenize": TOKENIZE,
    "features": FEATURES,
    "models": MODELS,
    "augment": AUGMENT,
    "analysis": ANALYSIS,
    "datasets": DATASETS,
    "study": STUDY,
}
# By the command's name and, after a comma, what sets a row apart from its others.
ROWS = {f"{group} {name}": row for group, rows in _GROUPS.items() for name, row in rows.items()}
