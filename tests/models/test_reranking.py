"""The picture chooses among translations and among senses, with a matcher that knows colours."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmtkit import models
from mmtkit.core import Described, InputError, LengthLimited, Scorer, StoreReader, Translator
from mmtkit.datasets.scenes import COLOURS, SHAPES
from mmtkit.models.inference.translator import Phrase, Wording
from tests.support import write
from tests.tiny_translators import build_translator

RED, BLUE = (Image.new("RGB", (4, 4), COLOURS[name]) for name in ("red", "blue"))
SOURCE = "丸が見える。"


def colour_of(picture):
    pixels = {pixel for _, pixel in picture.getcolors(10_000)}
    return next(name for name, pixel in COLOURS.items() if pixel in pixels)


class Colours:
    """A text fits by `strength` for the picture's colour, and twice for what it `also` sees."""

    def __init__(self, strength=30.0, also=()):
        self.strength, self.also = strength, also

    def fit(self, texts, pictures):
        seen = [[colour_of(picture), *self.also, *self.also] for picture in pictures]
        shared = [sum(map(t.split().count, words)) for words, t in zip(seen, texts, strict=True)]
        return self.strength * np.array(shared, np.float32)


class Listed:
    """A user's translator, which offers the same translations for everything."""

    src, tgt = "en", "de"

    def __init__(self, *offers):
        self.offers = offers

    def nbest(self, sentences, image_ids, n):
        assert image_ids is None
        return [self.offers[:n] for _ in sentences]


@pytest.fixture(scope="module")
def model(scene_model):
    return models.load(scene_model("transformer"))


@pytest.fixture
def photos(scenes):
    return scenes.folder / "images"


@pytest.fixture
def lexicon(tmp_path):
    """It gives each shape a sense for each colour."""
    return write(tmp_path / "words", ["\t".join([shape, *COLOURS]) for shape in SHAPES.values()])


def right_colours(outputs, corpus):
    colours = [[w for w in text.split() if w in COLOURS] for text in (*outputs, *corpus["en"])]
    return sum(
        a == b for a, b in zip(colours[: len(outputs)], colours[len(outputs) :], strict=True)
    )


def test_the_picture_helps_and_a_lexicon_supplies_what_the_beam_lacks(
    model, scenes, photos, lexicon
):
    test = scenes.test
    alone, reranked, forced = (
        right_colours(translator.translate(test["ja"], test.images), test)
        for translator in (
            model,
            models.rerank(model, Colours(), pictures=photos),
            models.rerank(model, Colours(), pictures=photos, lexicon=lexicon),
        )
    )
    assert alone + 5 < reranked < forced == len(test)


def test_it_says_which_word_the_picture_changed(model, scenes, photos, lexicon):
    test = scenes.test
    reranked = models.rerank(model, Colours(), pictures=photos, weight=0, lexicon=lexicon)
    explained = reranked.explain(test["ja"], test.images)
    assert [e.text for e in explained] == reranked.translate(test["ja"], test.images)
    assert [e.text_only for e in explained] == model.translate(test["ja"])
    assert {len(e.changes) for e in explained} == {0, 1}
    for source, (text, text_only, changes) in zip(test["ja"], explained, strict=True):
        assert bool(changes) == (text != text_only)
        for word, old, new in changes:
            assert word in SHAPES.values() and word in source
            assert old in text_only.split() and old not in text.split() and new in text.split()


def test_each_source_word_gets_its_sense(model, tmp_path):
    lexicon = write(tmp_path / "words", ["\t".join(["丸", *COLOURS]), "見える,one,two,three,four"])
    lengths = Counter()
    for number in ("two", "three"):
        reranked = models.rerank(model, Colours(also=[number]), weight=0, lexicon=lexicon)
        red, blue = reranked.explain([SOURCE] * 2, [RED, BLUE])
        assert red.text == f"I can see {number} red circles."
        assert blue.text == f"I can see {number} blue circles."
        lengths.update([len(red.changes), len(blue.changes)])
    assert lengths[2]


