"""Rows that a grid does not train, contrastive tests, and what a grid extracts."""

import json
import shutil

import pytest
from PIL import Image

from mmtkit import Corpus, analysis, features, models, studies
from mmtkit.core import InputError
from mmtkit.datasets.scenes import COLOURS
from tests.support import TINY, read, write


def other_colour(line):
    colour = next(word for word in line.split() if word in COLOURS)
    return line.replace(colour, next(other for other in COLOURS if other != colour))


@pytest.fixture(scope="module")
def folder(scenes, scene_model, tmp_path_factory):
    """A test set, a contrastive one with its own pictures, and outputs for both."""
    folder, test = tmp_path_factory.mktemp("rows"), scenes.test.subset(range(12))
    test.write(folder / "test")
    wrong = list(map(other_colour, test["en"]))
    (folder / "colours").mkdir()
    (folder / "own-pictures").mkdir()
    pictures = features.PictureFolder(scenes.folder / "images")
    for number, name in enumerate(test.images):
        pictures.open(name).save(folder / "own-pictures" / f"own{number}.png")
    write(folder / "colours/img.order", [f"own{number}.png" for number in range(len(test))])
    texts = {"src.ja": test["ja"], "correct.en": test["en"], "incorrect.en": wrong}
    for name, lines in texts.items():
        write(folder / "colours" / name, lines)
    Corpus.from_columns({"ja": test["ja"], "en": test["en"]}).write(folder / "text-alone")
    write(folder / "wrong.en", wrong)
    write(folder / "short.en", wrong[1:])
    write(folder / "fairseq.log", [f"H-{n}\t-0.5\t{test['en'][n]}" for n in reversed(range(12))])
    shutil.copytree(scene_model("transformer"), folder / "text")
    shutil.copytree(scene_model("selective"), folder / "seeing")
    return folder


def grid(scenes, folder, systems, **changes):
    tests = {"test": "test", "colours": {"contrastive": "colours", "image_dir": "own-pictures"}}
    values = {"src": "ja", "tgt": "en", "base": folder, "tests": tests, "resamples": 200}
    values |= {"image_dir": scenes.folder / "images", "systems": systems}
    return studies.Grid.parse(values | changes)


def test_saved_models_and_outside_outputs_meet_in_one_table(scenes, folder, tmp_path):
    systems = {
        "text": {"model": "./text"},
        "seeing": {"model": folder / "seeing", "settings": {"beam": 2}},
        "theirs": {"outputs": {"test": "fairseq.log", "colours": "wrong.en"}},
        "twice": {"outputs": {"test": ["fairseq.log", "wrong.en"]}},
    }
    statuses = grid(scenes, folder, systems).plan(tmp_path).run()
    assert {status.state for status in statuses.values()} == {"done"}
    assert read(tmp_path / "translate/theirs/test/output.en") == read(folder / "test.en")

    found = json.loads((tmp_path / "report/results.json").read_text())["comparisons"]
    bleu, translated, ranked = ({s["name"]: s for s in c["systems"]} for c in found.values())
    assert (list(translated), list(ranked)) == (["text", "seeing", "theirs"], ["text", "seeing"])
    assert (bleu["theirs"]["score"], translated["theirs"]["score"]) == (100, 0)
    assert bleu["twice"]["runs"][0] == 100 > bleu["twice"]["runs"][1]
    model = models.load(folder / "seeing", features=folder / "own-pictures", beam=2)
    expected = analysis.contrastive_accuracy(model, folder / "colours", translate=True)
    assert ranked["seeing"]["score"] == pytest.approx(100 * expected.accuracy)
    assert translated["seeing"]["score"] == pytest.approx(100 * expected.translated.accuracy)
    assert ranked["seeing"]["score"] > ranked["text"]["score"]

    header, _, *rows = read(tmp_path / "report/scores.md")
    assert "test BLEU | colours translated accuracy | colours ranked accuracy" in header
    assert rows[3].endswith("|  |  |")  # it was not asked for, so it is not called missing
    assert "to see the attention of seeing" in (tmp_path / "report/report.html").read_text()


def test_a_test_set_is_an_input_under_any_code_of_its_language(scenes, folder, tmp_path):
    systems = {"theirs": {"outputs": {"test": "wrong.en"}}}
    study = grid(scenes, folder, systems, tgt="eng", tests={"test": "test"}).plan(tmp_path)
    assert folder / "test.en" in study["score/theirs/test/bleu"].files


