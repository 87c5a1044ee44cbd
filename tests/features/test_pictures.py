import io

import numpy as np
import pytest
from PIL import Image

from mmtkit.core import InputError
from mmtkit.features.pictures import Framing, PictureFolder, open_picture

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


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(reopened(Image.fromarray(np.rot90(RGB)), "png", exif=exif), RGB)


def test_a_huge_picture_is_refused():
    with pytest.raises(InputError, match="more than 80,000,000 pixels"):
        reopened(Image.new("1", (9000, 9000)), "png")


def test_each_fit_frames_a_wide_picture_in_its_own_way():
    stripes = np.zeros((20, 60, 3), dtype=np.uint8)
    stripes[:, :20, 0] = stripes[:, 20:40, 1] = stripes[:, 40:, 2] = 255
    crop, squeeze, pad = (
        Framing(18, fit, interpolation="box")(Image.fromarray(stripes))
        for fit in ("crop", "squeeze", "pad")
    )
    assert (crop == [0, 255, 0]).all()
    assert squeeze[0, [0, 9, 17]].tolist() == pad[9, [0, 9, 17]].tolist()
    assert squeeze[0, 0].tolist() == [255, 0, 0]
    assert (pad[:6] == 255).all()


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


@pytest.mark.parametrize("size", [(500, 333), (224, 299), (100, 100), (731, 64)])
def test_a_crop_is_torchvisions(size):
    from torchvision import transforms

    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size, 3), dtype="u1"))
    theirs = transforms.CenterCrop(224)(transforms.Resize(256)(picture))
    ours = Framing(224, "crop", 0.875)(picture)
    assert np.abs(ours.astype(int) - theirs).max() <= 2
