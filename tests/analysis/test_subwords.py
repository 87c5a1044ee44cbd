import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from mmtkit import analysis
from mmtkit.analysis import Segmentation, subword_study
from mmtkit.analysis.segmented_words import sentence_letters
from mmtkit.core import InputError, read_lines
from mmtkit.tokenize import Bpe, Pipeline, SentencePiece, multi30k_steps
from tests.support import refusal, run, run_json, write


def study_of(a, b, training_a=None, training_b=None):
    zeros = [0] * len(a)
    return subword_study(Segmentation(a, zeros, training_a), Segmentation(b, zeros, training_b))


def split_with(segmenter, lines):
    return [" ".join(segmenter.segment(line)) for line in lines]


def cut_at_random(text, rng):
    return " ".join(
        "".join(c + "@@ " * (rng.random() < 0.4) for c in w[:-1]) + w[-1] for w in text.split()
    )


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        previous, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (x != y)))
    return row[-1]


@given(st.lists(st.text("abc", min_size=1, max_size=5), min_size=1, max_size=6), st.randoms())
def test_distance_and_word_table_equal_plain_references(words, rng):
    cuts = [[cut_at_random(word, rng) for word in words] for _ in "ab"]
    a, b = map(" ".join, cuts)
    study = study_of([a], [b])
    assert study.distances == [edit_distance(a.split(), b.split())]
    listed = sorted((w.word, w.a, w.b) for w in study.words for _ in range(w.count))
    assert listed == sorted(row for row in zip(words, *cuts, strict=True) if row[1] != row[2])


def test_the_command_gives_scipys_correlations(tmp_path):
    rng = random.Random(0)
    a, b = ([cut_at_random("a dog runs across the field", rng) for _ in range(60)] for _ in "ab")
    distances = [edit_distance(x.split(), y.split()) for x, y in zip(a, b, strict=True)]
    scores_a, scores_b = [d / 9 + rng.random() for d in distances], [rng.random() for _ in b]
    files = {"a": a, "b": b, "scores-a": scores_a, "scores-b": scores_b}
    flags = [part for k, lines in files.items() for part in (f"--{k}", write(tmp_path / k, lines))]
    result, differences = run_json("analysis", "subwords", *flags), np.subtract(scores_a, scores_b)
    assert (result["n"], result["mean_distance"]) == (60, np.mean(distances))
    for name, theirs in [("pearson", stats.pearsonr), ("spearman", stats.spearmanr)]:
        r, p_value, (low, high) = result[name].values()
        assert (r, p_value) == tuple(theirs(distances, differences))
        assert 0 < low < r < high < 1
    assert result["examples"][0]["line"] == np.abs(differences).argmax() + 1


def test_outputs_are_scored_and_a_constant_is_undefined(tmp_path):
    files = {
        "a": ["a do@@ g", "a ca@@ t", "a bir@@ d"],
        "b": ["a dog", "a cat", "a bird"],
        "output-a": ["ein Hund", "ein Hut", "ein Vogel"],
        "output-b": ["ein Hund", "eine Katze", "ein Vogel"],
        "ref": ["ein Hund", "eine Katze", "ein Vogel"],
    }
    flags = [part for k, lines in files.items() for part in (f"--{k}", write(tmp_path / k, lines))]
    result = run_json("analysis", "subwords", *flags, "--lang", "de")
    assert result["pearson"]["r"] is result["spearman"]["p_value"] is None
    assert result["examples"][0]["a"]["output"] == "ein Hut"
    assert result["examples"][0]["difference"] < 0
    assert "Pearson undefined" in run("analysis", "subwords", *flags, "--lang", "de")
    assert "--ref" in refusal("analysis", "subwords", *flags[:-2])


def test_the_marks_of_sentencepiece_and_bpe_are_no_difference():
    assert study_of(["a do@@ g runs"] * 2, ["▁a ▁do g ▁ runs", "▁a ▁dog ▁runs"]).distances == [0, 2]


