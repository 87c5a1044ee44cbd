import random
import sys
from itertools import permutations
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF, TER

from mmtkit import analysis
from mmtkit.analysis.metrics import METRICS, SCORE_NAMES
from mmtkit.core import InputError, Metric, MmtkitError, read_lines
from mmtkit.core.word_splitter import WordSplitter
from tests.support import invoke, refusal, run_json, write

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
        (["A dog ￭.", "", ""], [], "mmtkit tokenize undo -s joiners"),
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


NAMES = ["bleu", "chrf", "ter"]
UNSPACED = [
    ("th tha tha_Thai tgt", "char", "สุนัขสีดำวิ่งเล่นในสวน"),
    ("lo", "char", "ໝາແລ່ນຢູ່ໃນສວນສາທາລະນະ"),
    ("km khm", "char", "ឆ្កែកំពុងរត់លេងនៅក្នុងសួន"),
    ("my mya ksw", "char", "ခွေးတစ်ကောင်ပြေးနေသည်"),
    ("bo dzo", "char", "ཁྱི་ཞིག་རྩྭ་ཐང་ལ་རྒྱུག་གི་འདུག"),
    ("ii", "char", "ꆈꌠꁱꂷꀋꁨꉬꀕꃅꄷ"),
    ("ryu", "char", "いんぐゎーがはーえーそーん"),
    ("zh cmn zho_Hant yue yue_Hant wuu nan hak cdo lzh", "zh", "一隻黑色嘅狗喺草地上面跑"),
]
UNSPACED_CASES = [(code, *rest) for codes, *rest in UNSPACED for code in codes.split()]

sentence = st.lists(st.sampled_from(["a", "A", "bc", "b-c", "1,5", "é!", "犬"]), max_size=9)
row = st.tuples(*[sentence.map(" ".join)] * 2, st.none() | sentence.map(" ".join))


@pytest.mark.parametrize(
    ("ours", "theirs", "by_sentence"),
    [
        (analysis.Bleu("en"), BLEU(), BLEU(effective_order=True)),
        (
            analysis.Bleu("zh", lowercase=True),
            BLEU(lowercase=True, tokenize="zh"),
            BLEU(lowercase=True, tokenize="zh", effective_order=True),
        ),
        (analysis.Bleu("jpn"), BLEU(trg_lang="ja"), BLEU(trg_lang="ja", effective_order=True)),
        (analysis.Chrf(), CHRF(), CHRF()),
        (analysis.Chrf(lowercase=True), CHRF(lowercase=True), CHRF(lowercase=True)),
        (analysis.Ter("en"), TER(), TER()),
        (analysis.Ter("cmn"), *[TER(normalized=True, asian_support=True)] * 2),
    ],
    ids=["bleu", "bleu-zh", "bleu-ja", "chrf", "chrf-lc", "ter", "ter-zh"],
)
@given(st.lists(row, min_size=1, max_size=5))
def test_any_text_scores_as_in_sacrebleu(ours, theirs, by_sentence, rows):
    """With empty lines, and sentences that lack a second reference."""
    hypotheses, *references = map(list, zip(*rows, strict=True))
    latin = "word " * (1 + str(references).count("犬"))  # so that the script is a spaced one
    hypotheses, references = [*hypotheses, latin], [[*lines, latin] for lines in references]
    found = ours.measure(hypotheses, *references)
    assert found.score.score == theirs.corpus_score(hypotheses, references).score
    assert found.score.signature == str(theirs.get_signature())
    assert found.total(found.statistics.sum(0).tolist()) == found.score.score
    assert found.sentences[:-1] == [
        by_sentence.sentence_score(output, [line for line in own if line is not None]).score
        for output, *own in rows
    ]


def test_real_outputs_score_as_in_sacrebleu(data):
    output, reference = (list(read_lines(data / "ted" / f"ted.{x}.eng")) for x in ("sys1", "ref"))
    for name, theirs, count in [("bleu", BLEU(), 1000), ("chrf", CHRF(), 500), ("ter", TER(), 50)]:
        ours = analysis.Scoring("en").metric(name).corpus(output[:count], reference[:count])
        assert ours.score == theirs.corpus_score(output[:count], [reference[:count]]).score


@pytest.mark.parametrize("name", NAMES)
def test_only_sacrebleus_public_names_are_used(name, monkeypatch):
    def public_only(self, attribute):
        caller = sys._getframe(1).f_globals["__name__"]
        assert not (attribute.startswith("_") and caller.startswith("mmtkit")), attribute
        return object.__getattribute__(self, attribute)

    for kind in (BLEU, CHRF, TER):
        monkeypatch.setattr(kind, "__getattribute__", public_only)
    metric = analysis.Scoring("en").metric(name)
    systems = {"a": metric.measure(OUTPUT, FIRST), "b": metric.measure(FIRST, FIRST)}
    assert analysis.compare(systems, resamples=100).systems[1].delta != 0


