from pathlib import Path

import numpy as np
import pytest

from mmtkit import features
from mmtkit.core import FeatureStore, InputError
from tests.support import refusal, run, run_json


def store_of(folder, names, rows, name="mine"):
    np.save(path := folder.with_suffix(".npy"), np.float32(rows))
    return features.import_features(path, "npy", images=names, name=name, out=folder).folder


def test_parts_of_an_extraction_serve_a_model_as_the_whole_does(scenes, scene_model, tmp_path):
    names = scenes.folder / "test.images"
    extract = ["features", "extract", scenes.folder / "images", "--extractor", "pixels"]
    for part in "123":
        run(*extract, "--images", names, "--shard", f"{part}/3", "-o", tmp_path / part)
    assert run_json("features", "info", tmp_path)["images"] == len(scenes.test)
    translate = ["models", "translate", scene_model("gated"), "--images", names]
    translate += ["-i", scenes.folder / "test.ja"]
    expected = run(*translate, "--features", scenes.store.folder)
    assert run(*translate, "--features", tmp_path) == expected
    flags = [flag for part in "312" for flag in ("--features", tmp_path / part)]
    assert run(*translate, *flags) == expected
    assert "test.images:14: no image" in refusal(*translate, *flags[:4])


def test_a_batch_takes_each_image_from_its_own_store(tmp_path):
    one = store_of(tmp_path / "one", ["a", "b"], [[[1], [2]], [[3], [4]]])
    two = store_of(tmp_path / "two", ["c"], [[[5], [6], [7]]])
    joined = features.open_store(one, two, one)
    assert isinstance(joined, FeatureStore)
    assert (joined.info.images, joined.info.regions) == (3, 3)
    batch = joined.batch(["b", "c", "a"])
    assert batch.features[~batch.padding, 0].tolist() == [3, 4, 5, 6, 7, 1, 2]
    assert batch.padding.sum(1).tolist() == [1, 0, 1]


def test_one_name_in_two_stores_must_be_one_picture(tmp_path):
    one = store_of(tmp_path / "one", ["vol1/001", "vol1/002"], [[1, 2], [3, 4]])
    two = store_of(tmp_path / "two", ["vol2/001", "vol2/002"], [[9, 9], [3, 4]])
    joined = features.open_store(one, two)
    assert joined.batch(["vol2/001", "vol1/001", "002"]).features[:, 0, 0].tolist() == [9, 1, 3]
    with pytest.raises(InputError, match="different features for the one image '001'"):
        joined.batch(["001"])
    with pytest.raises(InputError, match=r"no image 'vol2/001' in .*of the folder vol1/"):
        features.export_features(features.Store(one), ["vol2/001"], out=tmp_path / "a.npy")


def test_many_stores_share_the_limit_on_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr(features.store, "_MAX_OPEN_FILES", 3)
    joined = features.open_store(*(store_of(tmp_path / n, [n], [[1, 2]]) for n in "abcdef"))
    before = len(list(Path("/dev/fd").iterdir()))
    joined.batch(list("abcdef"))
    assert len(list(Path("/dev/fd").iterdir())) <= before + 3


def test_stores_of_different_or_unnamed_kinds_are_not_joined(tmp_path):
    stores = [
        store_of(tmp_path / str(number), [str(number)], [[number, 1]], name)
        for number, name in enumerate(["mine", "yours", None, None])
    ]
    for pair in (stores[:2], stores[1:3], stores[2:]):
        with pytest.raises(InputError, match="under one --name"):
            features.open_store(*pair)
