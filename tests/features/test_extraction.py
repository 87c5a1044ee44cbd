import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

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
    assert np.array_equal(resumed.batch(list("01234")).features, unbroken.batch("01234").features)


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
    run(*extract, "--images", write(tmp_path / "list", ["old/1.jpg#0", "old/1.jpg#1", "old/4"]))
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