def test_imported_features_must_have_a_contrastive_tests_pictures(
    scenes, scene_regions, folder, tmp_path
):
    data = {"train": scenes.folder / "train", "valid": scenes.folder / "val"}
    tests = {"c": {"contrastive": "colours", "image_dir": "own-pictures"}}
    systems = {"imported": {"arch": "gated", "features": scene_regions.folder}}
    config = grid(scenes, folder, systems, tests=tests, **data)
    with pytest.raises(InputError, match=r"img\.order:1"):
        config.plan(tmp_path)


def test_the_lines_of_one_sentence_are_resampled_together():
    found = analysis.Contrast.of([1, 0, 1, 1, 1], [0, 1, 0, 0, 0], [7, 7, 3, 3, 3]).measurement
    assert (found.score.score, found.sentences) == (80, [100, 50])
    assert found.total(found.statistics.sum(0)) == 80


@pytest.mark.parametrize(
    ("system", "changes", "message"),
    [
        ({"outputs": {"test": "short.en"}}, {}, "short.en has 11, the test test has 12"),
        ({"outputs": {"test": "gone.en"}}, {}, "gone.en"),
        ({"outputs": {"tset": "wrong.en"}}, {}, "Did you mean 'test'"),
        ({"outputs": {"test": "wrong.en"}}, {}, "has no outputs for the test colours"),
        ({"outputs": {"test": ["wrong.en"] * 2, "colours": "wrong.en"}}, {}, "equally many"),
        ({"outputs": {"test": "wrong.en"}, "rerank": "siglip2"}, {}, "rerank has no effect"),
        ({"model": "gone"}, {}, "Name the folder of a saved model"),
        ({"model": "text", "preset": "best"}, {}, "preset has no effect"),
        ({"model": "text"}, {"tokenized": True}, "tokenized = false"),
        ({"model": "seeing"}, {"image_dir": None}, "Set image_dir or features"),
        ({"model": "seeing"}, {"tests": {"c": {"contrastive": "colours"}}}, "img.order:1"),
        ({"model": "text"}, {"tests": {"c": {"contrast": "colours"}}}, "tests.c.contrastive"),
        ({}, {}, "needs train and valid"),
        ({"model": "text"}, {"settings": {"beem": 1}}, "settings.beem has no effect"),
        (
            {},
            {"train": "text-alone", "valid": "test", "tests": {"c": {"contrastive": "colours"}}},
            "The test c: 12 of the 12 rows",
        ),
    ],
)
def test_a_wrong_row_is_refused_before_any_step(scenes, folder, tmp_path, system, changes, message):
    with pytest.raises(InputError, match=message):
        grid(scenes, folder, {"only": system}, **changes).plan(tmp_path)


def test_a_grid_extracts_what_it_names_and_new_pictures_train_nothing_again(scenes, tmp_path):
    pictures = shutil.copytree(scenes.folder / "images", tmp_path / "images")
    parts = {
        "train": scenes.train.subset(range(20)),
        "val": scenes.val.subset(range(3)),
        "test": scenes.test.subset(range(3)),
    }
    for name, corpus in parts.items():
        corpus.write(tmp_path / name)
    later = scenes.test.subset(range(3, 6))
    boxes = [f"{name}#xywh=0,0,20,20" for name in later.images]
    Corpus.from_columns({lang: later[lang] for lang in later.languages}, boxes).write(
        tmp_path / "boxes"
    )
    systems = {
        "fine": {"arch": "selective"},
        "coarse": {"arch": "selective", "extract": {"extractor": "pixels", "grid": 2}},
    }

    def plan(**tests):
        config = {"train": "train", "valid": "val", "tests": tests, "image_dir": "images"}
        config |= {
            "extract": {"extractor": "pixels"},
            "settings": TINY | {"max_steps": 2, "beam": 1},
        }
        return grid(scenes, tmp_path, systems, **config).plan(tmp_path / "out")

    def to_do(study):
        return {name.split("/")[0] for name, s in study.status().items() if s.state != "done"}

    study = plan(test="test")
    study.steps.pop("report")
    assert {status.state for status in study.run().values()} == {"done"}
    stores = [features.open_store(study[n].folder) for n in study.steps if "features" in n]
    assert [len(store) for store in stores] == [23, 3, 23, 3]
    assert stores[0].info.regions > stores[2].info.regions == 4
    assert (
        models.load(tmp_path / "out/train/coarse/1").images.provenance == stores[2].info.provenance
    )

    Image.new("RGB", (32, 32)).save(pictures / "unrelated.png")
    study = plan(test="test", boxes="boxes")
    assert not {"features", "train"} & to_do(study)
    for name in study.steps:
        if "boxes" in name and not name.startswith("image-use"):
            assert study.run(name)[name].state == "done"

    changed = features.PictureFolder(pictures).path(parts["train"].images[0])
    Image.new("RGB", (32, 32)).save(changed)
    assert {"features", "train"} <= to_do(plan(test="test"))
