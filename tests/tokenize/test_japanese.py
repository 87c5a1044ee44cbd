import shutil

import ipadic
import pytest

from mmtkit.core import InputError, read_lines
from mmtkit.core.lines import MAX_LINE_BYTES
from mmtkit.tokenize import KyTea, MeCab


def test_mecab_splits_words():
    assert MeCab().segment("犬が走る。") == ["犬", "が", "走る", "。"]


def test_mecab_loses_nothing_after_nul_and_makes_no_token_of_a_space():
    assert MeCab().segment("犬\x00猫\u3000鳥\xa0馬") == ["犬", "猫", "鳥", "馬"]


def test_voicing_marks_are_composed_and_kept():
    assert MeCab().segment("犬か\u3099走る")[1] == "が"


@pytest.mark.parametrize(
    "text", ["男性がNew Yorkで走る。", "T-shirtを着た3.5歳の子供。", "Route 66とA4の紙"]
)
def test_only_latin_words_stay_apart(text):
    assert MeCab().join(MeCab().segment(text)) == text


def test_mecab_takes_the_longest_line_allowed():
    text = "犬が走る。" * (MAX_LINE_BYTES // 15)
    assert "".join(MeCab().segment(text)) == text


def test_a_dictionary_folder_is_used_or_refused(tmp_path):
    (tmp_path / "my dictionary").symlink_to(ipadic.DICDIR)
    assert MeCab(tmp_path / "my dictionary").segment("犬が") == ["犬", "が"]
    with pytest.raises(InputError, match="not a compiled UTF-8 MeCab dictionary"):
        MeCab(tmp_path)


def test_kytea_reproduces_its_corpus_from_a_path_with_a_space(data, tmp_path):
    kytea = KyTea(shutil.copy(data / "kytea" / "tanaka.mod", tmp_path / "my model"))
    lines = list(read_lines(data / "tanaka-enja" / "test.ja"))
    assert sum(kytea.segment(line.replace(" ", "")) == line.split() for line in lines) == 459
    assert all(" " not in token for token in kytea.segment(" 犬 が\u3000走る New York "))
    assert kytea.segment("") == []


def test_a_file_that_is_no_kytea_model_is_refused(tmp_path):
    (tmp_path / "model").write_text("something else")
    with pytest.raises(InputError, match="not a KyTea model"):
        KyTea(tmp_path / "model")
