import unicodedata

import pytest

from mmtkit.core import Corpus, InputError
from mmtkit.core.leaks import without_held_out

LANGUAGES = ["en", "de"]


def corpus(numbers, images=None):
    texts = {"en": [f"dog {n}" for n in numbers], "de": [f"Köter {n}" for n in numbers]}
    return Corpus.from_columns(texts, images)


def test_each_copy_of_a_held_out_row_is_dropped_and_counted(caplog):
    train = corpus([0, 20, 0, 21]).derive(
        "de", "de", lambda line: unicodedata.normalize("NFD", f" {line}\t")
    )
    kept = without_held_out(train, corpus(range(10)), LANGUAGES)
    assert kept["en"] == ["dog 20", "dog 21"]
    assert "Dropped 2 " in caplog.text


def test_past_a_tenth_of_the_held_out_set_it_is_refused():
    with pytest.raises(InputError, match=r"2 of the 10 rows.*row 4"):
        without_held_out(corpus([3, 5, 20]), corpus(range(10)), LANGUAGES)


def test_rows_that_name_images_must_agree_in_them_too():
    held = corpus(range(10), [f"val/{n}.jpg" for n in range(10)])
    train = corpus([0] * 5, ["train/0.jpg", "val/1.jpg", "data/val/0.png#2", "0", ""])
    assert without_held_out(train, held, LANGUAGES).images == ["train/0.jpg", "val/1.jpg"]


def test_another_translation_is_another_row():
    train = corpus(range(10)).derive("de", "de", str.upper)
    assert len(without_held_out(train, corpus(range(10)), LANGUAGES)) == 10
