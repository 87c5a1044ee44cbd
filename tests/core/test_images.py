import pytest

from mmtkit.core import InputError, Provenance, image_id
from mmtkit.core.images import ImageList


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("12.jpg#3", "12"),
        ("12", "12"),
        (" ./12.JPEG ", "12"),
        ("vol1\\001.png", "vol1/001"),
        ("v1.2", "v1.2"),
        ("12.AVIF#0", "12"),
        ("12.rgb.png", "12.rgb"),
        ("か\u3099.png", "が"),
    ],
)
def test_image_id(name, expected):
    assert image_id(name) == expected


def resolve(names, known):
    images = ImageList(names, known, "list")
    return [images.find(name, line) for line, name in enumerate(names, 1)]


def test_a_store_that_cannot_tell_its_folder_drops_none():
    with pytest.raises(InputError, match=r"'12' may be another picture\. If uploads/ is the"):
        resolve(["uploads/12.jpg"], {"12"})


def test_a_shared_folder_that_the_store_has_is_kept():
    assert resolve(["vol1/001.jpg"], {"vol1/001", "001"}) == ["vol1/001"]


def test_folders_that_differ_are_never_dropped():
    with pytest.raises(InputError, match=r"list:1: no image 'vol1/001\.jpg'"):
        resolve(["vol1/001.jpg", "vol2/001.jpg"], {"001"})


def test_provenances_conflict_only_in_what_both_state():
    ours = Provenance("resnet50-avgpool", "a", {"fit": "crop"})
    assert ours.conflicts(Provenance("resnet50-avgpool")) == []
    assert ours.conflicts(Provenance("resnet50-avgpool", "a", {"fit": "pad"})) == [
        "fit crop against pad"
    ]


def test_a_list_with_cr_line_ends_is_told_so():
    with pytest.raises(InputError, match="list:1: it has CR"):
        ImageList(["a\rb"], {"a", "b"}, "list").find("a\rb", 1)
