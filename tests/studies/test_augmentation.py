import shutil
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from mmtkit import Corpus, features, models
from mmtkit.core import ImageBatch, InputError, Provenance, image_id
from mmtkit.studies import Augmentation
from mmtkit.studies.papers.nakamura.config import StrategyName
from mmtkit.studies.training import ENDLESS
from tests.support import ROOT, TINY, TINY_GRU, read

MATCHED = [name for name in get_args(StrategyName) if "reranked" in name or "filtered" in name]
OTHERS = [name for name in get_args(StrategyName) if name not in MATCHED]


@pytest.fixture(scope="module")
def config(scenes, tmp_path_factory):
    """Its training pairs and captions both include the images of val and test."""
    folder = tmp_path_factory.mktemp("augmentation")
    val, test = scenes.val.subset(range(5)), scenes.test.subset(range(5))
    train = val + scenes.train.subset(range(60)) + test
    for name, corpus in {"val": val, "test": test, "train": train}.items():
        corpus.write(folder / name)
    again = train.derive("en", "en", str.upper).derive("ja", "ja", lambda line: f"「{line}」")
    (train + again).write(folder / "captions")
    return Augmentation(
        base=folder,
        src="en",
        tgt="ja",
        train="train",
        valid="val",
        tests={"test": "test"},
        captions={"en": "captions", "ja": "captions"},
        caption_valid={"ja": "val"},
        features=scenes.store.folder,
        split=40,
        curve=[20],
        strategies=OTHERS,
        pairs_per_image=[1, 3],
        tag="<bt>",
        resamples=100,
        settings={"max_steps": 5, "valid_every": 5, "beam": 1},
        generation={"sample": True},  # so that even a barely trained model's image counts
        translator={"arch": "gated", "settings": TINY},
        text_translator={"arch": "gru", "settings": TINY_GRU},
        captioner={"arch": "object-relation", "settings": TINY},
    )


@pytest.fixture(scope="module")
def study(config):
    study = config.plan(config.base / "out", "cpu")
    assert {name: s.error for name, s in study.run().items() if s.state != "done"} == {}
    return study


def synthetic(study, row):
    return Corpus.read(study[f"generate/en/40/{row}/1"].folder / "corpus", ["en", "ja"])


def test_every_strategy_has_its_row_and_the_curve_its_sizes(study):
    report = study["report"].folder
    rows = [line.split(" | ")[0][2:] for line in read(report / "scores.md")[2:-2]]
    strategies = [f"+ {name}" for name in OTHERS]
    assert rows == ["real", *strategies, "+ pair-captions-3", "all real"]
    assert [line.split(" | ")[2] for line in read(report / "sizes.md")[2:]] == ["20", "40", "60"]
    assert models.read_summary(study["train/en/40/pair-captions-3/1"].folder)["pairs"] == 40 + 60


def test_no_held_out_image_reaches_a_training_and_no_real_one_is_augmented(study):
    corpora = {
        name: set(map(image_id, read(step.folder / "corpus.images")))
        for name, step in study.steps.items()
        if name.startswith(("data/", "generate/")) and "valid-" not in name
    }
    assert all(id_.startswith("train-") for ids in corpora.values() for id_ in ids)
    trainings = [step for name, step in study.steps.items() if name.startswith("train/")]
    needs = {need.name for step in trainings for need in step.needs}
    assert needs - corpora.keys() == {"data/en/valid-captions-ja"}
    assert {f.name.split(".")[0] for step in trainings for f in step.files} == {"val", "store"}
    real = corpora["data/en/real-40"]
    assert corpora["data/en/real-20"] < real == corpora["data/en/captions-ja"]
    assert all(not ids & real for name, ids in corpora.items() if name.startswith("generate/"))


def test_the_shuffled_control_sees_wrong_images_and_keeps_the_right_ones(study):
    right, wrong = (
        synthetic(study, f"{kind}-back-translate") for kind in ("multimodal", "shuffled")
    )
    assert (right.images, right["ja"]) == (wrong.images, wrong["ja"])
    assert right["en"] != wrong["en"]


class LikesBrightPictures:
    """And with those, long texts."""

    def fit(self, texts, pictures):
        brightness = np.array([np.mean(picture) for picture in pictures])
        lengths = np.array([len(text) for text in texts])
        return 1000 * brightness + 100 * np.sin(brightness * lengths)


def test_the_picture_reranks_and_filters_each_beside_its_control(config, scenes, monkeypatch):
    monkeypatch.setattr(features, "make_matcher", lambda name, device="auto": LikesBrightPictures())
    pictures = scenes.folder / "images"
    changes = {"strategies": MATCHED, "generation": {}, "image_dir": pictures, "keep_fittest": 0.5}
    study = Augmentation.parse(dict(config) | changes).plan(config.base / "matched", "cpu")
    for name in MATCHED:
        for need in with_needs(study[f"generate/en/40/{name}/1"]):
            assert study.run(need.name)[need.name].error is None
    plain, reranked, reranked_control, filtered, filtered_control = (
        synthetic(study, name) for name in ["back-translate", *MATCHED]
    )

    backward = models.load(study["train/en/40/backward-text-translator/1"].folder, beam=1)
    wanted = models.rerank(backward, pictures=pictures).translate(plain["ja"], plain.images)
    assert reranked["en"] == [f"<bt> {line}" for line in wanted] != reranked_control["en"]
    assert reranked.images == reranked_control.images == plain.images

    def brightness(corpus):
        return np.mean([np.mean(Image.open(pictures / name)) for name in corpus.images])

    assert len(filtered) == len(filtered_control) == len(plain) // 2
    assert {*filtered.rows(), *filtered_control.rows()} <= {*plain.rows()}
    assert brightness(filtered) > brightness(filtered_control)
    assert filtered_control.protected == plain.protected


