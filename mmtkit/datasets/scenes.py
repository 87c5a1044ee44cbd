"""Generated scenes, whose captions cannot be translated without the picture.

The Japanese names a shape. The English also gives its number and colour.
"""

from collections.abc import Mapping
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from mmtkit.core.arguments import as_path
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.outputs import StrPath, already_exists, atomic_path, claim_folder

SIZE = 96
CELLS = 3  # a side; each shape has a cell to itself, so none hides another
SPLITS = {"train": 2000, "val": 100, "test": 200}

COLOURS = {
    "red": (215, 45, 45),
    "green": (40, 160, 70),
    "blue": (45, 85, 215),
    "yellow": (240, 205, 40),
    "purple": (150, 60, 180),
    "black": (25, 25, 25),
}
NUMBERS = ("one", "two", "three", "four")
SHAPES = {"circle": "丸", "square": "四角形", "triangle": "三角形"}
TEMPLATES = (
    ("白い背景に{shape}がある。", "There {be} {things} on a white background."),
    ("この絵には{shape}が描かれている。", "This picture shows {things}."),
    ("{shape}が見える。", "I can see {things}."),
    ("子供が{shape}を描いた。", "A child drew {things}."),
)


def make_scenes(
    out: StrPath, splits: Mapping[str, int] = SPLITS, *, seed: int = 1
) -> dict[str, Corpus]:
    """Draw pictures into `out/images`, and write a ja-en corpus `out/SPLIT` for each split."""
    if not isinstance(splits, Mapping):
        raise InputError('splits must map each name to its size, such as {"train": 500}.')
    folder, rng = as_path("out", out), Random(seed)
    with claim_folder(folder):
        if (folder / "images").exists() or any(any(folder.glob(f"{split}.*")) for split in splits):
            raise already_exists(folder, forcible=False)
        corpora = {}
        with atomic_path(folder / "images") as pictures:
            pictures.mkdir()
            for split, count in splits.items():
                names = [f"{split}-{number:05d}.png" for number in range(count)]
                captions = [_draw_scene(pictures / name, rng) for name in names]
                texts = {"ja": [ja for ja, _ in captions], "en": [en for _, en in captions]}
                corpora[split] = Corpus.from_columns(texts, names)
        for split, corpus in corpora.items():
            corpus.write(folder / split, made_by={"generator": "scenes", "seed": seed})
    return {split: Corpus.read(folder / split, ["ja", "en"]) for split in splits}


def _draw_scene(path: Path, rng: Random) -> tuple[str, str]:
    """Save a random scene, and return its Japanese and English captions."""
    shape, colour = rng.choice(list(SHAPES)), rng.choice(list(COLOURS))
    count = rng.randint(1, len(NUMBERS))
    picture = Image.new("RGB", (SIZE, SIZE), "white")
    draw, cell, side = ImageDraw.Draw(picture), SIZE // CELLS, 22
    for place in rng.sample(range(CELLS**2), count):
        left, top = (cell * n + rng.randint(1, cell - side - 2) for n in divmod(place, CELLS))
        right, bottom = left + side, top + side
        if shape == "triangle":
            draw.polygon([(left, bottom), (right, bottom), (left + side / 2, top)], COLOURS[colour])
        else:
            outline = draw.ellipse if shape == "circle" else draw.rectangle
            outline((left, top, right, bottom), COLOURS[colour])
    picture.save(path)
    japanese, english = rng.choice(TEMPLATES)
    things = f"{NUMBERS[count - 1]} {colour} {shape}{'s' * (count > 1)}"
    be = "are" if count > 1 else "is"
    return japanese.format(shape=SHAPES[shape]), english.format(be=be, things=things)
