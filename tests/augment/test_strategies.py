"""With a user's own models, which inherit nothing."""

import errno
import json
import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus, augment
from mmtkit.augment import strategy
from mmtkit.core import InputError
from mmtkit.tokenize import Bpe, Pipeline

DIRECTION = {"src": "de", "tgt": "en"}
SPARE = Corpus.from_columns(
    {"en": ["dog", "", "cat", "puppy"]}, ["1.jpg", "2.jpg", "3.jpg", "1.jpg#2"]
)


class Translator:
    def __init__(self, uses_images=False, src="en", tgt="de", fails_after=None):
        self.src, self.tgt, self.uses_images = src, tgt, uses_images
        self.seen, self.fails_after = [], fails_after

    def translate(self, sentences, image_ids=None):
        if len(self.seen) == self.fails_after:
            raise KeyboardInterrupt
        self.seen += sentences
        images = image_ids or [""] * len(sentences)
        return [f"de({text}{image})" for text, image in zip(sentences, images, strict=True)]


class Captioner:
    def __init__(self, *languages):
        self.languages = languages

    def caption(self, image_ids):
        return {lang: [f"{lang[:2]}{image[0]}" for image in image_ids] for lang in self.languages}


def rows(corpus):
    return list(zip(corpus["de"], corpus["en"], corpus.images, strict=True))


@pytest.mark.parametrize(
    ("kind", "models", "sources"),
    [
        (augment.BackTranslation, [Translator()], ["de(dog)", "", "de(cat)", "de(puppy)"]),
        (
            augment.MultimodalBackTranslation,
            [Translator(True)],
            ["de(dog1.jpg)", "", "de(cat3.jpg)", "de(puppy1.jpg#2)"],
        ),
    ],
)
def test_back_translation_keeps_each_line_and_its_image(kind, models, sources):
    made = kind(*models, **DIRECTION)(SPARE)
    assert rows(made) == list(zip(sources, SPARE["en"], SPARE.images, strict=True))


@pytest.mark.parametrize(
    ("kind", "models", "source"),
    [
        (augment.CaptionBackTranslation, [Captioner("en"), Translator(True)], "de(en{0}{0}.jpg)"),
        (augment.DualCaptioning, [Captioner("de"), Captioner("en")], "de{0}"),
        (augment.JointCaptioning, [Captioner("en", "de")], "de{0}"),
    ],
)
def test_captioning_gives_one_pair_for_each_image(kind, models, source):
    made = kind(*models, **DIRECTION)(SPARE.select([]))
    assert rows(made) == [(source.format(n), f"en{n}", f"{n}.jpg") for n in (1, 2, 3)]


@pytest.mark.parametrize(
    ("kind", "models", "message"),
    [
        (augment.BackTranslation, [Translator(src="de", tgt="en")], "must go from en to de"),
        (augment.BackTranslation, [Translator(True)], "reads images"),
        (augment.MultimodalBackTranslation, [Translator()], "reads no images"),
        (augment.CaptionBackTranslation, [Captioner("de"), Translator()], "writes en"),
        (augment.DualCaptioning, [Captioner("en"), Captioner("de")], "writes de"),
        (augment.JointCaptioning, [Captioner("en")], "writes de and en"),
    ],
)
def test_models_that_go_the_wrong_way_are_refused(kind, models, message):
    with pytest.raises(InputError, match=message):
        kind(*models, **DIRECTION)


def test_missing_data_is_refused_before_any_work(tmp_path):
    translator = Translator(True)
    back = augment.MultimodalBackTranslation(translator, **DIRECTION)
    with pytest.raises(InputError, match="needs images"):
        back(Corpus.from_columns({"en": ["dog"]}), tmp_path / "out")
    with pytest.raises(InputError, match="no 'en' column"):
        back(SPARE.select([]), tmp_path / "out")
    assert (translator.seen, list(tmp_path.iterdir())) == ([], [])


@given(st.integers(1, 5), st.integers(1, 5), st.integers(1, 30))
def test_paired_captions_are_distinct_even_and_of_one_image(sources, targets, wanted):
    lines = [(image, n) for n in range(5) for image in "ab"]
    texts = {
        lang: [f"{image}{n}" * (n < count) for image, n in lines]
        for lang, count in [("de", sources), ("en", targets)]
    }
    corpus = Corpus.from_columns(texts, [image for image, _ in lines])
    made = rows(augment.PairCaptions(pairs_per_image=wanted, **DIRECTION)(corpus))
    assert len(made) == len(set(made)) == 2 * min(wanted, sources * targets)
    assert all(source[0] == target[0] == image for source, target, image in made)
    uses = Counter(source for source, _, _ in made).values()
    assert max(uses) - min(uses) <= 1


