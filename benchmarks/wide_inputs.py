"""The inputs of `wide.py`. Each is made in the working folder, when a row first names it."""

import json
import random
import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtkit import Corpus, analysis, datasets, features, models, tokenize
from mmtkit.core import ImageBatch, Provenance, image_id, read_lines, write_lines
from mmtkit.core.sequences import chunks

MANY, FEW, SOME, PICTURES = 1_000, 100, 200, 10  # lines or pictures, for each unit of the scale
REGIONS, DIM = 4, 32
TINY = {
    "model.dim": 32,
    "model.feed_forward_dim": 64,
    "model.heads": 2,
    "model.encoder_layers": 1,
    "training.batch_tokens": 1024,
    "training.warmup_steps": 10,
    "text.merges": 500,
}
TINY_DECODER = TINY | {"model.decoder_layers": 1}


class Place(NamedTuple):
    data: Path
    scale: int


def make_for(arguments: str, data: Path, scale: int) -> None:
    """Make each input whose name is in `arguments`. Those under `../` serve both sizes."""
    for name in re.findall(r"(?:\.\./)?[a-z-]+", arguments):
        if name in MAKERS and not (done := Path(f"{name}-made")).exists():
            needs, make = MAKERS[name]
            make_for(needs, data, scale)
            make(name, Place(data, scale))
            done.touch()


def corpus_of(prefix: str) -> Corpus:
    return Corpus.read(prefix, ["en", "de"])


def _captions(place: Place, count: int, start: int = 0) -> Corpus:
    """Five to an image, and each written on its own, so that new words keep coming."""
    prefix = place.data / "multi30k-captions/train"
    en, de, images = (
        [line.replace("\t", " ") for line in islice(read_lines(f"{prefix}.{end}"), start, None)]
        for end in ("en", "de", "images")
    )
    return Corpus.from_columns({"en": en[:count], "de": de[:count]}, images[:count])


def _corpus(count: int, name: str, place: Place) -> None:
    """With two systems' outputs, and a score for each of their lines."""
    corpus = _captions(place, count * place.scale)
    corpus.write(name)
    for side in "ab":
        rng = random.Random(side)
        damaged = [
            " ".join(rng.choice(words) if rng.random() < 0.2 else word for word in words)
            for words in map(str.split, corpus["en"])
        ]
        write_lines(f"{name}_{side}.txt", damaged)
        write_lines(f"{name}_{side}.scores", (f"{rng.random():.4f}" for _ in damaged))


def _held_out(name: str, place: Place) -> None:
    _captions(place, 50, start=140_000).write(name)


def _training(name: str, place: Place) -> None:
    """Translations, from which even a tiny model learns when to end."""
    corpus_of(str(place.data / "multi30k/train")).subset(range(20_000, 25_000)).write(name)


