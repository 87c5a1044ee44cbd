from itertools import product

import pytest

from mmtkit import Corpus, analysis, models
from mmtkit.analysis import Masking
from mmtkit.analysis.masking import COLORS, PEOPLE
from mmtkit.tokenize import MeCab
from tests.support import TINY, read, refusal, run, run_json, write


@pytest.mark.parametrize(
    ("options", "line", "masked", "hidden"),
    [
        (
            {"colors": True},
            "Red, bored and red-haired.",
            "[MASK_C], bored and [MASK_C]-haired.",
            "Red red",
        ),
        ({"people": True}, "A man's human woman", "A [MASK_P]'s human [MASK_P]", "man woman"),
        (
            {"listed": ["T-Shirt", "amp"]},
            "a t-shirt &amp; shirt",
            "a [MASK_W] &amp; shirt",
            "t-shirt",
        ),
        ({"keep_first": 2}, "A  dog runs fast.", "A dog [MASK] [MASK]", "runs fast."),
        ({"keep_first": 2}, "", "", ""),
        ({"listed": ["gru\u0308n"]}, "grün, gru\u0308n", "[MASK_W], [MASK_W]", "grün grün"),
        ({"listed": ["बिल्ली"]}, "बिल्ली सो रही है।", "[MASK_W] सो रही है।", "बिल्ली"),
        ({"listed": ["犬"], "segmenter": MeCab()}, "犬が走る。", "[MASK_W]が走る。", "犬"),
    ],
)
def test_masking(options, line, masked, hidden):
    assert Masking.of(**options).split(line) == (masked, hidden.split())


@pytest.mark.parametrize("lang", ["de", "fr"])
def test_the_lexicons_cover_the_masked_words(lang):
    assert set(analysis.default_lexicon(lang)) == {*COLORS, *PEOPLE}


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Ein roter Hut, eine rote Hose.", (1, 1)),
        ("Eine rote Hose.", (0.5, 0.5)),
        ("Rotes und rote.", (0.5, 1)),
        ("Ein blauer Hut.", (0, 0)),
    ],
)
def test_each_output_word_counts_once(output, expected):
    reference, hidden = ["Ein roter Hut und eine rote Hose."], ["red Red, green hat"]
    found = analysis.masked_accuracy([output], reference, hidden, analysis.default_lexicon("de"))
    assert (found.strict, found.relaxed, found.n, found.skipped) == (*expected, 2, 2)


def test_a_masked_corpus_trains_with_whole_masks_and_is_scored(tmp_path):
    texts = {"en": ["A red dog.", "A blue dog."], "de": ["Ein roter Hund.", "Ein blauer Hund."]}
    Corpus.from_columns(texts, ["1", "2"]).write(tmp_path / "plain")
    mask = ["analysis", "mask", "--data", tmp_path / "plain", "--src", "en", "--tgt", "de"]
    assert "Say what to mask" in refusal(*mask, "-o", tmp_path / "masked")
    assert "both an input" in refusal(*mask, "--colors", "-o", tmp_path / "plain", "--force")
    run(*mask, "--colors", "-o", tmp_path / "masked")
    assert (read(tmp_path / "masked.de"), read(tmp_path / "masked.images")) == (
        texts["de"],
        ["1", "2"],
    )

    again = ["--data", tmp_path / "masked", "--people", "-o", tmp_path / "twice"]
    assert "masked already" in refusal(*mask, *again)

    masked = Corpus.read(tmp_path / "masked", ["en", "de"])
    settings = TINY | {"max_steps": 1}
    valid = Corpus.from_columns({"en": ["A cat."], "de": ["Eine Katze."]})
    models.train(masked, valid, src="en", tgt="de", settings=settings, out=tmp_path / "model")
    assert "[MASK_C]" in models.load(tmp_path / "model").source.segmenter.segment("A [MASK_C].")

    output = write(tmp_path / "output", ["Ein roter Hund."] * 2)
    flags = ["--data", tmp_path / "masked", "--lang", "de"]
    assert run_json("analysis", "masked-accuracy", output, *flags)["strict"] == 0.5


@pytest.mark.parametrize("forms", list(product(["grün", "gru\u0308n"], repeat=3)))
def test_composed_and_decomposed_forms_are_one_word(forms):
    output, reference, listed = forms
    found = analysis.masked_accuracy([output], [reference], ["green"], {"green": [listed]})
    assert (found.strict, found.n) == (1, 1)


@pytest.mark.parametrize(("lang", "line"), [("yue", "一隻狗喺度跑"), ("tha", "สุนัขวิ่งเล่น")])
def test_text_without_spaces_must_be_split_before_it_is_masked(tmp_path, lang, line):
    Corpus.from_columns({lang: [line], "en": ["A dog runs."]}).write(tmp_path / "a")
    flags = ["--data", tmp_path / "a", "--src", lang, "--tgt", "eng", "--keep-first", 1]
    assert "--tokenized" in refusal("analysis", "mask", *flags, "-o", tmp_path / "b")
