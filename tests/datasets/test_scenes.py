import numpy as np
from PIL import Image

from mmtkit.datasets.scenes import COLOURS
from tests.support import read, refusal, run


def test_the_english_caption_names_the_pictures_colour(scenes):
    for caption, name in zip(scenes.test["en"], scenes.test.images, strict=True):
        pixels = np.asarray(Image.open(scenes.folder / "images" / name)).reshape(-1, 3)
        shown = [colour for colour, rgb in COLOURS.items() if (pixels == rgb).all(1).any()]
        assert shown == [word for word in caption.split() if word in COLOURS]


def test_a_seed_gives_the_same_scenes_and_none_is_overwritten(tmp_path):
    sizes = ["--train", 8, "--val", 1, "--test", 1]
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        run("datasets", "scenes", tmp_path / name, *sizes, "--seed", seed)
    a, b, c = (read(tmp_path / name / "train.en") for name in "abc")
    assert a == b != c
    assert "already exists" in refusal("datasets", "scenes", tmp_path / "a")