def _japanese(name: str, place: Place) -> None:
    lines = islice(read_lines(place.data / "tanaka-enja/train.ja"), MANY * place.scale // 2)
    write_lines(name, (line.replace(" ", "") for line in lines))


def _codes(name: str, place: Place) -> None:
    tokenize.Bpe.learn(read_lines(place.data / "multi30k-tok/train.en"), 4000).save(name)


def _pieces(name: str, place: Place) -> None:
    steps = tokenize.Pipeline(["moses:en", "bpe:../codes"])
    write_lines(name, tokenize.segment_lines(steps, read_lines("many.en"), 1))


def _regions(name: str, place: Place) -> None:
    """Random features for every image of the captions."""
    names = read_lines(place.data / "multi30k-captions/train.images")
    ids = list(dict.fromkeys(map(image_id, names)))
    values = np.random.default_rng(0).random((len(ids), REGIONS, DIM))
    with features.write_store(name, Provenance("generated")) as writer:
        writer.add(ids, ImageBatch(values, np.zeros(values.shape[:2], dtype=bool)))


def _model(options: dict, name: str, place: Place) -> None:
    """A tiny one, trained until its outputs end."""
    corpora = corpus_of("../seen"), corpus_of("../unseen")
    settings = TINY_DECODER | {"training.max_steps": 150, "training.valid_every": 150}
    train = models.train_captioner if "languages" in options else models.train
    train(*corpora, out=name, settings=settings, device="cpu", **options)


def _photos(name: str, place: Place) -> None:
    names = sorted(path.name for path in (place.data / "photos").glob("*.jpg"))
    Path(name).mkdir()
    for file in names[: PICTURES * place.scale]:
        Path(name, file).write_bytes((place.data / "photos" / file).read_bytes())


def _vectors(name: str, place: Place) -> None:
    """As Multi30k publishes them, with their list and their store."""
    values = np.random.default_rng(0).random((MANY * place.scale // 5, 2048), np.float32)
    np.save(f"{name}.npy", values.astype(np.float16))
    write_lines(f"{name}.images", (f"{number}.jpg" for number in range(len(values))))
    features.import_features(f"{name}.npy", "npy", image_lists=[f"{name}.images"], out=name)


def _masked(name: str, place: Place) -> None:
    analysis.Masking.of(colors=True, people=True)(corpus_of("many"), "en").write(name)


def _contrasts(name: str, place: Place) -> None:
    corpus = corpus_of("few")
    files = {"src.en": corpus["en"], "correct.de": corpus["de"], "img.order": corpus.images}
    for file, lines in (files | {"incorrect.de": corpus["de"][::-1]}).items():
        write_lines(f"{name}/{file}", lines)


def _tables(name: str, place: Place) -> None:
    """One corpus as a table, as Conceptual Captions and as COCO."""
    corpus = corpus_of("many")
    rows = list(zip(corpus["en"], corpus["de"], corpus.images, strict=True))
    write_lines(f"{name}/pairs.tsv", map("\t".join, rows))
    links = (f"{en}\thttps://example.org/{image}" for en, _, image in rows)
    write_lines(f"{name}/links.tsv", links)
    images = [{"id": image, "file_name": image} for image in dict.fromkeys(corpus.images)]
    annotations = [{"image_id": image, "caption": en} for en, _, image in rows]
    Path(name, "coco.json").write_text(json.dumps({"images": images, "annotations": annotations}))


def _entities(name: str, place: Place) -> None:
    """A file for each image and language, in the markup of Flickr30k Entities."""
    corpus = corpus_of("few")
    for five, image in zip(chunks(corpus["en"], 5), corpus.images[::5], strict=True):
        captions, file = [re.sub(r"[][]", "", line) for line in five], f"{image_id(image)}.txt"
        write_lines(f"{name}/en/{file}", (f"[/EN#1/people Here] {line}" for line in captions))
        write_lines(f"{name}/ja/{file}", ["1:[/EN#1/people ここ]に犬がいる。"] * 5)
    firsts = corpus.subset(range(0, len(corpus), 5))
    for split, part in datasets.split_corpus(firsts, val=0.1, test=0.1).items():
        part.write(f"{name}/splits/{split.replace('test', 'test2016')}")


def _studies(name: str, place: Place) -> None:
    settings = TINY_DECODER | {"training.max_steps": place.scale, "search.beam": 1}
    corpora = ['src = "en"', 'tgt = "de"', 'train = "few"', 'valid = "../unseen"']
    shared = ["[settings]", *(f"{key} = {value}" for key, value in settings.items())]
    grid = ["seeds = [1]", 'tests = { test = "../unseen" }', *shared, "[systems.text]"]
    write_lines(f"{name}_grid.toml", [*corpora, *grid])
    search = ["trials = 2", *shared, "[ranges]", "dropout = [0.1, 0.3]"]
    write_lines(f"{name}_search.toml", [*corpora, *search])


def _length(name: str, place: Place) -> None:
    """A count that grows with the input, for the rows that take one."""
    Path(name).write_text(str(place.scale))


_DATA = "../seen ../unseen ../regions"
_PICTURED = {"features": "../regions"}
_CAPTIONER = _PICTURED | {"arch": "object-relation"}

# Each input's name, those that it needs, and what makes it.
MAKERS: dict[str, tuple[str, Callable[[str, Place], None]]] = {
    "many": ("", partial(_corpus, MANY)),
    "few": ("", partial(_corpus, FEW)),
    "some": ("", partial(_corpus, SOME)),
    "japanese": ("", _japanese),
    "pieces": ("many ../codes", _pieces),
    "photos": ("", _photos),
    "vectors": ("", _vectors),
    "masked": ("many", _masked),
    "contrasts": ("few", _contrasts),
    "tables": ("many", _tables),
    "entities": ("few", _entities),
    "plans": ("few ../unseen", _studies),
    "length": ("", _length),
    "../codes": ("", _codes),
    "../seen": ("", _training),
    "../unseen": ("", _held_out),
    "../regions": ("", _regions),
    "../text": (_DATA, partial(_model, {"src": "en", "tgt": "de"})),
    "../gated": (_DATA, partial(_model, {"src": "en", "tgt": "de", "arch": "gated", **_PICTURED})),
    "../english": (_DATA, partial(_model, {"languages": ["en"], **_CAPTIONER})),
    "../german": (_DATA, partial(_model, {"languages": ["de"], **_CAPTIONER})),
    "../joint": (_DATA, partial(_model, {"languages": ["en", "de"], **_CAPTIONER})),
}