def test_a_tag_is_declared_and_survives_segmentation(tmp_path):
    made = augment.BackTranslation(Translator(), **DIRECTION)(SPARE, tmp_path / "out", tag="<BT>")
    assert made["de"][:2] == ["<BT> de(dog)", ""]
    pipeline = Pipeline(["lower", "moses:de", Bpe()], made.protected)
    assert pipeline.segment(made["de"][0])[:2] == ["<BT>", "d@@"]


@given(st.integers(1, 4), st.integers(0, 1))
def test_shards_cover_the_rows_once(count, first):
    back = augment.BackTranslation(Translator(), **DIRECTION)
    shards = [rows(back(SPARE, shard=(n, count))) for n in range(first, first + count)]
    assert sorted(row for shard in shards for row in shard) == sorted(rows(back(SPARE)))


def test_an_interrupted_run_does_only_the_rest_and_only_for_the_same_job(tmp_path, monkeypatch):
    monkeypatch.setattr(strategy, "BLOCK", 2)
    out, translator = tmp_path / "out", Translator()
    with pytest.raises(KeyboardInterrupt):
        augment.BackTranslation(Translator(fails_after=1), **DIRECTION)(SPARE, out)
    assert [path.name for path in tmp_path.iterdir()] == ["out.parts"]
    back = augment.BackTranslation(translator, **DIRECTION)
    with pytest.raises(InputError, match="other data or models"):
        back(SPARE.subset([0, 2]), out)

    (tmp_path / "out.de").write_text("somebody's\n")
    with pytest.raises(InputError, match=r"out\.de already exists"):
        back(SPARE, out)
    (tmp_path / "out.de").unlink()

    made = rows(back(SPARE, out))
    assert translator.seen == ["cat", "puppy"]
    assert made == rows(back(SPARE))
    assert sorted(p.suffix for p in tmp_path.iterdir()) == [".de", ".en", ".images", ".json"]
    made_by = json.loads((tmp_path / "out.json").read_text())["made_by"]
    assert made_by["strategy"].endswith(":BackTranslation")
    with pytest.raises(InputError, match="already exists"):
        back(SPARE, out)  # it might be another model of the same class
    assert back(SPARE, out, tag="<bt>", force=True)["de"][0] == "<bt> de(dog)"


def test_the_input_is_never_the_output(tmp_path):
    SPARE.write(tmp_path / "spare")
    back = augment.BackTranslation(Translator(), **DIRECTION)
    with pytest.raises(InputError, match="both an input and the output"):
        back(Corpus.read(tmp_path / "spare", ["en"]), tmp_path / "spare", force=True)


@pytest.mark.parametrize(
    ("kind", "models"),
    [
        (augment.BackTranslation, lambda de, en: [Translator(src=en, tgt=de)]),
        (augment.MultimodalBackTranslation, lambda de, en: [Translator(True, en, de)]),
        (augment.ForwardTranslation, lambda de, en: [Translator(src=de, tgt=en)]),
        (augment.CaptionBackTranslation, lambda de, en: [Captioner(en), Translator(True, en, de)]),
        (augment.DualCaptioning, lambda de, en: [Captioner(de), Captioner(en)]),
        (augment.JointCaptioning, lambda de, en: [Captioner(en, de)]),
    ],
)
def test_a_model_serves_its_languages_under_their_other_codes(kind, models):
    corpus = SPARE.derive("de", "en", str.upper)
    expected = rows(kind(*models("de", "en"), **DIRECTION)(corpus))
    assert rows(kind(*models("deu", "eng_Latn"), **DIRECTION)(corpus)) == expected


def test_two_varieties_of_one_language_are_not_taken_for_each_other():
    with pytest.raises(InputError, match="must go from pt_BR to pt"):
        augment.BackTranslation(Translator(src="pt", tgt="pt_BR"), src="pt", tgt="pt_BR")
    with pytest.raises(InputError, match="writes zh_Hans"):
        augment.DualCaptioning(Captioner("zho_Hant"), Captioner("en"), src="zh_Hans", tgt="en")
    with pytest.raises(InputError, match="writes pt and pt_BR"):
        augment.JointCaptioning(Captioner("pt", "en"), src="pt", tgt="pt_BR")


