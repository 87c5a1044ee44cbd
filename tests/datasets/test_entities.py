"""The sentences here are made up, in the two data sets' formats."""

import pytest

from mmtkit import Corpus
from mmtkit.core import image_id
from mmtkit.datasets.entities import _nearest, without_markup
from mmtkit.tokenize import Moses
from tests.support import invoke, read, refusal, write

ANIMALS = {"dog": "犬", "cat": "猫", "horse": "馬", "sheep": "羊", "elephant": "象"}
IMAGES = {"train": ["1.jpg", "2.jpg"], "val": ["3.jpg"], "test2016": ["4.jpg"]}


@pytest.fixture
def folder(tmp_path):
    """Multi30k's sentence is caption N + 1 of image N."""
    english = [f"[/EN#7/animals/other A {a}] is n't on [/EN#0/notvisual it] ." for a in ANIMALS]
    japanese = [
        f"2:[/EN#0/notvisual それ]に1:[/EN#7/animals {a}]はいない。" for a in ANIMALS.values()
    ]
    for name, lines in {"entities/Sentences": english, "jp/Sentences_jp_v2": japanese}.items():
        (tmp_path / name).mkdir(parents=True)
        for number in "1234":
            write(tmp_path / name / f"{number}.txt", lines)
    for split, names in IMAGES.items():
        sentences = [f"A {list(ANIMALS)[int(name[0])]} isn't on it." for name in names]
        Corpus.from_columns({"en": sentences}, names).write(tmp_path / "multi30k" / split)
    return tmp_path


def command(folder, *flags):
    inputs = {"--english": "entities", "--japanese": "jp", "--multi30k": "multi30k", "-o": "out"}
    return "datasets", "entities", *(x for k, v in inputs.items() for x in (k, folder / v)), *flags


def animals(folder, split):
    corpus = Corpus.read(folder / "out" / split, ["en", "ja"])
    found = [line.split()[1] for line in corpus["en"]]
    assert corpus["en"] == [f"A {name} is n't on it ." for name in found]
    assert corpus["ja"] == [f"それに{ANIMALS[name]}はいない。" for name in found]
    return [f"{image[0]}{name}" for image, name in zip(corpus.images, found, strict=True)]


@pytest.mark.parametrize(
    ("captions", "train", "val"),
    [
        ("multi30k", ["1cat", "2horse"], "3sheep"),
        ("first", ["1dog", "2dog"], "3dog"),
        ("first-two", ["1dog", "1cat", "2dog", "2cat"], "3dog"),
        ("all", [f"{n}{name}" for n in "12" for name in ANIMALS], "3sheep"),
    ],
)
def test_each_choice_of_captions(folder, captions, train, val):
    assert invoke(*command(folder, "--captions", captions)).exit_code == 0
    assert (animals(folder, "train"), animals(folder, "val")) == (train, [val])


def test_a_blank_line_goes_from_both_sides_and_a_deleted_one_is_noticed(folder):
    path = folder / "jp/Sentences_jp_v2/2.txt"
    lines = read(path)
    write(path, [lines[0], "", lines[2], lines[3].replace("]", "", 1)])
    result = invoke(*command(folder, "--captions", "all"))
    assert animals(folder, "train")[5:] == ["2dog", "2horse"]
    assert f"dropped 2 with a blank side; the first is {path}:2" in result.stderr
    assert "dropped 1 whose markup is broken" in result.stderr
    write(path, [lines[0], lines[2].replace("#7", "#9"), lines[3]])
    assert "2.txt:2 does not translate" in refusal(*command(folder, "--force"))
    write(path, ["", *lines])
    assert "2.txt has 6 lines" in refusal(*command(folder, "--force"))


def test_version_1_serves_only_the_first_captions(folder):
    for path in folder.glob("jp/*/*.txt"):
        write(path, read(path)[:2])
    assert "version 1" in refusal(*command(folder))
    assert invoke(*command(folder, "--captions", "first-two")).exit_code == 0


def test_a_missing_file_is_named_by_its_line_before_any_output(folder):
    (folder / "entities/Sentences/4.txt").unlink()
    assert "test2016.images:1: there is no" in refusal(*command(folder))
    assert not (folder / "out").exists()


def test_digits_before_a_phrases_number_stay():
    line = "背番号101:[/EN#7/people 選手]と212:[/EN#9/people 人]"
    assert without_markup(line, ["7", *"0" * 10, "9"]) == "背番号10選手と2人"


def test_multi30ks_sentence_is_found_among_its_five_tokenised_captions(data):
    sentences, captions = (
        Corpus.read(data / c / "val", ["en"]) for c in ("multi30k", "multi30k-captions")
    )
    assert list(map(image_id, captions.images[::5])) == list(map(image_id, sentences.images))
    raw, moses, exact = captions["en"], Moses("en"), 0
    for row, sentence in enumerate(sentences["en"]):
        five = raw[5 * row : 5 * row + 5]
        (line,) = _nearest(sentence, [" ".join(moses.segment(caption)) for caption in five])
        if sentence in five:
            exact += 1
            assert five[line].lower().strip(" .") == sentence.lower().strip(" .")
    assert exact > 950
    assert not _nearest(sentences["en"][0], raw[5:10])
