"""With a user's own models, which inherit nothing."""

import json
from collections import Counter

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
        return {lang: [f"{lang}{image[0]}" for image in image_ids] for lang in self.languages}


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
