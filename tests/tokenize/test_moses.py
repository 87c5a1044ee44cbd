import random

import pytest
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from mmtkit.core import InputError, read_lines, words
from mmtkit.core.text import compose
from mmtkit.tokenize import Moses, Normalize, Pipeline, multi30k_steps, parse_step, segment_lines


@pytest.mark.parametrize("lang", ["en", "de", "fr"])
def test_multi30k_tokenised_files_are_reproduced(data, lang):
    pipeline, same = Pipeline(multi30k_steps(lang)), []
    for split in ("train", "val", "test2016"):
        ours = segment_lines(pipeline, read_lines(data / "multi30k" / f"{split}.{lang}"))
        theirs = read_lines(data / "multi30k-tok" / f"{split}.{lang}")
        same += [a == b for a, b in zip(ours, theirs, strict=True)]
    assert sum(same) / len(same) >= 0.99


@pytest.mark.parametrize("escape", [False, True])
@pytest.mark.parametrize(
    ("lang", "text"),
    [
        ("en", 'The man\'s dog (brown) says "hi" & runs.'),
        ("en", "Meet at 5:30 and/or later, for $3.50."),
        ("en", "One reads “stop”, and another “go” here."),
        ("fr", "L'homme qu'elle aime court."),
        ("de", "Wie geht's? „Gut“, sagt er."),
    ],
)
def test_ordinary_text_comes_back(lang, text, escape):
    moses = Moses(lang, escape=escape)
    assert moses.join(moses.segment(text)) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one\x01two", ["one", "two"]),
        ("1\xa0000", ["1", "000"]),
        ("cafe\u0301", ["café"]),
        ("man’s", ["man", "'s"]),
    ],
)
def test_the_traps_of_sacremoses_are_avoided(text, expected):
    assert Pipeline([Normalize("en"), Moses("en")]).segment(text) == expected


def test_an_unknown_language_is_refused():
    with pytest.raises(InputError, match="no rules for the language 'english'"):
        Moses("english")


# Each sign that a rule of sacremoses reads, beside words that are plain or that end no sentence.
PARTS = [*"aZés5٣猫.,'`-\"&%:()«…_", *"    ", "Mr", "No", "...", "U.S.", "कि"]
_rng = random.Random(0)
LINES = ["".join(_rng.choices(PARTS, k=_rng.randrange(24))) for _ in range(1000)]


@pytest.mark.parametrize("step", ["moses:en", "moses-escaped:fr", "moses:de"])
def test_any_line_is_split_as_sacremoses_splits_it_whole(step):
    ours = parse_step(step)
    theirs = MosesTokenizer(ours.lang)
    for line in LINES:
        assert ours.segment(line) == theirs.tokenize(line, escape=ours.escape)


def test_sacremoses_leaves_each_of_its_letters_alone():
    letters = words(" ".join(MosesTokenizer.IsAlnum))
    assert MosesTokenizer("en").tokenize(" ".join(letters)) == letters


@pytest.mark.parametrize("lang", ["en", "de"])
def test_any_line_is_normalised_as_by_sacremoses(lang):
    ours, theirs = Normalize(lang), MosesPunctNormalizer(lang)
    for line in LINES:
        assert ours.segment(line) == theirs.normalize(compose(line)).split()