def test_rounding_noise_on_a_constant_is_no_correlation():
    a = Segmentation(["a", "a@@ b", "a@@ b@@ c"], [0.3, 0.5, 0.9])
    assert subword_study(a, Segmentation(["a", "ab", "abc"], [0.1, 0.3, 0.7])).pearson.r is None


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("a man &apos;s t-shirt", "A man's T @-@ shi@@ rt"),
        ("&@@ qu@@ ot@@ ; caf@@ é &quot;", "▁„ Ca fe “"),
        ("r &amp; amp ; b", "R&amp;B"),
        ("Ｔシャツ を 着@@ た", "▁T シャ ツを 着た"),
    ],
)
def test_another_tokeniser_case_or_escaping_underneath_is_fine(a, b):
    assert study_of([a], [b]).distances[0] > 0


@pytest.mark.parametrize(("a", "b"), [("a dog", "a do@@ t"), ("犬 が", "犬 か"), ("a dog", "")])
def test_other_sentences_are_refused(a, b):
    with pytest.raises(InputError, match="Line 2 is"):
        study_of(["same", a], ["same", b])


def test_words_are_counted_in_each_training_text_across_tokenisers():
    study = study_of(
        ["a T-shirt ."],
        ["a t - shi@@ rt ."],
        ["a T-shirt", "his t-@@ shirt", "shirt"],
        ["a t - shi@@ rt", "t - bone shi@@ rt"],
    )
    (word,) = study.words
    assert vars(word) == {
        **{"word": "t-shirt", "count": 1, "a": "T-shirt", "b": "t - shi@@ rt"},
        **{"training_count_a": 2, "training_count_b": 1},
    }
    assert [f.unknown_rate for f in study.figures] == [1 / 3, 1 / 6]
    assert [f.pieces_per_word for f in study.figures] == [3 / 5, 6 / 5]


def test_every_pair_of_real_pipelines_is_accepted(data):
    for lang, path in [("de", "multi30k/val.de"), ("ja", "flickr30k-ja/test2016.ja")]:
        raw = list(read_lines(data / path))
        words = ["mecab"] if lang == "ja" else multi30k_steps(lang)
        a = split_with(Pipeline([*words, Bpe.learn(raw, 50)]), raw)
        assert study_of(a, split_with(SentencePiece.learn(raw, 1500), raw)).words


def test_the_word_table_finds_the_papers_two_kinds_of_case(data):
    train = list(read_lines(data / "multi30k-tok" / "train.en"))
    german = list(read_lines(data / "multi30k-tok" / "train.de"))
    lines = [line for line in train if "currency" in line or "shirtless" in line]
    general, own = (
        Bpe.load(data / "general-bpe" / "bpe50k.codes"),
        Bpe.learn(train + german, 10_000),
    )
    study = study_of(
        split_with(general, lines), split_with(own, lines), None, split_with(own, train)
    )
    found = {word.word: word for word in study.words}
    assert found["currency"].a == "currency" != found["currency"].b
    assert found["shirtless"].b == "shirtless" != found["shirtless"].a
    assert found["shirtless"].training_count_b == " ".join(train).split().count("shirtless")
    assert "shirtless" in analysis.word_table(study, 1).markdown()


def test_composed_and_decomposed_accents_are_no_difference():
    composed, decomposed = ["ein Mäd@@ chen"], ["ein Ma\u0308d@@ chen"]
    study = study_of(composed, decomposed, iter(decomposed), composed)
    assert study.distances == [0]
    assert [figures.unknown_rate for figures in study.figures] == [0, 0]


def test_joiners_bytes_and_vowel_signs_spell_their_words():
    study = study_of(["बि@@ ल्ली ￭ <0xC3>@@ <0xA9>@@ t ￭."], ["बिल्ली ét ."])
    assert [word.word for word in study.words][:1] == ["बिल्ली"]
    assert study.figures[1].pieces_per_word == 1


def test_an_escaped_space_that_a_tokeniser_split_up_is_no_other_sentence():
    assert sentence_letters("Cars. &nbsp;") == sentence_letters("Cars . & n@@ bsp ;")