@pytest.mark.parametrize(
    "kind", [tuple, np.array, lambda lines: pd.Series(lines, range(9, 9 + len(lines)))]
)
def test_a_model_may_give_any_kind_of_list(kind, tmp_path):
    class Other(Translator):
        def translate(self, sentences, image_ids=None):
            return kind(super().translate(sentences, image_ids))

    made = augment.BackTranslation(Other(), **DIRECTION)(SPARE, tmp_path / "o", shard=kind([1, 2]))
    assert rows(made) == [("de(dog)", "dog", "1.jpg"), ("", "", "2.jpg")]


def test_numpy_numbers_are_recorded_as_plain_ones(tmp_path):
    pairing = augment.PairCaptions(pairs_per_image=np.int64(2), seed=np.int64(3), **DIRECTION)
    pairing(SPARE.derive("de", "en", str.upper), tmp_path / "out")
    settings = json.loads((tmp_path / "out.json").read_text())["made_by"]["settings"]
    assert (settings["pairs_per_image"], settings["seed"]) == (2, 3)


BACK = augment.BackTranslation(Translator(), **DIRECTION)


@pytest.mark.parametrize(
    ("call", "argument"),
    [
        (lambda: augment.BackTranslation("en-de", **DIRECTION), "translator"),
        (lambda: augment.ForwardTranslation(Translator(), src=None, tgt="de"), "src"),
        (lambda: augment.JointCaptioning(Translator(), **DIRECTION), "captioner"),
        (lambda: augment.DualCaptioning(Captioner("de"), "en", **DIRECTION), "tgt_captioner"),
        (lambda: augment.PairCaptions(pairs_per_image="2", **DIRECTION), "pairs_per_image"),
        (lambda: BACK("data/spare"), "corpus"),
        (lambda: BACK(SPARE, 3), "out"),
        (lambda: BACK(SPARE, tag=3), "tag"),
        (lambda: BACK(SPARE, shard="1/2"), "shard"),
        (lambda: augment.mix(SPARE, ["a dog"], 1), "synthetic"),
        (lambda: augment.mix(SPARE, SPARE, "2:1"), "ratio"),
        (lambda: augment.filter_pairs(SPARE, scorer="de-en", **DIRECTION), "scorer"),
        (lambda: augment.filter_pairs(SPARE, min_score=-1, **DIRECTION), "scorer"),
        (lambda: augment.filter_pairs(SPARE, keep_best="half", **DIRECTION), "keep_best"),
    ],
)
def test_a_wrong_argument_is_named_and_no_flag_is(call, argument):
    with pytest.raises(InputError, match=f"^{argument} ") as refused:
        call()
    assert "--" not in str(refused.value)


def test_a_translator_that_gives_no_text_is_refused():
    class Silent(Translator):
        def translate(self, sentences, image_ids=None):
            return [None] * len(sentences)

    with pytest.raises(InputError, match=r"translations\[0\] must be a string"):
        augment.BackTranslation(Silent(), **DIRECTION)(SPARE)


@pytest.mark.parametrize("blocks_done", [0, 1])
def test_a_forced_run_that_fails_leaves_the_old_corpus(tmp_path, monkeypatch, blocks_done):
    monkeypatch.setattr(strategy, "BLOCK", 2)
    old = rows(BACK(SPARE, out := tmp_path / "out"))
    failing = augment.BackTranslation(Translator(fails_after=blocks_done), **DIRECTION)
    with pytest.raises(KeyboardInterrupt):
        failing(SPARE, out, tag="<bt>", force=True)
    kept = Corpus.read(out, ["de", "en"])
    assert (rows(kept), kept.protected) == (old, ())
    with pytest.raises(InputError, match="already exists"):
        BACK(SPARE, out, tag="<bt>")
    assert BACK(SPARE, out, tag="<bt>", force=True)["de"][0] == "<bt> de(dog)"


def test_a_disk_that_proves_full_at_the_last_write_leaves_the_old_corpus(tmp_path, monkeypatch):
    old = rows(BACK(SPARE, out := tmp_path / "out"))

    def fsync(descriptor):
        if list(tmp_path.glob(".out.*.partial")):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        BACK(SPARE, out, tag="<bt>", force=True)
    assert rows(Corpus.read(out, ["de", "en"])) == old


def test_force_replaces_both_a_plain_and_a_zipped_file(tmp_path):
    for name in ("out.de", "out.de.gz"):
        (tmp_path / name).write_text("old\n")
    assert rows(BACK(SPARE, tmp_path / "out", force=True)) == rows(BACK(SPARE))
