import json
import zlib

import pytest

from mmtkit import Corpus, datasets
from mmtkit.core import InputError
from tests.support import invoke, refusal, run, write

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


VTLM = [
    ("0_91.jpg", "http://a.example/cat.jpg", "a cat .", "eine Katze ."),
    ("1_35.jpg", "http://a.example/gone.jpg", "a dead link", "ein toter Link"),
    ("2_77", "https://b.example/cat.jpg", "a boat", "ein Boot"),
]


@pytest.mark.parametrize(("names", "ids"), [("{name}", ["0_91", "2_77"]), ("{row}", ["0", "2"])])
def test_vtlms_table_gives_both_languages(tmp_path, names, ids):
    write(tmp_path / "input", map("\t".join, VTLM))
    run(*convert(tmp_path, "conceptual", [f"{id_}.jpg" for id_ in ids], "--names", names))
    assert rows(tmp_path, "en") == list(zip(["a cat .", "a boat"], ids, strict=True))
    assert rows(tmp_path, "de") == list(zip(["eine Katze .", "ein Boot"], ids, strict=True))


def test_the_languages_of_vtlms_table_are_chosen_or_named(tmp_path):
    table, pictures = write(tmp_path / "input", map("\t".join, VTLM)), ["2_77"]
    german = datasets.read_conceptual(table, pictures, lang="de")
    assert (german.languages, german["de"]) == (("de",), ["ein Boot"])
    assert datasets.read_conceptual(table, pictures, lang="en,gsw")["gsw"] == ["ein Boot"]
    with pytest.raises(InputError, match="a language for each"):
        datasets.read_conceptual(table, pictures, lang="ja")
    write(table, map("\t".join, [*VTLM, (*VTLM[0], "more")]))
    with pytest.raises(InputError, match="input:4: it has 5 columns"):
        datasets.read_conceptual(table, pictures)


def test_captions_of_one_word_are_not_taken_for_file_names(tmp_path):
    lines = [
        f"{word}\thttp://a.example/{n}.jpg\tlabel\t0.9" for n, word in enumerate(["cat", "犬1"])
    ]
    corpus = datasets.read_conceptual(write(tmp_path / "input", lines), ["0", "1"])
    assert corpus["en"] == ["cat", "犬1"]


def test_coco_captions_are_grouped_by_image_on_one_line_each(tmp_path):
    images = [{"id": n, "file_name": f"val2014/COCO_{n:04d}.jpg"} for n in (9, 4, 5)]
    texts = [(4, "猫\nです \n"), (9, "犬"), (5, "鳥"), (4, " "), (4, "ねこ")]
    annotations = [{"image_id": id_, "caption": text} for id_, text in texts]
    (tmp_path / "input").write_text(json.dumps({"images": images, "annotations": annotations}))
    command = convert(tmp_path, "coco", ["COCO_0009.jpg", "COCO_0004.jpg"], "--lang", "ja")
    assert "'COCO_0009' may be another picture" in refusal(*command)
    command = [*command, "--names", "{base}"]
    assert "no image 'COCO_0005.jpg'" in refusal(*command)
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