def test_the_model_shows_which_word_a_lexicon_lacks(model, tmp_path):
    """The lexicon does not know that the word is a `circle`, and the translation tells."""
    lexicon = write(tmp_path / "words", ["丸\tsquare"])
    matcher = Colours(also=["square", "square.", "squares."])
    (found,) = models.rerank(model, matcher, weight=0, lexicon=lexicon).explain([SOURCE], [RED])
    ((word, old, new),) = found.changes
    assert (word, old.rstrip("s"), new.rstrip("s")) == ("丸", "circle", "square")
    assert "circle" not in found.text


def test_a_picture_that_says_little_changes_nothing(model, scenes, photos, lexicon):
    test = scenes.test
    reranked = models.rerank(model, Colours(1.0), pictures=photos, weight=0, lexicon=lexicon)
    assert reranked.translate(test["ja"], test.images) == model.translate(test["ja"])


def test_a_sentence_does_not_depend_on_its_neighbours(model, scenes, photos, lexicon):
    reranked = models.rerank(model, Colours(), pictures=photos, lexicon=lexicon)
    sources, ids = ["", *scenes.test["ja"][:5], " "], ["", *scenes.test.images[:5], "absent"]
    together = reranked.translate(sources, ids)
    assert together[0] == together[-1] == ""
    assert together == [reranked.translate([s], [i])[0] for s, i in zip(sources, ids, strict=True)]
    assert reranked.translate([], []) == []
    for found in reranked.nbest(sources, ids, 3):
        assert len({t.text for t in found}) == len(found) <= 3
        assert [t.score for t in found] == sorted((t.score for t in found), reverse=True)


def test_a_picture_is_an_id_a_path_or_an_image(model, scenes, photos):
    name = scenes.test.images[0]
    path = next(photos.glob(f"{name.removesuffix('.png')}.png"))
    given = [name, path, str(path), Image.open(path).convert("RGBA")]
    lists = models.rerank(model, Colours(), pictures=photos).nbest([SOURCE] * 4, given, 5)
    assert len({tuple(t.text for t in found) for found in lists}) == 1


def test_a_model_that_reads_images_gets_them_too(scene_model, scenes, photos, lexicon):
    gated, test = models.load(scene_model("gated"), features=scenes.store), scenes.test
    reranked = models.rerank(gated, Colours(), pictures=photos, lexicon=lexicon)
    explained = reranked.explain(test["ja"], test.images)
    assert [e.text_only for e in explained] == gated.translate(test["ja"], test.images)
    for found, wanted in zip(explained, test["en"], strict=True):
        # As sets, since this matcher pays for a colour each time that it is named.
        assert set(found.text.split()) & set(COLOURS) == set(wanted.split()) & set(COLOURS)


def test_scores_are_the_models_own_shifted_by_the_fit(model):
    sources, targets = [SOURCE, SOURCE, ""], ["I can see one red circle."] * 3
    own = model.log_probs(sources, targets)
    reranked = models.rerank(model, Colours(11.0), weight=2)
    red, blue, empty = reranked.log_probs(sources, targets, [RED, BLUE, ""])
    assert red == pytest.approx(own[0] + 2 * 11 / (18 / 4 + 1))  # the source has 18 bytes
    assert blue == pytest.approx(own[1])
    assert (red.dtype, len(empty)) == (np.float32, 0)
    (found,) = reranked.nbest([SOURCE], [RED], 5)
    scores = reranked.log_probs([SOURCE] * 5, [t.text for t in found], [RED] * 5)
    head_starts = [2 * 1.5 / (18 / 4 + 1) * ([t.text] == model.translate([SOURCE])) for t in found]
    expected = [s.mean() + head_start for s, head_start in zip(scores, head_starts, strict=True)]
    assert [t.score for t in found] == pytest.approx(expected, abs=1e-4)


