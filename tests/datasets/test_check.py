import json

import pytest

from mmtkit import Corpus, datasets
from tests.support import invoke, refusal, run, run_json, write


def test_the_figures_of_a_small_corpus(scenes, tmp_path):
    a, b, c = (f"images/{name}" for name in scenes.val.images[:3])
    write(tmp_path / "train.en", ["a dog", "a  dog", "", "one small cat", "a bird", ""])
    write(tmp_path / "train.de", ["Hund", "Hund", "leer", "Katze", "Hund"])
    write(tmp_path / "train.images", [a, f"{a}#2", "images/unneeded", b, c])
    write(tmp_path / "train.tok.en", ["another corpus"])
    other = Corpus.from_columns({"en": ["a bird", ""]}, scenes.val.images[:2])
    other.write(tmp_path / "val")
    command = ["datasets", "check", tmp_path / "train", "--features", scenes.store.folder]
    found = run_json(*command, "--against", tmp_path / "val")
    assert list(found["columns"]) == ["de", "en", "images"]
    english = found["columns"]["en"]
    assert (english["lines"], english["empty"], english["repeated"]) == (5, 1, 1)
    assert english["words"] == {"min": 2, "mean": 2.25, "max": 3}
    assert (found["rows"], found["duplicate_rows"], found["missing_images"]) == (5, 1, 0)
    assert found["overlap"] == {str(tmp_path / "val"): {"en": 1, "images": 3}}
    assert "train.en: 1 empty, first line 3" in run(*command)

    write(tmp_path / "train.images", [a, a, b, "images/lost.jpg", ""])
    result = invoke(*command, "--json")
    assert (result.exit_code, json.loads(result.stdout)["missing_images"]) == (1, 2)
    assert "train.images:4: no image 'images/lost.jpg'" in result.stderr
    write(tmp_path / "train.images", [name.replace("images/", "uploads/") for name in [a] * 5])
    found = json.loads(invoke(*command, "--against", tmp_path / "val", "--json").stdout)
    assert (found["missing_images"], found["overlap"][str(tmp_path / "val")]["images"]) == (4, 0)
    assert "There is no file" in refusal("datasets", "check", tmp_path / "trian")


@pytest.mark.parametrize(
    "prefix", ["multi30k/train", "flickr30k-ja/train", "tanaka-enja/train", "multi30k-tok/val"]
)
def test_real_corpora_show_no_sign_of_misalignment(data, prefix):
    found = datasets.check_corpus(data / prefix)
    assert not found.faults
    assert not [warning for warning in found.warnings if "Misaligned" in warning]


@pytest.mark.parametrize(("prefix", "lang"), [("multi30k/val", "de"), ("flickr30k-ja/train", "ja")])
def test_a_lost_line_is_located_even_where_the_counts_agree(data, tmp_path, prefix, lang):
    corpus = Corpus.read(data / prefix, ["en", lang])
    lines = corpus[lang]
    write(tmp_path / "a.en", corpus["en"])
    write(tmp_path / f"a.{lang}", lines[:400] + lines[401:])
    found = datasets.check_corpus(tmp_path / "a", ["en", lang])
    assert "the same number of lines" in found.faults[0]
    assert "From about line 401" in found.warnings[0]
    write(tmp_path / f"a.{lang}", [*lines[:400], *lines[401:700], "surplus", *lines[700:]])
    found = datasets.check_corpus(tmp_path / "a", ["en", lang])
    assert (found.faults, len(found.warnings)) == ([], 1)
    assert "N-1" in found.warnings[0]


def test_independent_captions_are_not_taken_for_translations(data):
    (warning,) = datasets.check_corpus(data / "multi30k-captions/val").warnings
    assert "may not be translations" in warning
