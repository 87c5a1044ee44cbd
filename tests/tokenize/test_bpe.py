import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from mmtkit.core import InputError, read_lines, words
from mmtkit.tokenize import Bpe
from tests.support import write

LEARNED = Bpe.learn(["ab@@ ab@@ @@ @@ abab abab b@a"], 20)


def test_codes_and_output_equal_subword_nmt(data, tmp_path):
    folder = data / "multi30k-tok"
    lines = [*read_lines(folder / "val.en"), *read_lines(folder / "val.de")]
    theirs = io.StringIO()
    learn_bpe(lines, theirs, 1500)
    Bpe.learn(lines, 1500).save(tmp_path / "codes")
    assert (tmp_path / "codes").read_text(encoding="utf-8") == theirs.getvalue()

    ours, reference = Bpe.load(tmp_path / "codes"), BPE(theirs)
    different = [
        line
        for line in read_lines(folder / "train.de")
        if " ".join(ours.segment(line)) != reference.segment(line)
    ]
    assert all(any(word.endswith("@@") for word in line.split()) for line in different)


@given(st.text("ab@ \u3000\t"))
def test_undoing_gives_the_words_back(text):
    assert LEARNED.join(LEARNED.segment(text)) == " ".join(words(text))


def test_a_dangling_joiner_is_dropped():
    assert Bpe().join(["a", "do@@", "g@@"]) == "a dog"


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        (["l o", "lo w", "low </w>"], "low low@@ e@@ r"),
        (["#version: 0.2", "l o", "lo w</w>"], "low lo@@ w@@ e@@ r"),
        (["l o 120", "lo w</w> 80"], "low lo@@ w@@ e@@ r"),
        (["#version: 0.2"], "l@@ o@@ w l@@ o@@ w@@ e@@ r"),
    ],
    ids=["0.1", "0.2", "fastBPE", "no merges"],
)
def test_each_form_of_codes_splits_as_its_tool_does(tmp_path, codes, expected):
    bpe = Bpe.load(write(tmp_path / "codes", codes))
    assert bpe.segment("low lower") == expected.split()
    bpe.save(tmp_path / "again")
    assert Bpe.load(tmp_path / "again").segment("low lower") == expected.split()


def test_general_codes_split_as_the_paper_shows(data):
    (codes,) = (data / "general-bpe").glob("*codes*")
    assert Bpe.load(codes).segment("currency") == ["currency"]


def test_another_kind_of_file_is_refused_by_line(tmp_path):
    with pytest.raises(InputError, match="codes:2: not a BPE merge"):
        Bpe.load(write(tmp_path / "codes", ["a b", "a dog runs fast"]))


@pytest.mark.parametrize("lines", [[], ["a b c"], ["dog"]])
def test_too_little_text_learns_no_merge(lines):
    assert Bpe.learn(lines, 10).merges == ()
