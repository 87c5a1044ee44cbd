"""A model refuses files, features and arguments that do not fit it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from mmtkit import features, models
from mmtkit.core import InputError
from mmtkit.core.hardware import choose_device
from mmtkit.models.networks import ARCHITECTURES
from tests.support import ROOT, refusal, train_tiny


@pytest.fixture(params=["format 1", "newest"])
def folder(request, scene_model, tmp_path):
    old = request.param == "format 1"
    source = ROOT / "tests/fixtures/format-1/gated" if old else scene_model("gated")
    return shutil.copytree(source, tmp_path / "model")


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text("utf-8")))))


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize(
    "change",
    [lambda t: t[1:], lambda t: t[:-9], lambda t: t[::-1], lambda t: {"a": 1}],
    ids=["first", "tail", "order", "kind"],
)
def test_a_changed_vocabulary_is_refused_by_its_file(folder, side, change):
    edit(folder / f"{side}.vocabulary.json", change)
    assert f"{side}.vocabulary.json" in refusal("models", "translate", folder, stdin="")


def test_shortened_codes_are_refused_by_their_file(folder):
    for codes in folder.glob("*.segmenter/2.bpe"):
        codes.write_text("\n".join(codes.read_text("utf-8").splitlines()[:-5]), "utf-8")
    assert "source.segmenter/2.bpe" in refusal("models", "translate", folder, stdin="")


def test_so_are_those_of_a_fine_tuned_model(folder):
    edit(folder / "training.json", lambda r: r | {"summary": r["summary"] | {"init": {}}})
    models.load(folder)
    for codes in folder.glob("*.segmenter/2.bpe"):
        codes.write_text("\n".join(codes.read_text("utf-8").splitlines()[:3]), "utf-8")
    assert "source.segmenter/2.bpe" in refusal("models", "translate", folder, stdin="")


def test_one_sides_shortened_codes_are_refused_too(folder):
    codes = folder / "source.segmenter/2.bpe"
    codes.write_text("\n".join(codes.read_text("utf-8").splitlines()[:-1]), "utf-8")
    assert "source.segmenter/2.bpe" in refusal("models", "translate", folder, stdin="")


def test_other_line_ends_and_another_search_are_no_damage(folder):
    for path in folder.rglob("*.*"):
        if path.suffix in (".json", ".bpe"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    edit(folder / "model.json", lambda m: m | {"search": m["search"] | {"beam": 2}})
    assert models.load(folder).search.beam == 2


def test_each_missing_key_is_refused_by_file(folder):
    path = folder / "model.json"
    whole = json.loads(path.read_text("utf-8"))
    damaged = [{k: v for k, v in whole.items() if k != key} for key in whole]
    for section, key in [("settings", "heads"), ("sizes", "image_dim")]:
        damaged.append(whole | {section: {k: v for k, v in whole[section].items() if k != key}})
    for manifest in damaged:
        path.write_text(json.dumps(manifest))
        with pytest.raises(InputError, match=r"model\.json"):
            models.load(folder)
    edit(folder / "source.segmenter/pipeline.json", lambda _: {"format_version": 1})
    path.write_text(json.dumps(whole))
    with pytest.raises(InputError, match=r"pipeline\.json"):
        models.load(folder)


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [
        ("settings", "dim", 2**16),
        ("settings", "dim", 2**70),
        ("settings", "encoder_layers", 10**9),
        ("sizes", "target_vocabulary", 10**12),
        ("sizes", "image_dim", 10**7),
    ],
)
def test_absurd_sizes_are_refused_before_they_take_memory(folder, section, key, value):
    (folder / "training.json").unlink()
    edit(folder / "model.json", lambda m: m | {section: m[section] | {key: value}})
    with pytest.raises(InputError, match=r"model\.json"):
        models.load(folder)


class Changed:
    """A store of the user's own."""

    def __init__(self, store, change):
        self.store, self.info, self.change = store, store.info, change

    def __contains__(self, id_):
        return id_ in self.store

    def batch(self, ids):
        return self.change(self.store.batch(ids))


def without_boxes(images):
    return replace(images, boxes=None)


@pytest.mark.parametrize("arch", ["concat", "object-relation"])
def test_a_model_that_learned_from_boxes_refuses_a_store_without(
    scene_model, scenes, tmp_path, arch
):
    with features.write_store(tmp_path, scenes.store.info.provenance) as writer:
        writer.add(scenes.test.images, without_boxes(scenes.store.batch(scenes.test.images)))
    load = models.load if arch == "concat" else models.load_captioner
    with pytest.raises(InputError, match="learned from the boxes"):
        load(scene_model(arch), features=tmp_path)
    assert models.load(scene_model("gated"), features=tmp_path).uses_images


