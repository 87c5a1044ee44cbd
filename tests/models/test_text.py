"""How a trained model reads and writes text."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus, models
from mmtkit.core.text import compose
from mmtkit.tokenize import step_name
from tests.support import SCRIPTS, TINY, invoke, refusal, run

PAIRS = {"en": ["a café sells glasses .", "a class , a lass ."] * 3, "de": ["ein Café", "Maß"] * 3}


def train(out, texts=PAIRS, settings=None, **options):
    src, tgt = texts
    valid = Corpus.from_columns({src: ["a"], tgt: ["a"]})
    settings = TINY | {"max_steps": 1, "beam": 1} | (settings or {})
    options |= {"src": src, "tgt": tgt, "settings": settings, "out": out}
    return models.train(Corpus.from_columns(texts), valid, **options)


@pytest.fixture(scope="module", params=[{}, {"merges": 0}, {"joint_vocabulary": False}], ids=str)
def default(request, tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("default"), settings=request.param)
    return folder


@pytest.fixture(scope="module")
def tokenized(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("tokenized"), tokenized=True)
    return folder


@pytest.fixture(scope="module")
def sides(default):
    return models.load(default).tokenizers


@given(line=st.text("".join(SCRIPTS) + "@￭␣▁<>") | st.text())
def test_a_default_model_can_write_any_line(sides, line):
    assert [side.decode(side.encode(line)) for side in sides] == [compose(line)] * 2


@pytest.mark.parametrize("lang", ["en", "deu"])
def test_the_commands_split_and_join_as_the_model_does(default, lang):
    flags, text = ["--model", default, "--lang", lang], "\n".join([*SCRIPTS, "", "<unk> @@", ""])
    split = run("tokenize", "apply", *flags, stdin=text)
    assert "<unk>" not in split
    assert run("tokenize", "undo", *flags, stdin=split) == text


def test_the_commands_refuse_what_they_cannot_tell(tokenized):
    apply = ["tokenize", "apply", "--model", tokenized]
    assert "Choose en or de" in refusal(*apply, "--lang", "fr", stdin="")
    assert "--model with --lang" in refusal(*apply, stdin="")
    assert "either -s" in refusal(*apply, "--lang", "en", "-s", "lower", stdin="")
    own = "-o", tokenized / "source.vocabulary.json", "--force"
    assert "both an input and the output" in refusal(*apply, "--lang", "en", *own, stdin="")


def test_a_default_model_learns_to_write_each_script(tmp_path):
    texts = {"en": [f"line {n}" for n in "abcdefghijklmno"] * 8, "xx": SCRIPTS * 8}
    model = train(tmp_path, texts, {"max_steps": 250, "dropout": 0})
    assert model.translate(texts["en"][:15]) == SCRIPTS


@pytest.mark.parametrize("preset", ["hirasawa", "wu2021"])
def test_a_papers_preset_keeps_its_steps(tmp_path, preset):
    model = train(tmp_path, {"en": PAIRS["en"], "ja": ["犬"] * 6}, preset=preset)
    steps = [list(map(step_name, side.segmenter.steps)) for side in model.tokenizers]
    assert steps == [["normalize:en", "moses:en", "bpe"], ["mecab", "bpe"]]


def test_whole_words_and_adaptation_work_with_the_default_steps(tmp_path):
    assert train(tmp_path / "whole", settings={"merges": 0}).target.segment("Maß") == ["Maß"]
    assert len(train(tmp_path / "general").source.segment("salsa")) > 1
    domain = {"eng": ["salsa, salsa"], "deu": ["Salsa"]}
    adapted = train(tmp_path / "adapted", domain, init=tmp_path / "general", adapt_min_count=2)
    assert adapted.source.segment("salsa") == ["salsa"]


def test_a_piece_that_the_vocabulary_lacks_is_split_and_a_letter_is_unknown(tmp_path):
    texts = {"en": ["glasses glasses class class s"], "de": ["cq lq aq sq eq"]}
    assert train(tmp_path, texts, tokenized=True).source.segmenter.segment("classes")[1] == "lasses"
    split = run("tokenize", "apply", "--model", tmp_path, "--lang", "en", stdin="classes 犬")
    assert split == "c@@ l@@ a@@ s@@ s@@ e@@ s <unk>\n"


def test_decomposed_accents_are_the_same_text(tokenized, tmp_path):
    decomposed = {k: [unicodedata.normalize("NFD", x) for x in v] for k, v in PAIRS.items()}
    model, other = models.load(tokenized), train(tmp_path, decomposed, tokenized=True)
    assert other.describe() == model.describe()
    assert model.source.encode(decomposed["en"][0]) == model.source.encode(PAIRS["en"][0])


def translated(folder, text):
    result = invoke("models", "translate", folder, stdin=text)
    assert len(result.stdout.splitlines()) == len(text.splitlines())
    return [line for line in result.stderr.splitlines() if line.startswith("Lines with")]


def test_unfamiliar_lines_are_translated_and_counted(default, caplog):
    assert translated(default, "a glass\n") == []
    (notice,) = translated(default, "a glass\na 🐕\nСобака\nMaß\n")
    assert ": 3. The first is standard input:2" in notice
    caplog.clear()
    models.load(default).translate(["a glass", "a 🐕"])
    assert ": 1. The first is sentences:2" in caplog.text


def test_raw_text_and_unknown_tokens_are_counted_for_a_tokenised_model(tokenized):
    raw, unknown = translated(tokenized, "a class .\na class.\n犬\n")
    assert ("raw text" in raw, "input:2" in raw) == (True, True)
    assert ("unknown" in unknown, "input:3" in unknown) == (True, True)


def test_no_translation_is_only_a_mark(default):
    model = models.load(default, beam=2)
    weight, _ = model.network.output_layer()
    marks = model.target.vocabulary.encode(["￭", "␣", "￭@@"])
    model.network.logits = lambda x: (x @ weight.T).index_fill(-1, x.new_tensor(marks).long(), 50)
    assert all(model.translate(["a glass"]))
