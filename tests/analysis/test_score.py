import pytest
from sacrebleu.metrics import BLEU, CHRF, TER

from mmtkit import analysis
from mmtkit.core import InputError, Metric, read_lines
from tests.support import refusal, run_json, write

OUTPUT = ["A dog runs on the grass.", "Two men sit on a bench, talking.", ""]
FIRST = ["A dog is running on the grass.", "Two men sit on a bench and talk.", "A cat."]
SECOND = ["The dog runs on the lawn.", "two men are on a bench, talking.", "One cat."]


def score(tmp_path, output, references, *options):
    paths = [write(tmp_path / f"ref{n}", lines) for n, lines in enumerate(references)]
    flags = [part for path in paths for part in ("--ref", path)]
    return ["analysis", "score", write(tmp_path / "output", output), *flags, *options]


@pytest.mark.parametrize("references", [[FIRST], [FIRST, SECOND]], ids=["one", "two"])
@pytest.mark.parametrize(
    ("name", "options", "theirs"),
    [
        ("bleu", [], BLEU()),
        ("bleu", ["--tokenized", "--lowercase"], BLEU(tokenize="none", lowercase=True)),
        ("chrf", [], CHRF()),
        ("ter", [], TER()),
    ],
)
def test_scores_and_signatures_are_sacrebleus(tmp_path, references, name, options, theirs):
    ours = run_json(
        *score(tmp_path, OUTPUT, references, "--lang", "en", "--metric", name, *options)
    )
    assert ours[name]["score"] == theirs.corpus_score(OUTPUT, references).score
    assert ours[name]["signature"] == str(theirs.get_signature())


@pytest.mark.parametrize("lang", ["ja", "ja_JP", "JA"])
def test_japanese_is_split_into_words(lang):
    output, reference = ["茶色い犬が草の上を走っている。"], ["黒い犬が草の上を走っている。"]
    bleu = analysis.Bleu(lang).corpus(output, reference)
    assert "ja-mecab" in bleu.signature
    assert bleu.score > 50
    assert analysis.Ter(lang).corpus(output, reference).score < 50


def test_the_multi30k_protocol_equals_scoring_its_tokenised_files(data, tmp_path):
    def bleu(corpus, *options):
        reference = list(read_lines(data / corpus / "val.de"))
        output = [line if n % 2 else reference[n - 1] for n, line in enumerate(reference)]
        return run_json(*score(tmp_path, output, [reference], "--lang", "de", *options))["bleu"]

    raw, tokenised = bleu("multi30k", "--protocol", "multi30k"), bleu("multi30k-tok", "--tokenized")
    assert raw["score"] == pytest.approx(tokenised["score"], abs=0.01)
    assert raw["signature"].endswith("protocol:multi30k")


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        (FIRST[:2], [], "output has 2"),
        (["A do@@ g", "", ""], [], "mmtkit tokenize undo -s bpe"),
        (["▁A ▁dog", "", ""], ["--protocol", "multi30k"], "undo -s sentencepiece"),
        (["a dog &apos;s", "", ""], ["--protocol", "multi30k"], "tokenised already"),
        (["a " * 400, "", ""], ["--metric", "ter"], "Line 1 has more than 300 words"),
    ],
)
def test_misleading_input_is_refused(tmp_path, output, options, message):
    assert message in refusal(*score(tmp_path, output, [FIRST], "--lang", "en", *options))


@pytest.mark.parametrize("name", ["bleu", "chrf", "ter"])
def test_lists_of_unequal_length_are_refused(name):
    metric = analysis.Scoring("en").metric(name)
    assert isinstance(metric, Metric)
    with pytest.raises(InputError, match="same length"):
        metric.corpus(OUTPUT[:2], FIRST)


def test_decomposed_accents_score_as_in_sacrebleu_with_the_cause_named(caplog):
    assert analysis.Chrf().corpus(["la\u0308uft"], ["läuft"]).score < 100
    assert "decomposed accents" in caplog.text