@given(st.permutations(["a red ball", "a red ball!", "ein Ball", "der Ball"]), st.floats(0, 100))
def test_a_copy_of_the_source_is_never_chosen(texts, weight):
    listed = Listed(*((text, -rank) for rank, text in enumerate(texts)))
    reranked = models.rerank(listed, Colours(), weight=weight)
    (found,) = reranked.nbest(["a red ball"], [RED], 4)
    assert [t.text for t in found] == [t for t in texts if "Ball" in t]


def test_a_beam_of_copies_is_widened():
    copies = [("a red ball" + "." * n, -n) for n in range(7)]
    for offers, expected in [(copies, "a red ball"), ([*copies, ("ein Ball", -9)], "ein Ball")]:
        reranked = models.rerank(Listed(*offers), Colours())
        assert reranked.translate(["a red ball"], [RED]) == [expected]


def test_a_users_translator_and_matcher_plug_in(photos):
    listed = Listed(("ein blue Ball", -1.0), ("ein red Ball", -1.5))
    reranked = models.rerank(listed, Colours(), pictures=photos)
    red, blue = reranked.explain(["a ball"] * 2, [RED, BLUE])
    assert red == ("ein red Ball", "ein blue Ball", [("", "blue", "red")])
    assert blue == ("ein blue Ball", "ein blue Ball", [])
    for protocol in (Translator, Scorer, StoreReader, LengthLimited, Described):
        assert isinstance(reranked, protocol)
    assert "test-00000.png" in reranked.require_store()
    assert reranked.bleu().corpus(["a b c d"], ["a b c d"]).score == pytest.approx(100)


def test_the_description_holds_all_that_decides(model, lexicon):
    def described(**options):
        return json.dumps(models.rerank(model, **options).describe())

    found = [described(), described(weight=2), described(matcher=Colours())]
    found.append(described(lexicon=lexicon))
    write(lexicon, ["a\tb"])
    assert len({*found, described(lexicon=lexicon), described()}) == 5


@pytest.mark.parametrize("family", ["t5", "marian"])
def test_a_pretrained_translator_writes_a_required_word(tmp_path, family):
    name = build_translator(family, tmp_path / family, ["Robbe Robben Siegel"])
    translator = models.load(name, src="en", tgt="de")
    wordings = [Wording([Phrase(["Robbe", "Robben"])]), Wording([Phrase(["\U0001f9ad"])])]
    found, unspellable = translator.nbest_with(wordings, ["A seal."] * 2, n=2)
    assert found and all("Robbe" in translation.text for translation in found)
    assert unspellable == []


def test_mistakes_are_refused(model, scenes, photos, lexicon):
    class Broken:
        def fit(self, texts, pictures):
            return [np.nan] * len(texts)

    plain, listed = models.rerank(model, Colours()), Listed(("b", 0.0))
    mistakes = {
        "has src, tgt and nbest": lambda: models.rerank("folder"),
        "Did you mean 'siglip2'": lambda: models.rerank(model, "siglip"),
        "method fit": lambda: models.rerank(model, object()),
        "0 or more": lambda: models.rerank(model, weight=float("nan")),
        "must be a number": lambda: models.rerank(model, weight="1"),
        "Leave out --sample": lambda: models.rerank(model.with_search(sample=True)),
        "Leave out --lexicon": lambda: models.rerank(listed, lexicon=lexicon),
        "not a feature store": lambda: models.rerank(model, pictures=scenes.folder / "store"),
        "has log_probs": lambda: models.rerank(listed).log_probs(["a"], ["b"], [RED]),
        "needs each sentence's picture": lambda: plain.translate([SOURCE]),
        "--image-dir": plain.require_store,
        "same length": lambda: plain.translate([SOURCE], [RED, RED]),
        "no picture file 'a.png'": lambda: plain.translate([SOURCE], ["a.png"]),
        r"image_ids\[0\] must be": lambda: plain.translate([SOURCE], [3]),
        "image_ids:2: no image 'b'": lambda: models.rerank(model, pictures=photos).translate(
            [SOURCE] * 2, [RED, "b"]
        ),
        "one finite number": lambda: models.rerank(model, Broken()).translate([SOURCE], [RED]),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(InputError, match=message):
            mistake()
