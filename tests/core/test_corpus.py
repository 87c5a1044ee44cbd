import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import Corpus
from mmtkit.core import InputError, image_id
from tests.support import write


@pytest.fixture
def prefix(tmp_path):
    write(tmp_path / "train.en", ["one", "", "three"])
    (tmp_path / "train.de.gz").write_bytes(gzip.compress(b"eins\nzwei\ndrei\n\n"))
    write(tmp_path / "train.images", ["1.jpg", "2.jpg", "1.jpg#2"])
    return tmp_path / "train"


def test_columns_stay_aligned(prefix):
    corpus = Corpus.read(prefix, ["en", "de"])
    assert (len(corpus), corpus["en"][2], corpus["de"][2]) == (3, "three", "drei")
    assert list(corpus.image_ids({"1", "2"})) == ["1", "2", "1"]


def test_images_alone_are_a_corpus(prefix):
    assert len(Corpus.read(prefix)) == 3


def test_a_missing_language_is_named(prefix):
    with pytest.raises(InputError, match=r"train\.fr"):
        Corpus.read(prefix, ["en", "fr"])


def test_a_short_image_list_is_refused(prefix):
    write(prefix.with_suffix(".images"), ["1.jpg"])
    with pytest.raises(InputError, match=r"train\.en has 3, .*train\.images has 1"):
        Corpus.read(prefix, ["en"])


def test_a_missing_image_is_named_by_its_line_in_the_file(prefix):
    with pytest.raises(InputError, match=r"train\.images:3: no image '1\.jpg#2'"):
        list(Corpus.read(prefix, ["en"]).subset([1, 2]).image_ids({"2"}))


def test_a_joined_subset_is_written_and_read_back(prefix, tmp_path):
    extra = Corpus.from_columns({"de": ["<bt> vier"], "en": ["four"]}, ["4"], protected=["<bt>"])
    (Corpus.read(prefix, ["en", "de"]) + extra).subset([3, 0]).write(tmp_path / "new")
    again = Corpus.read(tmp_path / "new", ["de", "en"])
    assert (again["en"], again["de"]) == (["one", "four"], ["eins", "<bt> vier"])
    assert (again.images, again.protected) == (["1.jpg", "4"], ("<bt>",))


def test_a_corpus_is_never_written_over_its_own_files(prefix):
    corpus = Corpus.read(prefix, ["en"])
    with pytest.raises(InputError, match="both an input and the output"):
        corpus.subset([0]).write(prefix, force=True)
    assert len(corpus["en"]) == 3


@given(st.lists(st.integers(0, 9), min_size=1), st.floats(0, 1), st.integers(0, 5))
def test_a_split_parts_the_images_and_keeps_every_row(pictures, share, seed):
    rows = [str(row) for row in range(len(pictures))]
    corpus = Corpus.from_columns({"en": rows}, [f"{p}.jpg#{n}" for n, p in enumerate(pictures)])
    first, second = corpus.split_by_image(share, seed=seed)
    first_ids, second_ids = (set(map(image_id, part.images)) for part in (first, second))
    assert sorted(first["en"] + second["en"], key=int) == rows
    assert not first_ids & second_ids
    assert len(first_ids) == round(share * len(set(pictures)))


def test_joined_lists_keep_their_own_shared_folders_when_written(tmp_path):
    lists = [["flickr/1.jpg", "flickr/2.jpg"], ["3.jpg"], ["/coco/vol1/4.jpg", "/coco/vol2/4.jpg"]]
    first, *others = (Corpus.from_columns({"en": names}, names) for names in lists)
    sum(others, first).write(tmp_path / "once")
    Corpus.read(tmp_path / "once", ["en"]).write(tmp_path / "twice")
    ids = ["1", "2", "3", "vol1/4", "vol2/4"]
    assert list(Corpus.read(tmp_path / "twice").ids_among(set(ids))) == ids


@pytest.mark.parametrize(
    ("mine", "theirs", "shared"),
    [
        (["train/0.png"], ["test/0.png"], [False]),
        (["a/images/0.png"], ["b/images/0.png"], [False]),
        (["train/0.png", "test/0.png"], ["test/0.jpg#1"], [False, True]),
        (["vol1/0.png", "vol2/0.png"], ["0.png"], [False, False]),
        (["photos/0.png", "photos/1.png"], ["1"], [False, True]),
    ],
)
def test_two_lists_share_an_image_only_where_their_folders_can_agree(mine, theirs, shared):
    first, second = (Corpus.from_columns({}, names) for names in (mine, theirs))
    assert first.shares_images(second).tolist() == shared
    assert second.shares_images(first).any() == any(shared)


def test_a_file_serves_for_any_code_of_its_language(tmp_path):
    Corpus.from_columns({"en": ["dog"], "kor_Hang": ["개"]}).write(tmp_path / "a")
    corpus = Corpus.read(tmp_path / "a", ["eng", "ko"])
    assert (corpus["eng"], corpus["ko"]) == (["dog"], ["개"])
    with pytest.raises(InputError, match=r"no file .*a\.en_US"):
        Corpus.read(tmp_path / "a", ["en_US", "en_GB"])


def test_a_corpus_as_records_and_as_a_notebooks_table():
    corpus = Corpus.from_columns({"en": [f"<b>{n}" for n in range(12)]}, list("abcdefghijkl"))
    assert corpus.subset([1]).records() == [{"en": "<b>1", "images": "b"}]
    shown = corpus._repr_html_()
    assert "<td>&lt;b&gt;9</td><td>j</td>" in shown
    assert "&gt;10" not in shown
    assert "10 of 12 rows" in shown
