import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus, datasets
from mmtkit.core import InputError
from tests.support import invoke, read, refusal, run, run_json, write

FORMS = ["{}", "{}.jpg#1", "{}.jpg#xywh=0,0,5,5", "{}#xywh=1,1,5,5"]


def numbered(images):
    return Corpus.from_columns({"en": [str(n) for n in range(1, len(images) + 1)]}, images)


@pytest.fixture
def prefix(tmp_path):
    """Twenty lines, two for each picture."""
    texts = {lang: [f"{lang} {n}" for n in range(1, 21)] for lang in ("en", "de")}
    corpus = Corpus.from_columns(texts, [f"{n // 2}.jpg" for n in range(20)], ["<bt>"])
    corpus.write(tmp_path / "all")
    return tmp_path / "all"


@given(st.lists(st.integers(1, 4), min_size=12, max_size=30), st.integers(1, 4), st.integers(0, 9))
def test_a_split_keeps_each_picture_in_one_part(counts, size, seed):
    shown = [(picture, form) for picture, count in enumerate(counts) for form in FORMS[:count]]
    shown.sort(key=lambda pair: pair[1])
    corpus = numbered([form.format(picture) for picture, form in shown])
    parts = datasets.split_corpus(corpus, val=size, test=size, seed=seed)
    lines = [list(map(int, part["en"])) for part in parts.values()]
    assert sorted(n for own in lines for n in own) == list(range(1, len(corpus) + 1))
    assert sum(len({shown[n - 1][0] for n in own}) for own in lines) == len(counts)
    assert size <= len(parts["val"]) < size + 4
    assert size <= len(parts["test"]) < size + 4
    assert datasets.split_corpus(corpus, test=size, seed=seed)["test"]["en"] == parts["test"]["en"]


def test_without_pictures_equal_rows_stay_together():
    corpus = Corpus.from_columns({"en": [f"line {n % 10}" for n in range(30)]})
    train, val = datasets.split_corpus(corpus, val=0.5).values()
    assert len(val) == 15
    assert not set(train["en"]) & set(val["en"])


def test_the_split_command(prefix, tmp_path):
    def split(folder, seed):
        flags = ["--val", 4, "--test", 0.3, "--seed", seed, "-o", tmp_path / folder]
        sizes = [facts["rows"] for facts in run_json("datasets", "split", prefix, *flags).values()]
        assert sizes == [10, 4, 6]
        return Corpus.read(tmp_path / folder / "test", ["en", "de"])

    test = split("a", 1)
    assert test.records() == split("b", 1).records() != split("c", 2).records()
    assert all(row in Corpus.read(prefix, ["en", "de"]).records() for row in test.records())
    assert test.protected == ("<bt>",)


def test_a_refused_split_writes_nothing(prefix, tmp_path):
    run("datasets", "select", prefix, "--first", 10, "-o", tmp_path / "test")
    flags = ["--val", 2, "--test", 2, "-o", tmp_path, "--force"]
    assert "both an input" in refusal("datasets", "split", tmp_path / "test", *flags)
    assert not list(tmp_path.glob("train*"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["split"], "Give the size"),
        (["split", "--val", 19], "none to train on"),
        (["split", "--val", 0.5, "--test", 0.5], "none to train on"),
        (["split", "--val", 1.5], "a share between 0 and 1"),
        (["split", "--val", "nan"], "a share between 0 and 1"),
        (["split", "--val", "ten"], "give lines"),
        (["select"], "Say which lines"),
        (["select", "--first", 21], "there are 20"),
        (["select", "--first", 2, "--sample", 2], "not both"),
        (["select", "--first", 2, "--seed", 2], "no effect"),
    ],
)
def test_impossible_requests(prefix, tmp_path, flags, message):
    assert message in refusal("datasets", *flags, prefix, "-o", tmp_path / "out")


def test_selecting_by_the_pictures_at_hand_and_then_by_count(prefix, tmp_path):
    (tmp_path / "photos").mkdir()
    command = ["datasets", "select", prefix, "--image-dir", tmp_path / "photos"]
    assert "No line" in refusal(*command, "-o", tmp_path / "out")
    for name in ("1.png", "7.jpg"):
        (tmp_path / "photos" / name).touch()
    run(*command, "--first", 3, "-o", tmp_path / "out")
    assert read(tmp_path / "out.de") == ["de 3", "de 4", "de 15"]
    assert read(tmp_path / "out.images") == ["1.jpg", "1.jpg", "7.jpg"]


def test_selecting_by_lists(prefix, tmp_path):
    command = ["datasets", "select", prefix, "-o", tmp_path / "out", "--force"]
    run(*command, "--lines", write(tmp_path / "lines", ["\ufeff20\r", "", "1"]))
    assert read(tmp_path / "out.en") == ["en 1", "en 20"]
    assert "lines:2: '0' is not" in refusal(*command, "--lines", write(tmp_path / "lines", [1, 0]))
    result = invoke(*command, "--images", write(tmp_path / "list", ["9", "77.jpg"]))
    assert read(tmp_path / "out.en") == ["en 19", "en 20"]
    assert "line 2, '77.jpg'" in result.stderr
    assert "both an input" in refusal(*command, "--images", tmp_path / "out.images")


def test_a_listed_picture_stands_for_its_boxes_and_a_box_for_itself():
    corpus = numbered([*(form.format(1) for form in FORMS), "2"])
    assert datasets.select_rows(corpus, images=["1.png"])["en"] == ["1", "2", "3", "4"]
    assert datasets.select_rows(corpus, images=["1#xywh=0,0,5,5"])["en"] == ["3"]
    assert datasets.select_rows(corpus, images=["1"], lines=np.array([4, 5]))["en"] == ["4"]
    with pytest.raises(InputError, match=r"no corpus\.images"):
        datasets.select_rows(Corpus.from_columns({"en": ["a"]}), images=["1"])


def test_samples_are_seeded_and_nested():
    corpus = numbered(["1"] * 100)
    small, large = (datasets.select_rows(corpus, sample=n)["en"] for n in (10, 30))
    assert len(small) == 10
    assert set(small) < set(large)
    assert small != datasets.select_rows(corpus, sample=10, seed=2)["en"]
