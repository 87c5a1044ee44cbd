"""RIBES and CIDEr, and what they share with Meteor."""

import math
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider import Cider as TheirCider

from mmtkit import analysis
from mmtkit.analysis.ribes import align
from mmtkit.core import InputError, read_lines
from tests.support import refusal, run, run_json, write

WORDS = st.lists(st.sampled_from("abcd"), max_size=9)
LINES = WORDS.map(" ".join)

REFERENCE = ["A dog runs on the grass.", "Two men sit on a bench.", "One cat sleeps in its bed."]
WORSE = ["On grass runs a dog.", "A bench, two men.", "In its bed a cat."]


def plain_alignment(hypothesis, reference):
    def starts(ngram, words):
        return [n for n in range(len(words)) if words[n : n + len(ngram)] == ngram]

    positions = []
    for word in range(len(hypothesis)):
        spans = [s for w in range(len(hypothesis)) for s in ((word - w, word), (word, word + w))]
        for first, last in spans:
            ngram = hypothesis[first : last + 1]
            inside = first >= 0 and last < len(hypothesis)
            if inside and len(starts(ngram, hypothesis)) == len(starts(ngram, reference)) == 1:
                positions.append(starts(ngram, reference)[0] + word - first)
                break
    return positions


@given(WORDS, WORDS)
def test_ribes_follows_its_definition(hypothesis, reference):
    positions = plain_alignment(hypothesis, reference)
    assert align(hypothesis, reference) == positions
    expected = 0
    if len(positions) > 1 or len(positions) == len(reference) == 1:
        pairs = [a < b for a, b in combinations(positions, 2)] or [True]
        brevity = min(1, math.exp(1 - len(reference) / len(hypothesis)))
        expected = sum(pairs) / len(pairs) * (len(positions) / len(hypothesis)) ** 0.25
        expected *= brevity**0.1
    found = analysis.Ribes("en").corpus([" ".join(hypothesis)], [" ".join(reference)])
    assert found.score == pytest.approx(expected)


def test_ribes_equals_ntts_script_on_ted(data):
    files = [data / "ted" / "ted.sys1.eng", "--ref", data / "ted" / "ted.ref.eng"]
    assert run("analysis", "score", *files, "--lang", "en", "--tokenized", "--metric", "ribes") == (
        "RIBES = 0.8000 (nrefs:1|case:mixed|tok:none|alpha:0.25|beta:0.1)\n"
    )
    lines = [list(read_lines(path)) for path in files[::2]]
    assert round(analysis.Ribes("en", tokenized=True).corpus(*lines).score, 6) == 0.800020


def test_ribes_takes_each_sentences_best_reference():
    found = analysis.Ribes("en").measure(["a b c", "d e"], ["c b a", "e d"], ["a b c", None])
    assert found.sentences == [1, 0]
    assert found.score.signature.startswith("nrefs:var|")


def assert_cider_is_theirs(outputs, by_image):
    score, sentences = TheirCider().compute_score(
        dict(enumerate(by_image)), {n: [line] for n, line in enumerate(outputs)}
    )
    sets = [[own[n] if n < len(own) else None for own in by_image] for n in range(4)]
    found = analysis.Cider("en", tokenized=True).measure(outputs, *sets)
    assert [found.score.score, *found.sentences] == pytest.approx([score, *sentences], abs=1e-12)


@given(st.lists(st.tuples(LINES, st.lists(LINES, min_size=1, max_size=4)), max_size=6))
def test_cider_equals_pycocoevalcaps_on_repeats_and_empty_lines(images):
    outputs, by_image = zip(*images, ("a e", ["e a"]), strict=True)
    assert_cider_is_theirs(outputs, by_image)


def test_cider_equals_pycocoevalcaps_on_multi30k(data):
    lines = list(read_lines(data / "multi30k-captions" / "val.de"))
    assert_cider_is_theirs(lines[::5], [lines[n + 1 : n + 5] for n in range(0, len(lines), 5)])


def test_cider_of_one_line_or_no_word_is_zero(caplog):
    assert analysis.Cider("en").corpus(["", ""], ["", ""]).score == 0
    assert analysis.Cider("en").corpus(REFERENCE[:1], REFERENCE[:1]).score == 0
    assert "of one line is 0" in caplog.text


@pytest.mark.parametrize("metric", [analysis.Ribes, analysis.Cider])
@pytest.mark.parametrize(
    ("lang", "line", "tokenizer"),
    [
        ("en", "A dog runs, fast.", "13a"),
        ("jpn", "黒い犬が草の上を走っている。", "ja-mecab"),
        ("zh", "一只狗在草地上跑。", "zh"),
        ("th", "สุนัขวิ่งเล่นในสวน", "char"),
    ],
)
def test_raw_text_is_split_by_its_language(metric, lang, line, tokenizer):
    whole, cut = (metric(lang).measure([text, "x"], [line, "y"]) for text in (line, line[:-1]))
    assert f"|tok:{tokenizer}" in whole.score.signature
    assert whole.sentences[0] == pytest.approx(whole.score.bounds[1])
    assert whole.sentences[0] / 2 < cut.sentences[0] < whole.sentences[0]


@pytest.mark.parametrize("name", ["ribes", "cider"])
def test_case_counts_unless_it_is_lowered(name):
    loud = [line.upper() for line in REFERENCE]
    cased, lowered = (
        analysis.Scoring("en", lowercase=flag).metric(name).corpus(loud, REFERENCE)
        for flag in (False, True)
    )
    assert cased.score < lowered.score == pytest.approx(lowered.bounds[1])
    assert "case:mixed" in cased.signature and "case:lc" in lowered.signature


def test_misleading_and_overlong_text_is_refused():
    with pytest.raises(InputError, match="subword mark"):
        analysis.Cider("en").corpus(["A do@@ g"], ["A dog"])
    with pytest.raises(InputError, match="Line 2 has more than 1,000 words"):
        analysis.Ribes("en").corpus(["a", "a " * 1001], ["a", "a"])


def test_they_serve_in_comparisons_and_reports(tmp_path):
    systems = [write(tmp_path / "worse", WORSE), write(tmp_path / "ref", REFERENCE)]
    options = ["--ref", systems[1], "--lang", "en", "--metric", "RIBES", "--metric", "cider"]
    found = run_json("analysis", "compare", *systems, *options, "--resamples", 100)["metrics"]
    assert found["ribes"]["systems"][1]["interval"] == [1, 1]
    assert found["cider"]["systems"][1]["score"] == pytest.approx(10)
    assert all(metric["systems"][1]["delta"] > 0 for metric in found.values())
    run("analysis", "report", *systems, *options, "--resamples", 100, "-o", tmp_path / "page.html")
    assert "CIDEr" in (tmp_path / "page.html").read_text()
    assert "mean 'ribes'" in refusal("analysis", "compare", *systems, *options, "--metric", "ribs")
