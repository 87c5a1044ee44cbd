import json
import zlib

import pytest

from mmtkit import Corpus
from tests.support import invoke, refusal, write

ROWS = [
    ('"sale" signs in a shop', "https://a.example/x/shop%201.jpg?w=5"),
    ("a dead link", "http://a.example/gone.jpg"),
    ("a boat", "https://b.example/boat.png"),
]


def convert(tmp_path, kind, pictures, *flags):
    (tmp_path / "pictures").mkdir(exist_ok=True)
    for name in pictures:
        (tmp_path / "pictures" / name).touch()
    paths = ["--image-dir", tmp_path / "pictures", "-o", tmp_path / "out"]
    return "datasets", kind, tmp_path / "input", *paths, *flags


def rows(tmp_path, lang="en"):
    corpus = Corpus.read(tmp_path / "out", [lang])
    return list(zip(corpus[lang], corpus.images, strict=True))


@pytest.mark.parametrize("link_first", [False, True])
@pytest.mark.parametrize("header", [[], [("alt_text", "image_url")]])
@pytest.mark.parametrize(
    ("names", "ids"),
    [
        ("{name}", ["shop 1", "boat"]),
        ("{row:03d}", ["000", "002"]),
        ("{line}_{crc}", [f"{n + 1}_{zlib.crc32(ROWS[n][1].encode())}" for n in (0, 2)]),
    ],
)
def test_each_caption_gets_its_own_picture(tmp_path, names, ids, header, link_first):
    write(tmp_path / "input", ["\t".join(row[:: -1 if link_first else 1]) for row in header + ROWS])
    result = invoke(*convert(tmp_path, "conceptual", [f"{i}.jpg" for i in ids], "--names", names))
    assert rows(tmp_path) == [(ROWS[0][0], ids[0]), (ROWS[2][0], ids[1])]
    assert "dropped 1 whose picture is not there" in result.stderr


def test_a_picture_that_two_urls_could_be_is_not_guessed(tmp_path):
    more = [("a ship", "https://c.example/boat.png"), ("signs again", ROWS[0][1])]
    write(tmp_path / "input", ["\t".join([*row, "label,label"]) for row in ROWS + more])
    result = invoke(*convert(tmp_path, "conceptual", ["shop 1.jpg", "boat.png"]))
    assert [id_ for _, id_ in rows(tmp_path)] == ["shop 1"] * 2
    assert "dropped 2 whose picture could be that of another URL" in result.stderr


def test_a_table_that_cannot_be_used_is_refused(tmp_path):
    write(tmp_path / "input", map("\t".join, ROWS))
    assert "--names" in refusal(*convert(tmp_path, "conceptual", ["0.jpg"]))
    assert "Cannot name" in refusal(*convert(tmp_path, "conceptual", [], "--names", "{id}"))
    write(tmp_path / "input", map(",".join, ROWS))
    assert "input:1: not a caption and a URL" in refusal(*convert(tmp_path, "conceptual", []))


def test_coco_captions_are_grouped_by_image_on_one_line_each(tmp_path):
    images = [{"id": n, "file_name": f"val2014/COCO_{n:04d}.jpg"} for n in (9, 4, 5)]
    texts = [(4, "猫\nです \n"), (9, "犬"), (5, "鳥"), (4, " "), (4, "ねこ")]
    annotations = [{"image_id": id_, "caption": text} for id_, text in texts]
    (tmp_path / "input").write_text(json.dumps({"images": images, "annotations": annotations}))
    command = convert(tmp_path, "coco", ["COCO_0009.jpg", "COCO_0004.jpg"], "--lang", "ja")
    assert "no image 'val2014/COCO_0005.jpg'" in refusal(*command)
    assert "dropped 1 with a blank caption" in invoke(*command, "--skip-missing").stderr
    assert rows(tmp_path, "ja") == [
        ("犬", "COCO_0009"),
        ("猫 です", "COCO_0004"),
        ("ねこ", "COCO_0004"),
    ]
    assert "already exists" in refusal(*command, "--skip-missing")
    other = convert(tmp_path, "coco", ["4.jpg", "5.jpg", "9.jpg"], "--names", "{id}", "--force")
    assert "out.ja goes with it" in refusal(*other)
    invoke(*other, "--lang", "ja")
    assert [id_ for _, id_ in rows(tmp_path, "ja")] == list("9445")
    (tmp_path / "input").write_text(
        json.dumps({"images": images, "annotations": [{"image_id": 4}]})
    )
    assert "not a COCO caption file" in refusal(*command, "--force")