@pytest.mark.parametrize(("lang", "tokenizer", "line"), UNSPACED_CASES)
def test_unspaced_languages_are_scored_by_their_characters(lang, tokenizer, line):
    scoring, near = analysis.Scoring(lang), line[:-1]
    perfect = [scoring.metric(name).corpus([line], [line]).score for name in NAMES]
    assert perfect == pytest.approx([100, 100, 0])
    theirs, ours = BLEU(tokenize=tokenizer), scoring.metric("bleu").corpus([near], [line])
    assert ours.score == theirs.corpus_score([near], [[line]]).score > 80
    assert ours.signature == str(theirs.get_signature())
    assert 0 < scoring.metric("ter").corpus([near], [line]).score < 15


def test_ter_limits_an_unspaced_reference_and_not_a_runaway_output():
    with pytest.raises(InputError, match="Line 1 of the references has more than 1,000"):
        analysis.Ter("th").corpus(["แมว"], ["แมว" * 334])
    assert analysis.Ter("th").corpus(["แมว" * 334], ["หู"]).score > 100


def test_the_references_alone_choose_the_tokeniser():
    bleu, thai = analysis.Bleu("th"), ["สุนัขวิ่งเล่นกับ Alexander Hamilton"]
    assert "tok:char" in bleu.corpus(["a dog"], thai).signature
    assert "tok:13a" in bleu.corpus(thai, ["A sign here says 出口."]).signature
    assert "tok:none" in analysis.Bleu("th", tokenized=True).corpus(thai, thai).signature
    assert analysis.Ter("th").corpus(thai, thai).signature.endswith("|split:graphemes")


@pytest.mark.parametrize("lang", ["ko", "kor", "kor_Hang"])
def test_a_missing_korean_tokeniser_is_named_at_once(lang, monkeypatch):
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ko_mecab.MeCab", None)
    with pytest.raises(MmtkitError, match=r"pip install sacrebleu\[ko\]"):
        analysis.Bleu(lang)


def test_lines_under_four_tokens_score_0_and_chrf_is_named(tmp_path):
    lines = ["red car", "a big dog", "sky"]
    result = invoke(*score(tmp_path, lines, [lines], "--lang", "en"))
    assert result.stdout.startswith("BLEU = 0.00")
    assert "0 by its definition. Use chrF" in result.stderr
    lines.append("a very big dog")
    result = invoke(*score(tmp_path, lines, [lines], "--lang", "en"))
    assert (result.stdout[:13], result.stderr) == ("BLEU = 100.00", "")


@pytest.mark.parametrize("options", [[], ["--tokenized"], ["--protocol", "multi30k"]])
@pytest.mark.parametrize(
    ("lang", "line"),
    [
        ("de", "Ein Mädchen läuft über Äcker"),
        ("ja", "犬 が ボール で 遊ぶ"),
        ("cs", "Žlutý kůň běží domů"),
    ],
)
def test_composed_and_decomposed_accents_are_one_text(tmp_path, lang, line, options):
    flags = ["--lang", lang, *options, *(part for name in NAMES for part in ("--metric", name))]
    for output, reference in permutations([line, normalize("NFD", line)]):
        found = run_json(*score(tmp_path, [output], [[reference]], *flags))
        assert [found[name]["score"] for name in NAMES] == pytest.approx([100, 100, 0])


def test_the_protocol_knows_a_language_under_any_code(tmp_path):
    output, reference = ["L'homme court, dit-il."], ["L'enfant court, dit-il."]
    found = [
        run_json(*score(tmp_path, output, [reference], "--lang", lang, "--protocol", "multi30k"))
        for lang in ("fr", "fra_Latn")
    ]
    assert found[0] == found[1]


def test_without_its_check_bleu_refuses_nothing_that_a_model_writes(caplog):
    class Unchecked(analysis.Bleu):
        def check(self, hypotheses, references):
            pass

    for output in (["a@@ b"] * 3, ["a\tb"] * 3, ["</seg>"] * 3, [""] * 3):
        assert Unchecked("en").corpus(output, FIRST, [None, *SECOND[1:]]).score < 5
    assert not caplog.text


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        (["--comet-model", "x"], "--comet-model"),
        (["--device", "cpu"], "--device"),
        (["--source", "x"], "--source"),
        (["--metric", "comet", "--source", "x", "--lowercase"], "--lowercase"),
    ],
)
def test_an_option_without_effect_is_refused(tmp_path, options, flag):
    assert f"{flag} has no effect" in refusal(
        *score(tmp_path, OUTPUT, [FIRST], "--lang", "en", *options)
    )


def test_words_are_split_as_sacrebleu_splits_whole_lines():
    parts = [*"aé5.,-&'(\t\n\xa0    ", "<skipped>", "&amp;", "&quot;"]
    rng, ours = random.Random(0), WordSplitter("en", tokenized=False, lowercase=False)
    for _ in range(2000):
        line = "".join(rng.choices(parts, k=rng.randrange(20)))
        assert ours(line) == ours.sacrebleu.tokenizer(line.rstrip()).split()


def test_each_metric_has_the_name_that_files_of_scores_are_checked_by():
    classes = {name: getattr(analysis, name.capitalize()) for name in METRICS}
    assert {name: metric.name for name, metric in classes.items()} == SCORE_NAMES
