import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit.core import InputError, Segmenter, words
from mmtkit.tokenize import Bpe, Pipeline, SentencePiece, parallel, parse_step, segment_lines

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
    monkeypatch.setattr(parallel, "LINES_PER_TASK", 7)
    pipeline = Pipeline(["mecab", Bpe.learn(TEXT, 20), PIECES])
    lines = [f"犬が{number}匹" if number % 9 else "" for number in range(200)]
    assert list(segment_lines(pipeline, lines, 2)) == list(segment_lines(pipeline, lines, 1))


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
