"""A folder in front of a name is dropped only where it is the one that the images came from."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmtkit import Corpus, features
from mmtkit.core import ImageBatch, InputError, Provenance
from mmtkit.features.index import ImageIndex
from tests.support import ROOT, refusal, run, write

SHADES = {"train": 0, "test": 255}


@pytest.fixture
def root(tmp_path, monkeypatch):
    """`data/train` and `data/test`, each with a `0.png` and a picture of its own."""
    monkeypatch.chdir(tmp_path)
    for split, shade in SHADES.items():
        (tmp_path / "data" / split).mkdir(parents=True)
        for name in ("0", f"only-{split}"):
            Image.new("L", (8, 8), shade).save(f"data/{split}/{name}.png")
    return tmp_path


def extracted(split):
    return features.extract(f"data/{split}", "pixels", out=f"stores/{split}")


def imported(names):
    np.save("a.npy", np.eye(len(names)))
    return features.import_features("a.npy", "npy", images=names, out="imported")


def ids(names, known):
    return list(Corpus.from_columns({}, names).image_ids(known))


@pytest.mark.parametrize("kind", ["store", "folder", "imported", "npz-folder"])
def test_only_the_images_own_folder_comes_off(root, kind):
    np.save("data/train/0.npy", np.ones(3))
    known = {
        "store": lambda: extracted("train"),
        "folder": lambda: features.PictureFolder("data/train"),
        "imported": lambda: imported([root / "data/train/0.png"]),
        "npz-folder": lambda: features.import_features("data/train", "npz-folder", out="store"),
    }[kind]()
    right = ["0.png", "train/0.png", "./data/train/0.png#2", "..\\train\\0", root / "data/train/0"]
    assert ids(right, known) == ["0"] * len(right)
    for wrong in ["test/0.png", "uploads/0.jpg", "other/train/0.png", "data/0.png", "/train/0.png"]:
        assert wrong not in known
        with pytest.raises(InputError, match=r":1: no image .* may be another picture"):
            ids([wrong], known)


def test_a_folder_goes_by_its_link_and_by_its_target(root):
    (root / "photos").symlink_to(root / "data/train")
    store = features.extract("photos", "pixels", out="store")
    assert ids(["photos/0.png", "train/0.png"], store) == ["0", "0"]


def test_a_list_chooses_nothing_from_another_folder(root):
    with pytest.raises(InputError, match=r"no image 'test/0\.png'"):
        features.extract("data/train", "pixels", images=["test/0.png"], out="store")
    np.save("data/train/0.npy", np.ones(3))
    with pytest.raises(InputError, match=r"no image 'test/0\.png'"):
        features.import_features("data/train", "npz-folder", images=["test/0.png"], out="store")


@pytest.mark.parametrize("kind", ["format-1", "imported"])
def test_a_store_that_records_no_folder_refuses_until_it_is_told(root, kind):
    if kind == "imported":
        store = imported(["val-00000.png", "val-00001.png"]).folder
    else:
        store = shutil.copytree(ROOT / "tests/fixtures/format-1/store", root / "store")
    export = ["features", "export", store, "-o", "out.npy", "--images"]
    own, other = (write(root / name, [f"{name}/val-00001.png"]) for name in ("images", "uploads"))
    assert "mmtkit features add-folder STORE images/" in refusal(*export, own)
    run("features", "add-folder", store, "images/")
    assert "no image 'uploads/val-00001.png'" in refusal(*export, other)
    run(*export, own)
    assert np.array_equal(np.load("out.npy"), features.Store(store).batch(["val-00001"]).features)


def test_joined_stores_keep_pictures_of_one_name_apart(root):
    extracted("train"), extracted("test")
    joined = features.open_store("stores")
    names = ["data/train/0.png", "test/0.png", "train/only-train.png", "only-test"]
    assert ids(names, joined) == ["train/0", "test/0", "only-train", "only-test"]
    assert joined.batch(ids(names, joined)).features[:, 0, 0].tolist() == [0, 1, 0, 1]
    assert sorted(joined.batch(list(joined)).features[:, 0, 0]) == [0, 0, 1, 1]
    assert "test/only-train.png" not in joined
    with pytest.raises(InputError, match=r"different features for the one image '0\.png'"):
        ids(["0.png"], joined)


def test_a_store_tells_whether_two_corpora_share_an_image(root):
    store = extracted("train")
    held_out = Corpus.from_columns({}, ["0.png"])
    for folder, shared in [("train", True), ("test", False), ("uploads", False)]:
        corpus = Corpus.from_columns({}, [f"{folder}/0.png"])
        assert corpus.shares_images(held_out, store).tolist() == [shared]
        assert len(corpus.showing({"0"}, store)) == len(corpus.showing(store)) == shared


def test_a_picture_missing_from_a_subfolder_is_not_taken_from_above():
    index = ImageIndex({"1", "2", "images/2"}, ["/data/images/"])
    names = ["images/1", "images/2", "data/images/2", "images/images/2"]
    assert list(map(index.id_of, names)) == [None, "images/2", "2", "images/2"]


def test_an_imported_list_finds_its_own_rows_where_a_folder_repeats(root):
    names = ["a/a/1", "a/1", "a/2"]
    assert np.array_equal(imported(names).batch(names).features[:, 0], np.eye(3))


def test_a_saved_id_that_ends_in_an_extension_is_still_found(tmp_path):
    with features.write_store(tmp_path, Provenance("test")) as writer:
        writer.add(["a", "b"], ImageBatch(np.eye(2)[:, None], np.zeros((2, 1), bool)))
    write(tmp_path / "shard-00000/ids.txt", ["1.avif", "1"])
    assert ids(["1.avif#0", "1.jpg"], features.Store(tmp_path)) == ["1.avif", "1"]


PARTS = st.lists(st.sampled_from("abc"), max_size=3)


@given(PARTS.filter(bool), st.lists(PARTS, min_size=1, max_size=3), PARTS)
def test_what_is_found_has_a_full_path_that_ends_in_the_name(folder, subfolders, asked):
    known = {"/".join([*parts, "0"]) for parts in subfolders}
    top, name = f"/{'/'.join(folder)}/", "/".join([*asked, "0"])
    index = ImageIndex(known, [top])
    if found := index.id_of(f"{name}.png"):
        assert (top + found).endswith(f"/{name}")
        assert name.endswith(found)
    assert all(index.id_of(top + id_) == index.id_of(id_) == id_ for id_ in known)
