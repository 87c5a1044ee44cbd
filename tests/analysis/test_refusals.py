"""Tables and mismatched tokenisation are refused. Real corpora and weak models are not."""

import random
from itertools import islice

import pytest

from mmtkit import analysis
from mmtkit.core import InputError, read_lines
from mmtkit.core.score_checks import check_texts
from tests.support import refusal, run, run_json, write

RAW = [
    "A dog runs, and a cat sleeps.",
    "Two men talk.",
    "A girl jumps into the lake.",
    "Someone is cooking.",
    "The band plays on a stage.",
]
TOKENISED = [line.replace(".", " .").replace(",", " ,") for line in RAW]
JAPANESE = ["犬 が 草 の 上 を 走っ て いる 。", "男性 が 本 を 読む 。"]
THAI = ["สุนัข วิ่ง เล่น ใน สวน", "แมว นอน หลับ อยู่ บน โต๊ะ"]


def unspaced(lines):
    return [line.replace(" ", "") for line in lines]


def score(tmp_path, output, reference, *options):
    files = write(tmp_path / "output", output), "--ref", write(tmp_path / "ref", reference)
    return ["analysis", "score", *files, *options]


def head(path, count=1000):
    return list(islice(read_lines(path), count))


@pytest.mark.parametrize("separator", ["\t", " ||| ", ",", ";", "|"])
def test_a_table_is_refused_on_either_side(tmp_path, separator):
    table = [f'{n}.jpg{separator}"{line}"' for n, line in enumerate(RAW)]
    for name, files in {"ref": (RAW, table), "output": (table, RAW)}.items():
        message = refusal(*score(tmp_path, *files, "--lang", "en"))
        assert f"{tmp_path / name} are a table of several columns" in message


@pytest.mark.parametrize("name", ["bleu", "chrf", "ter"])
def test_a_table_is_refused_in_python(name):
    with pytest.raises(InputError, match="references of set 2 are a table"):
        analysis.Scoring("en").metric(name).corpus(RAW, RAW, [f"1\t{line}" for line in RAW])


def test_hindi_visual_genome_is_a_table_and_its_column_is_text(data, tmp_path):
    table = head(data / "hindi-visual-genome" / "hindi-visual-genome-test.txt")
    hindi = [line.split("\t")[6] for line in table]
    assert "several columns" in refusal(*score(tmp_path, hindi, table, "--lang", "hi"))
    tidy = [line.replace(" ।", "।").replace(" .", ".") for line in hindi]
    assert tidy != hindi
    for texts in [(tidy, hindi), (hindi, tidy)]:
        assert run_json(*score(tmp_path, *texts, "--lang", "hi"))["bleu"]["score"] > 95


def test_a_stray_tab_is_a_space(tmp_path):
    for lines in (RAW, RAW[:1]):
        tabbed = [lines[0].replace(" ", "\t", 1), *(f"{line}\t" for line in lines[1:])]
        found = run_json(*score(tmp_path, lines, tabbed, "--lang", "en"))
        assert found["bleu"]["score"] == pytest.approx(100)


@pytest.mark.parametrize(
    "options", [[], ["--tokenized"], ["--metric", "ter"], ["--metric", "chrf"]]
)
@pytest.mark.parametrize(
    ("lang", "raw", "tokenised"),
    [("en", RAW, TOKENISED), ("ja", unspaced(JAPANESE), JAPANESE), ("th", unspaced(THAI), THAI)],
    ids=["en", "ja", "th"],
)
def test_raw_text_is_not_scored_against_tokenised(tmp_path, lang, raw, tokenised, options):
    options = ["--lang", lang, *options]
    assert "references are tokenised" in refusal(*score(tmp_path, raw, tokenised, *options))
    assert "hypotheses are tokenised" in refusal(*score(tmp_path, tokenised, raw, *options))
    run(*score(tmp_path, tokenised, tokenised, *options))


def test_tokenised_text_that_is_scored_as_raw_is_pointed_out(caplog):
    analysis.Bleu("en", tokenized=True).corpus(TOKENISED, TOKENISED)
    analysis.Bleu("en").corpus(RAW, RAW)
    assert not caplog.text
    analysis.Bleu("en").corpus(TOKENISED, TOKENISED)
    assert "looks tokenised" in caplog.text


@pytest.mark.parametrize(
    ("raw", "tokenised"),
    [
        *((f"multi30k/test2016.{x}", f"multi30k-tok/test2016.{x}") for x in ("en", "de", "fr")),
        ("multi30k/val.de", "multi30k-tok/test2016.de"),  # not even the same sentences
        ("flickr30k-ja/test2016.ja", "tanaka-enja/train.ja"),
    ],
)
def test_real_tokenised_references_are_recognised(data, raw, tokenised):
    with pytest.raises(InputError, match="references are tokenised"):
        analysis.Chrf().corpus(head(data / raw), head(data / tokenised))


def test_no_real_corpus_is_refused_against_more_of_itself(data):
    paths = [p for end in ("en", "de", "fr", "ja", "eng") for p in data.glob(f"*/**/*.{end}")]
    quick = [path for path in paths if path.stat().st_size < 500_000]
    assert len(quick) > 50
    for path in [*quick, data / "multi30k" / "train.de"]:  # which has a tab
        lines = analysis.read_output(path)
        for size in (1, 3, 20, min(500, len(lines) // 2)):
            check_texts(lines[:size], [lines[size : 2 * size]])


@pytest.mark.parametrize(
    "name",
    ["multi30k/val.de", "multi30k-tok/val.de", "tanaka-enja/val.ja", "flickr30k-ja/train.ja"],
)
def test_a_weak_model_that_glues_or_scatters_words_is_scored(data, name):
    references, rng = head(data / name, 100), random.Random(0)
    text = " ".join(references).replace(".", " .").replace(",", " ,")
    tokens = list(text.replace(" ", "")) if name.endswith("ja") else text.split()
    for _ in range(40):
        favourites = [*rng.sample(tokens, rng.randint(1, 8)), "."]
        glue, end = rng.choice(["", " "]), rng.choice([".", " ."])
        outputs = [glue.join(rng.choices(favourites, k=12)) + end for _ in references]
        check_texts(outputs, [references])


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ('<s id="{}">{}</s>', "markup"),
        ('{{"id": {}, "de": "{}"}}', "JSON"),
        ("{}.jpg {}", "picture"),
    ],
)
def test_sentences_in_any_other_wrapping_are_refused(form, cause):
    wrapped = [form.format(number, line) for number, line in enumerate(RAW)]
    with pytest.raises(InputError, match=cause):
        analysis.Bleu("en").corpus(wrapped, wrapped)
