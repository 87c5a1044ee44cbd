"""Lists, paths and stores as Python programs have them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmtkit import Corpus, datasets, features
from mmtkit.core import ImageBatch, InputError, Provenance

FORMS = {
    "tuple": tuple,
    "array": np.array,
    "column": lambda items: pd.Series(items, index=range(7, 7 + len(items))),
    "paths": lambda items: list(map(Path, items)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_image_names_in_any_form(scenes, tmp_path, form):
    names, pictures = scenes.val.images[:3], scenes.folder / "images"
    expected = scenes.store.batch(names)
    extracted = features.extract(pictures, "pixels", images=form(names), out=tmp_path / "a")
    features.export_features(extracted.folder, form(names), out=tmp_path / "a.npy")
    imported = features.import_features(
        tmp_path / "a.npy", "npy", images=form(names), out=tmp_path / "b"
    )
    with features.write_store(
        tmp_path / "c", Provenance("test"), labels=form(["x", "y"])
    ) as writer:
        writer.add(form(names), expected, np.arange(3))
    joined = features.JoinedStore(form([str(extracted.folder), str(scenes.store.folder)]))
    for store in (extracted, imported, features.Store(tmp_path / "c"), joined):
        assert all(name in store for name in form(names))
        assert np.array_equal(store.batch(form(names)).features, expected.features)
    assert features.Thumbnails(pictures, form(names))(2) == features.Thumbnails(pictures, names)(2)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_corpus_of_lists_in_any_form(scenes, tmp_path, form):
    names, store = scenes.val.images[:2], scenes.store.folder
    corpus = Corpus.from_columns({"en": form(["a", "b"])}, form(names), protected=form(["<x>"]))
    corpus.write(tmp_path / "c")
    corpus = Corpus.read_all(form([str(tmp_path / "c")]), form(["en"])).select(form(["en"]))
    assert (corpus["en"], corpus.images, corpus.protected) == (["a", "b"], names, ("<x>",))
    assert list(corpus.image_ids(store)) == ["val-00000", "val-00001"]
    assert (
        corpus.showing(form(names[1:]))["en"] == corpus.subset(pd.Series([1], [5]))["en"] == ["b"]
    )
    others = form([str(scenes.folder / "val"), str(scenes.folder / "test")])
    found = datasets.check_corpus(tmp_path / "c", form(["en"]), features=store, against=others)
    assert (found.missing_images, [n["images"] for n in found.overlap.values()]) == (0, [2, 0])


def add(batch):
    with features.write_store("out", Provenance("test")) as writer:
        writer.add(["a"], batch)


ONE = Corpus.from_columns({"en": ["a"]}, ["a"])


@pytest.mark.parametrize(
    ("argument", "call"),
    [
        ("image_dir", lambda _: features.extract(None, "pixels", out="out")),
        ("extractor", lambda _: features.extract(".", print, out="out")),
        ("out", lambda _: features.extract(".", "pixels", out=None)),
        ("images", lambda _: features.extract(".", "pixels", out="out", images=np.arange(3))),
        ("image_lists", lambda _: features.extract(".", "pixels", out="out", image_lists="a")),
        ("size", lambda _: features.extract(".", "pixels", out="out", size="64")),
        ("shard", lambda _: features.extract(".", "pixels", out="out", shard="1/2")),
        ("path", lambda _: features.import_features(np.eye(2), "npy", out="out")),
        ("rows", lambda _: features.import_features(".", "npy", out="out", rows=[1, 2])),
        ("store", lambda _: features.export_features({}, ["a"], out="out")),
        ("folders", lambda store: features.open_store([store.folder])),
        ("ids", lambda store: store.batch("val-00000")),
        ("ids", lambda store: store.batch([None])),
        ("provenance", lambda _: features.write_store("out", "mine").__enter__()),
        ("batch", lambda _: add(np.ones((1, 1, 2)))),
        ("padding", lambda _: add(ImageBatch(np.ones((1, 1, 2)), np.zeros((1, 1), int)))),
        ("texts", lambda _: Corpus.from_columns(["a"])),
        ("en", lambda _: Corpus.from_columns(pd.DataFrame({"en": ["a", None]}))),
        ("prefix", lambda _: Corpus.read(None)),
        ("prefixes", lambda _: Corpus.read_all("train")),
        ("known", lambda _: list(ONE.image_ids(3))),
        ("rows", lambda _: ONE.subset(np.array([True]))),
        ("rows", lambda _: ONE.subset([1])),
        ("other", lambda _: ONE + "train"),
        ("pictures", lambda _: datasets.read_conceptual("a.tsv", None)),
        ("against", lambda _: datasets.check_corpus("train", against="val")),
        ("corpora", lambda _: datasets.download_multi30k("out", corpora="val")),
        ("splits", lambda _: datasets.make_scenes("out", 100)),
    ],
)
def test_a_wrong_type_is_named_by_its_argument(scenes, tmp_path, monkeypatch, argument, call):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=rf"\b{argument}(\[\d\])? must") as caught:
        call(scenes.store)
    assert "--" not in str(caught.value)