def test_so_does_one_of_format_1_and_a_store_that_does_not_say():
    fixtures = ROOT / "tests/fixtures/format-1"
    store = features.Store(fixtures / "store")
    model = models.load(fixtures / "concat", features=Changed(store, without_boxes))
    with pytest.raises(InputError, match="learned from the boxes"):
        model.translate(["丸"], [next(iter(store))])


def test_a_model_that_learned_without_boxes_is_not_misled_by_them(scenes, tmp_path):
    store, test = Changed(scenes.store, without_boxes), scenes.test
    trained = train_tiny("concat", test, scenes.val, store, tmp_path, {"max_steps": 1, "beam": 1})
    ours, theirs = (
        np.concatenate(model.log_probs(test["ja"], test["en"], test.images))
        for model in (trained, models.load(tmp_path, features=scenes.store))
    )
    assert np.array_equal(ours, theirs)


@pytest.mark.parametrize("arch", [name for name, c in ARCHITECTURES.items() if c.uses_images])
def test_an_image_without_a_region_is_refused_by_name(scenes, tmp_path, arch):
    store = Changed(scenes.store, lambda images: replace(images, padding=~images.padding))
    with pytest.raises(InputError, match=r"'test-00000' has no region"):
        train_tiny(arch, scenes.test, scenes.val, store, tmp_path, {"max_steps": 1})


@pytest.mark.parametrize(
    "kind",
    [tuple, np.array, lambda items: pd.Series(items, range(9, 9 + len(items)))],
    ids=["tuple", "array", "series"],
)
def test_any_kind_of_list_serves_and_a_path_serves_as_a_store(scene_model, scenes, kind):
    lists = [column[:3] for column in (scenes.test["ja"], scenes.test["en"], scenes.test.images)]
    sources, targets, images = map(kind, lists)
    paths = kind(list(map(Path, lists[2])))
    model = models.load(scene_model("selective"), features=str(scenes.store.folder))
    assert model.translate(sources, paths) == model.translate(lists[0], lists[2])
    assert np.array_equal(model.log_probs(sources, targets, images)[2], model.log_probs(*lists)[2])
    assert len(model.inspect(sources, images)) == 3
    captioner = models.load_captioner(scene_model("object-relation"), features=scenes.store.folder)
    assert captioner.caption(paths) == captioner.caption(lists[2])


def test_a_wrong_type_is_refused_by_its_argument(scene_model, scenes, tmp_path):
    with pytest.raises(InputError, match=r"^features must be"):
        models.load(scene_model("gated"), features=np.zeros(3))
    with pytest.raises(InputError, match=r"^sentences\[1\] must be a string"):
        models.load(scene_model("transformer")).translate(["丸", None])
    with pytest.raises(InputError, match=r"^valid must be a Corpus"):
        models.train(scenes.train, "data/val", src="ja", tgt="en", out=tmp_path)


@pytest.mark.parametrize(
    "wrong", [{"out": None}, {"seed": "1"}, {"settings": ["dim=8"]}, {"src": None}, {"arch": 3}]
)
def test_a_wrong_type_is_refused_before_training(scenes, tmp_path, wrong):
    options = {"src": "ja", "tgt": "en", "out": tmp_path} | wrong
    with pytest.raises(InputError, match=r"^(out|seed|settings|Each language|arch) must be"):
        models.train(scenes.test, scenes.val, **options)


def test_a_wrong_type_is_refused_by_the_other_calls(scene_model):
    folder = scene_model("transformer")
    for name, call in [
        ("folder", lambda: models.load(None)),
        ("folder", lambda: models.read_summary(3)),
        ("batch_size", lambda: models.load(folder, batch_size="3")),
        ("n", lambda: models.load(folder).nbest(["丸"], n=0)),
    ]:
        with pytest.raises(InputError, match=f"^{name} must be"):
            call()


def test_an_apple_gpu_is_taken_where_there_is_one(scene_model):
    assert (choose_device("mps", 0, mps=True), choose_device("auto", 0, mps=True)) == ("mps", "cpu")
    if not torch.backends.mps.is_available():
        assert "no Apple GPU" in refusal(
            "models", "translate", scene_model("gru"), "--device", "mps"
        )
