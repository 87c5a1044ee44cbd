import pickle
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.core import InputError, read_lines
from mmtkit.tokenize import Bpe, Pipeline, adapt_pipeline
from tests.support import refusal, run, write

GENERAL = Bpe([("a", "b"), ("ab", "c</w>"), ("@", "@</w>")])
word_lists = st.lists(st.text("abc@#", min_size=1, max_size=4), max_size=30)


def test_multi30k_words_become_whole_and_rarer_ones_split_as_before(data, tmp_path):
    codes, text = data / "general-bpe/bpe50k.codes", data / "multi30k-tok/train.en"
    run("tokenize", "adapt", codes, text, "--min-count", 20, "-o", tmp_path / "new")
    general, adapted = Bpe.load(codes), Bpe.load(tmp_path / "new")
    wanted = "blond shirtless middle-aged"
    assert all(len(general.segment(word)) > 1 for word in wanted.split())
    assert run("tokenize", "apply", "-s", f"bpe:{tmp_path / 'new'}", stdin=wanted) == f"{wanted}\n"
    for word, count in Counter(" ".join(read_lines(text)).split()).items():
        assert adapted.segment(word) == ([word] if count >= 20 else general.segment(word))


@given(word_lists, word_lists, st.integers(1, 3))
def test_only_frequent_words_change_and_all_come_back(domain, others, min_count):
    adapted = GENERAL.adapt([" ".join(domain)], min_count)
    for word in domain + others:
        pieces = adapted.segment(word)
        assert adapted.join(pieces) == word
        if domain.count(word) < min_count:
            assert pieces == GENERAL.segment(word)
        elif not word.endswith("@@"):
            assert pieces == [word]


def test_whole_words_survive_saving_workers_and_a_second_adaptation(tmp_path):
    odd = ["#whole-words:", "#version:", "cab"]
    adapted = GENERAL.adapt(odd, 1).adapt(["bac"], 1)
    Pipeline([adapted]).save(tmp_path / "saved")
    for copy in (Pipeline.load(tmp_path / "saved"), pickle.loads(pickle.dumps(adapted))):
        assert copy.segment(" ".join([*odd, "bac"])) == [*odd, "bac"]
        assert copy.segment("cabb") == GENERAL.segment("cabb")


def test_a_pipeline_counts_the_words_that_its_bpe_will_see():
    adapted = adapt_pipeline(Pipeline(["lower", "moses:en", GENERAL]), ["Cab, cab."], 2)
    assert adapted.segment("CAB!") == ["cab", "!"]
    with pytest.raises(InputError, match="Only BPE"):
        adapt_pipeline(Pipeline(["lower"]), ["cab"], 1)


def test_the_general_codes_are_never_replaced(tmp_path):
    GENERAL.save(codes := tmp_path / "codes")
    text = write(tmp_path / "text", ["cab"])
    message = refusal("tokenize", "adapt", codes, text, "--min-count", 1, "-o", codes, "--force")
    assert "both an input and the output" in message
