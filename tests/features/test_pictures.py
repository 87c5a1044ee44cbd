import io

import numpy as np
import pytest
from PIL import Image

from mmtkit import features
from mmtkit.core import InputError
from mmtkit.features.pictures import PictureFolder, open_picture
from tests.support import refusal

GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)
RGB = np.stack([GREY, GREY[::-1], 255 - GREY], -1)


def reopened(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return np.asarray(open_picture(file.getvalue(), "picture"))


@pytest.mark.parametrize("values", [GREY, GREY.astype(np.uint16) * 257], ids=["8-bit", "16-bit"])
def test_grey_pictures(values):
    assert np.array_equal(reopened(Image.fromarray(values), "png"), np.stack([GREY] * 3, -1))


def test_cmyk_and_palette_pictures():
    assert np.array_equal(reopened(Image.fromarray(RGB).convert("CMYK"), "tiff"), RGB)
    assert np.array_equal(reopened(Image.fromarray(RGB).quantize(), "gif"), RGB)


def test_transparency_shows_white():
    assert (reopened(Image.new("RGBA", (2, 2), (255, 0, 0, 0)), "png") == 255).all()
    assert (reopened(Image.new("P", (2, 2), 0), "png", transparency=0) == 255).all()
    deep = Image.fromarray(np.uint16([[514, 771]]))
    assert reopened(deep, "png", transparency=514)[0, :, 0].tolist() == [255, 3]


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(reopened(Image.fromarray(np.rot90(RGB)), "png", exif=exif), RGB)


def test_a_huge_picture_is_refused():
    with pytest.raises(InputError, match="more than 80,000,000 pixels"):
        reopened(Image.new("1", (9000, 9000)), "png")


def test_a_folder_gives_its_pictures_and_nothing_else(tmp_path):
    for name in ["vol1/001.JPG", "vol2/001.png", "notes.txt", "._001.jpg", ".cache/002.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "vol1" / "loop").symlink_to(tmp_path)
    assert PictureFolder(tmp_path).select(None) == ["vol1/001", "vol2/001"]


def test_two_different_files_with_one_id_are_refused(tmp_path):
    (tmp_path / "1.jpg").write_text("one")
    (tmp_path / "1.png").write_text("another")
    with pytest.raises(InputError, match="share the id '1'"):
        PictureFolder(tmp_path).select(None)


NOISE = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype="u1"))
ENDINGS = "avif bmp dds dib gif ico jp2 jpe jpg mpo pcx png pnm qoi sgi tga tiff webp"


@pytest.mark.parametrize("ending", ENDINGS.split())
def test_every_format_that_pillow_writes_and_opens_counts(tmp_path, ending):
    NOISE.save(path := tmp_path / f"a.{ending.upper()}")
    with Image.open(path) as decoded:
        decoded.convert("RGB").save(tmp_path / "b.png")
    store = features.extract(tmp_path, "pixels", out=tmp_path / "store")
    assert list(store) == ["a", "b"]
    assert np.array_equal(*store.batch([path.name, "b"]).features)
    with pytest.raises(InputError, match="cut is not a whole picture"):
        open_picture(path.read_bytes()[: path.stat().st_size // 2], "cut")


def test_a_picture_counts_without_an_extension_and_data_files_do_not(tmp_path):
    NOISE.save(tmp_path / "7_123", "jpeg")
    for name in ["a.bw", "a.bw.png", "a.png"]:
        NOISE.save(tmp_path / name)
    (tmp_path / "a.bw").rename(tmp_path / "b.bw")
    for name in ["README", "features.h5", "clip.mpg", "paper.pdf"]:
        (tmp_path / name).write_bytes(b"\x89HDF\r\n\x1a\n and so on")
    assert PictureFolder(tmp_path).select(None) == ["7_123", "a", "a.bw", "b.bw"]


def test_a_format_that_needs_a_plug_in_is_named_before_the_work(tmp_path):
    NOISE.save(tmp_path / "a.png")
    (tmp_path / "b.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    out = tmp_path / "store"
    message = refusal("features", "extract", tmp_path, "--extractor", "pixels", "-o", out)
    assert "b.HEIC is a HEIC picture, which Pillow opens only with a plug-in" in message
    assert not out.exists()
    assert list(features.extract(tmp_path, "pixels", images=["a"], out=out)) == ["a"]