@pytest.mark.parametrize(
    ("settings", "epochs", "steps"),
    [({}, 20, ENDLESS), ({"max_epochs": 7}, 7, ENDLESS), ({"max_steps": 50}, None, 50)],
)
def test_rows_make_equal_passes_unless_steps_are_given(config, tmp_path, settings, epochs, steps):
    study = Augmentation.parse(dict(config) | {"settings": settings}).plan(tmp_path)
    for row in ("real", "back-translate"):
        training = study[f"train/en/40/{row}/1"].settings["recipe"]["training"]
        assert (training["max_epochs"], training["max_steps"]) == (epochs, steps)


def test_some_strategies_may_get_only_the_first_seed(config, tmp_path):
    changes = {"seeds": [4, 5], "one_seed": "dual-caption"}
    steps = Augmentation.parse(dict(config) | changes).plan(tmp_path).steps
    assert {"train/en/40/dual-caption/4", "train/en/40/back-translate/5"} <= set(steps)
    assert not {"train/en/40/dual-caption/5", "train/en/captioner-en/5"} & set(steps)


def test_without_a_store_rows_share_a_recipe_and_held_out_images_stay_out(tmp_path):
    for name, images in [("train", [f"pictures/{n}.jpg" for n in range(20_000)]), ("val", ["7"])]:
        Corpus.from_columns({"de": images, "en": images}, images).write(tmp_path / name)
    data = {"base": tmp_path, "train": "train", "valid": "val", "tests": {"val": "val"}}
    plan = {"split": 10, "strategies": ["back-translate"], "translator": {"arch": "gru"}}
    study = Augmentation(src="de", tgt="en", **data, **plan).plan(tmp_path / "out")
    few, all_real = (study[f"train/de/{size}/real/1"] for size in (10, 19_999))
    assert few.settings["recipe"] == all_real.settings["recipe"]


def test_dropping_a_strategy_redoes_only_the_report(study, config):
    fewer = config.model_copy(update={"strategies": config.strategies[1:]})
    status = fewer.plan(study.folder).status()
    assert [name for name in status if status[name].state != "done"] == ["report"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"split": 60}, "below the 60 training images"),
        ({"strategies": "filtered-back-translate"}, "Set image_dir"),
        ({"strategies": "reranked-back-translate"}, "cannot sample"),
        ({"captions": {}}, "pair-captions needs captions"),
        ({"translator": {"arch": "gru"}}, "translator must read images"),
        ({"captioner": {"arch": "gated"}}, "not a captioner"),
        ({"captions": {"fr": "captions"}}, "captions in fr"),
        ({"captions": {"ja": "captions", "jpn": "val"}}, "ja and jpn are one language"),
        ({"generation": {"bean": 1}}, "generation.beam"),
        ({"also": {"fr": {"seeds": [2]}}}, "must be the same"),
    ],
)
def test_a_config_that_cannot_work_is_refused(config, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        Augmentation.parse(dict(config) | changes).plan(tmp_path)


@pytest.mark.parametrize("name", ["augmentation-small", "back-translation"])
def test_the_example_configs_are_valid(data, tmp_path, name):
    assert "report" in Augmentation.read(ROOT / f"examples/{name}.toml").plan(tmp_path).steps


def test_every_model_of_the_papers_config_takes_a_training_step(data, tmp_path):
    """On a few made-up lines, with features of the paper's shape."""
    texts = {"en": "A dog.", "de": "Ein Hund.", "fr": "Un chien.", "ja": "犬だ。"}
    images = {"train": list("abcd"), "captions": list("aabbccdd"), "val": ["v"], "test2016": ["t"]}
    for corpus in ("multi30k", "multi30k-captions", "flickr30k-ja"):
        for split, names in images.items():
            columns = {lang: [text] * len(names) for lang, text in texts.items()}
            Corpus.from_columns(columns, names).write(tmp_path / corpus / split)
    (tmp_path / "kytea").mkdir()
    shutil.copy(data / "kytea/tanaka.mod", tmp_path / "kytea/jp-0.4.7-1.mod")
    with features.write_store(tmp_path / "store", Provenance("test")) as writer:
        grids = np.random.default_rng(0).random((6, 196, 1024))
        writer.add(list("abcdvt"), ImageBatch(grids, np.zeros((6, 196), dtype=bool)))

    paper = Augmentation.read(ROOT / "examples/augmentation-paper.toml")
    sizes = {"split": 2, "real": [2], "curve": []}
    changes = {"base": tmp_path, "features": "store", "extract": None, "image_dir": None, **sizes}
    changes |= {"also": {src: own | sizes for src, own in paper.also.items()}}
    study = Augmentation.parse(dict(paper) | changes | {"settings": {"max_steps": 1}}).plan(
        tmp_path / "out", "cpu"
    )

    # The other trainings are of these very models, on other text.
    trainings = [step for name, step in reversed(study.steps.items()) if name.startswith("train/")]
    kinds = {step.settings["arch"]: step for step in trainings}
    assert len(kinds) == 3
    for step in [*kinds.values(), *(study[f"train/{src}/2/real/1"] for src in ("fr", "ja"))]:
        for need in with_needs(step):
            assert study.run(need.name)[need.name].error is None
        summary = models.read_summary(step.folder)
        assert summary["steps"] == 1
        assert summary["parameters"] > 5_000_000


def with_needs(step):
    return [*(earlier for need in step.needs for earlier in with_needs(need)), step]
