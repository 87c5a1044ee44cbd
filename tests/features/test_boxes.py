"""An image that is a box of a picture."""

import io

import numpy as np
import pytest
from PIL import Image

from mmtkit import Corpus, features
from mmtkit.core import InputError, image_id

CORNERS = {"#xywh=0,0,20,30": (0, 0, 20, 30), "#xywh=30,-1,32,21": (30, 0, 60, 20)}
NAMES = [f"photos/1.png{box}" for box in CORNERS]


@pytest.fixture
def photos(tmp_path):
    """A picture, and beside its folder the boxes as pictures of their own."""
    picture = Image.fromarray(np.random.default_rng(1).integers(256, size=(40, 60, 3), dtype="u1"))
    for folder in ("photos", "cut"):
        (tmp_path / folder).mkdir()
    picture.save(tmp_path / "photos/1.png")
    for box, corners in CORNERS.items():
        picture.crop(corners).save(tmp_path / f"cut/1{box}.png")
    return tmp_path / "photos"


def test_the_box_stays_in_the_id():
    names = ["12#xywh=1,2,3,4", "12.JPG#xywh=1,2,3,4", "12.jpg#0#xywh=1,2,3,4#5"]
    assert set(map(image_id, names)) == {"12#xywh=1,2,3,4"}


def test_every_way_to_features_crops(photos, tmp_path):
    ids = [f"1{box}" for box in CORNERS]
    wanted = features.extract(tmp_path / "cut", "pixels", out=tmp_path / "a").batch(ids).features
    assert not np.allclose(*wanted)
    folder, reader = features.PictureFolder(photos), features.LazyExtractor("pixels")
    for _ in range(2):  # the second run finds its work done
        extracted = features.extract(photos, "pixels", images=NAMES, out=tmp_path / "b")
    assert list(extracted) == ids
    for store in (extracted, reader.store_of(folder), reader.store_of(folder, keep=NAMES)):
        np.testing.assert_array_equal(store.batch(NAMES).features, wanted)


def test_a_report_shows_the_box(photos):
    assert Image.open(io.BytesIO(features.Thumbnails(photos, NAMES)(1).jpeg)).size == (30, 20)


def test_the_whole_picture_never_stands_in_for_a_box(photos, tmp_path):
    store = features.extract(photos, "pixels", out=tmp_path / "store")
    with pytest.raises(InputError, match=r"images:1: .* Extract the boxes with --images"):
        Corpus.from_columns({"en": ["a", "b"]}, NAMES).check_images(store, ["en"])


def test_a_box_outside_its_picture(photos, caplog):
    folder = features.PictureFolder(photos)
    assert "2#xywh=0,0,5,5" not in folder
    assert folder.size("1#xywh=50,0,100,10") == (10, 10)
    assert "most of the box lies outside" in caplog.text
    with pytest.raises(InputError, match="outside the picture, which has 60x40 pixels"):
        folder.open("1#xywh=60,0,5,5")
