import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.kills import result
from mmtkit import features
from mmtkit.core import InputError
from mmtkit.features.extractors import Pixels
from mmtkit.features.grids import pool_grid
from tests.support import refusal, run, run_json, write


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for number in range(5):
        noise = np.random.default_rng(number).integers(0, 256, (40, 50, 3), dtype=np.uint8)
        Image.fromarray(noise).save(folder / f"{number}.jpg")
    return folder


class CountingPixels(Pixels):
    seen = 0

    def __call__(self, pixels):
        self.seen += int(pixels.any(axis=(1, 2, 3)).sum())
        return super().__call__(pixels)


def test_each_cell_lies_where_its_box_says(tmp_path):
    picture = Image.new("RGB", (64, 64), "white")
    picture.paste("red", (48, 16, 64, 32))
    picture.save(tmp_path / "a.png")
    batch = features.extract(tmp_path, "pixels", out=tmp_path / "store").batch(["a"])
    (red,) = np.flatnonzero(batch.features[0].min(-1) == 0)
    assert batch.boxes[0, red].tolist() == [0.75, 0.25, 1, 0.5]
    assert batch.features[0, red].tolist() == [1, 0, 0] * 4


@given(st.integers(1, 9), st.integers(0, 9))
def test_pooling_equals_torch(side, more):
    grids = np.random.default_rng(0).random((2, side + more, side + more, 3))
    expected = torch.nn.functional.adaptive_avg_pool2d(torch.tensor(grids).movedim(-1, 1), side)
    assert np.allclose(pool_grid(grids, side), expected.movedim(1, -1))


def test_a_cut_picture_is_named_and_the_rerun_does_only_the_rest(pictures, tmp_path):
    whole = (pictures / "3.jpg").read_bytes()
    (pictures / "3.jpg").write_bytes(whole[:-300])
    with pytest.raises(InputError, match=r"3\.jpg is not a whole picture"):
        features.extract(pictures, "pixels", out=tmp_path / "store", batch_size=1)
    with pytest.raises(InputError, match="unfinished"):
        features.Store(tmp_path / "store")

    (pictures / "3.jpg").write_bytes(whole)
    extractor = CountingPixels()
    resumed = features.extract(pictures, extractor, out=tmp_path / "store")
    unbroken = features.extract(pictures, "pixels", out=tmp_path / "unbroken")
    assert extractor.seen == 2
    assert np.array_equal(
        resumed.batch(list("01234")).features, unbroken.batch(list("01234")).features
    )


def test_a_store_is_not_replaced_or_passed_off_for_other_work(pictures, tmp_path):
    extract = ["features", "extract", pictures, "--extractor", "pixels", "-o", tmp_path / "store"]
    run(*extract)
    assert "--force" in refusal(*extract, "--grid", 2)
    Image.new("RGB", (9, 9)).save(pictures / "2.jpg")
    assert "--force" in refusal(*extract)
    run(*extract, "--grid", 2, "--force")
    info = run_json("features", "info", tmp_path / "store")
    assert (info["images"], info["dim"], info["regions"]) == (5, 12, 4)


def test_a_list_chooses_pictures_and_is_checked_before_the_work(pictures, tmp_path):
    extract = ["features", "extract", pictures, "--extractor", "pixels", "-o", tmp_path / "store"]
    missing = write(tmp_path / "missing", ["1.jpg", "7.jpg"])
    assert "missing:2: no image '7.jpg'" in refusal(*extract, "--images", missing)
    assert not (tmp_path / "store").exists()
    run(
        *extract,
        "--images",
        write(tmp_path / "list", ["pictures/1.jpg#0", "1.jpg#1", "pictures/4"]),
    )
    assert list(features.Store(tmp_path / "store")) == ["1", "4"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--extractor", "resnet50-avg"], "Did you mean 'resnet50-avgpool'"),
        (["--extractor", "timm:resnet5o"], "Unknown timm model"),
        (["--extractor", "pixels", "--grid", 9], "larger than the extractor's own"),
        (["--extractor", "pixels", "--size", 100_000], "from 16 to 2048"),
    ],
)
def test_bad_settings_are_refused(pictures, tmp_path, options, message):
    assert message in refusal("features", "extract", pictures, "-o", tmp_path / "store", *options)


def values(store):
    return features.open_store(store).batch(list("01234")).features


def test_a_forced_extraction_that_fails_keeps_the_old_store_and_its_own_work(pictures, tmp_path):
    store = features.extract(pictures, "pixels", out=tmp_path / "store").folder
    old, whole = values(store), (pictures / "3.jpg").read_bytes()
    (pictures / "3.jpg").write_bytes(whole[:-300])
    options = {"out": store, "grid": 2, "batch_size": 1}
    with pytest.raises(InputError, match="not a whole picture"):
        features.extract(pictures, "pixels", force=True, **options)
    assert np.array_equal(values(store), old)

    (pictures / "3.jpg").write_bytes(whole)
    with pytest.raises(InputError, match="already exists"):
        features.extract(pictures, "pixels", **options)
    assert np.array_equal(values(store), old)

    features.extract(pictures, extractor := CountingPixels(), force=True, **options)
    assert extractor.seen == 1 + 2  # one to know the extractor again, and the two that were left
    features.extract(pictures, "pixels", out=tmp_path / "unbroken", grid=2)
    assert np.array_equal(values(store), values(tmp_path / "unbroken"))


class Inverted(Pixels):
    def __call__(self, pixels):
        return 1 - super().__call__(pixels)


@pytest.mark.parametrize("old_store", [True, False])
@pytest.mark.parametrize("change", ["picture", "extractor", "setting"])
def test_force_takes_up_no_work_that_is_out_of_date(pictures, tmp_path, change, old_store):
    store, whole = tmp_path / "store", (pictures / "3.jpg").read_bytes()
    if old_store:
        features.extract(pictures, "pixels", out=store, grid=1)
    (pictures / "3.jpg").write_bytes(whole[:-300])
    with pytest.raises(InputError, match="not a whole picture"):
        features.extract(pictures, "pixels", out=store, batch_size=1, force=True)
    (pictures / "3.jpg").write_bytes(whole)
    if change == "picture":
        Image.new("RGB", (9, 9)).save(pictures / "1.jpg")
    options = {"extractor": Inverted() if change == "extractor" else "pixels"}
    options["fit"] = "pad" if change == "setting" else None
    features.extract(pictures, out=store, force=True, **options)
    features.extract(pictures, out=tmp_path / "unbroken", **options)
    assert result(store) == result(tmp_path / "unbroken")


def test_a_store_that_states_no_interpolation_goes_with_a_new_one(pictures, tmp_path):
    early = features.extract(pictures, "pixels", out=tmp_path / "early", images=["0"]).folder
    manifest = json.loads((early / "store.json").read_text())
    del manifest["preprocessing"]["interpolation"], manifest["image_folders"]
    (early / "store.json").write_text(json.dumps(manifest))
    before = result(early)
    features.extract(pictures, "pixels", out=early, images=["0"])
    assert result(early) == before
    new = features.extract(pictures, "pixels", out=tmp_path / "new")
    assert np.array_equal(
        features.open_store(early, new.folder).batch(["0"]).features[0], values(new.folder)[0]
    )
