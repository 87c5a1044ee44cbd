import os
import pickle
import shutil
from collections import Counter
from contextlib import closing
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.core import InputError, Segmenter, words
from mmtkit.tokenize import (
    Bpe,
    Pipeline,
    SentencePiece,
    map_lines,
    parallel,
    parse_step,
    segment_lines,
    word_cache,
)
from tests.support import SCRIPTS

TEXT = ["A dog runs on the grass.", "Two dogs run.", "犬が草の上を走る。"] * 5
PIECES = SentencePiece.learn(TEXT, 60)
SEGMENTERS = [
    *map(parse_step, ["lower", "normalize:de", "moses:en", "moses-escaped:fr", "mecab"]),
    Bpe.learn(TEXT, 20),
    PIECES,
    Pipeline(["moses:en", Bpe.learn(TEXT, 20)], protected=["[MASK]"]),
]


class Reverse:
    def segment(self, text):
        return text.split()[::-1]

    def join(self, tokens):
        return " ".join(tokens[::-1])


@pytest.mark.parametrize("segmenter", SEGMENTERS, ids=lambda s: type(s).__name__)
@given(text=st.text(st.characters(codec="utf-8")))
def test_no_token_is_empty_or_holds_a_space(segmenter, text):
    assert isinstance(segmenter, Segmenter)
    tokens = segmenter.segment(text)
    assert all(words(token) == [token] for token in tokens)
    assert "\n" not in segmenter.join(tokens)


@given(st.lists(st.sampled_from(["dog", "<s>", "</s>", "<unk>", "猫", "が", "①"])))
def test_sentencepiece_keeps_unseen_text_and_marker_lookalikes(parts):
    assert PIECES.join(PIECES.segment(" ".join(parts))) == " ".join(parts)


@pytest.mark.parametrize("subwords", [Bpe(), PIECES], ids=["bpe", "sentencepiece"])
def test_protected_tokens_pass_every_step(subwords):
    pipeline = Pipeline(["lower", "moses:en", subwords], protected=["[MASK_C]"])
    tokens = pipeline.segment("A [MASK_C] dog is [MASK_C].")
    assert tokens.count("[MASK_C]") == 2
    assert pipeline.join(tokens) == "a [MASK_C] dog is [MASK_C]."


def test_an_undeclared_marker_is_ordinary_text():
    assert Pipeline(["moses:en"]).segment("[MASK]") == ["[", "MASK", "]"]


def test_a_saved_pipeline_can_be_moved(tmp_path):
    pipeline = Pipeline(SEGMENTERS)
    pipeline.save(tmp_path / "saved")
    loaded = Pipeline.load(shutil.move(tmp_path / "saved", tmp_path / "moved"))
    line = "Two [MASK] dogs' 犬が run."
    assert loaded.segment(line) == pipeline.segment(line)


def test_a_users_step_is_loaded_only_from_a_module_that_they_name(tmp_path):
    Pipeline([Reverse()]).save(tmp_path / "saved")
    with pytest.raises(InputError, match="--user-module"):
        Pipeline.load(tmp_path / "saved")
    loaded = Pipeline.load(tmp_path / "saved", user_modules=[Reverse.__module__])
    assert loaded.segment("a b") == ["b", "a"]


def test_several_processes_keep_the_order(monkeypatch):
    monkeypatch.setattr(parallel, "LINES_BEFORE_WORKERS", 10)
    monkeypatch.setattr(parallel, "SECONDS_BEFORE_WORKERS", 0)
    monkeypatch.setattr(parallel, "LINES_PER_TASK", 7)
    pipeline = Pipeline(["mecab", Bpe.learn(TEXT, 20), PIECES])

    def signed(line):
        return f"{os.getpid()}\t{pipeline.segment(line)}"

    def line(number):
        return f"犬が{number}匹" if number % 9 else ""

    # The input has no end, since a worker gets no task until it has started.
    by_process = Counter()
    with closing(map_lines(signed, map(line, count()), 2)) as results:
        for number, result in enumerate(results):
            process, tokens = result.split("\t")
            assert tokens == str(pipeline.segment(line(number)))
            by_process[process] += 1
            if len(by_process) == 2 and min(by_process.values()) > 200:
                break
            assert number < 10**6
    lines = list(map(line, range(200)))
    assert list(segment_lines(pipeline, lines, 2)) == list(segment_lines(pipeline, lines, 1))


@pytest.mark.parametrize("step", ["joiners", "moses:en"])
def test_a_full_cache_of_words_and_a_copy_split_alike(step, monkeypatch):
    expected = list(map(Pipeline([step, Bpe.learn(TEXT, 20)]).segment, SCRIPTS))
    monkeypatch.setattr(word_cache, "MAX_WORDS", 3)
    pipeline = Pipeline([step, Bpe.learn(TEXT, 20)])
    for used in (pipeline, pipeline, pickle.loads(pickle.dumps(pipeline))):
        assert list(map(used.segment, SCRIPTS)) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda: Pipeline(["lower"]).segment(["A b"]),
        lambda: list(segment_lines(Pipeline(), "A dog", 1)),
        lambda: Bpe.learn("one string", 10),
        lambda: Bpe.learn(["a", float("nan")], 10),
        lambda: SentencePiece.learn("one string", 10),
    ],
)
def test_a_wrong_type_is_refused_by_its_argument(call):
    with pytest.raises(InputError, match=r"^(text|lines)\S* must be"):
        call()
