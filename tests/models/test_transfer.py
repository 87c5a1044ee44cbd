"""Learning from data without triples: warm starts and imagination."""

import numpy as np
import pytest
import torch

from mmtkit import Corpus, models
from mmtkit.core import InputError
from mmtkit.datasets.scenes import COLOURS
from mmtkit.models.data.batches import Examples
from tests.support import SPECIAL, TINY_FLAGS, image_input, run, train_tiny

FROZEN = {"max_steps": 1, "learning_rate": 1e-30, "muon_learning_rate": 1e-30}


@pytest.mark.parametrize(
    ("origin", "arch"), [("transformer", "gated"), ("gru", "doubly-attentive")]
)
def test_a_text_model_starts_a_multimodal_one(origin, arch, scene_model, scenes, tmp_path):
    more = scenes.test + Corpus.from_columns({"ja": ["猫"], "en": ["é"]}, ["val-00000"])
    options = {"arch": arch, "features": scenes.store, "init": scene_model(origin), "device": "cpu"}
    model = models.train(
        more, scenes.val, src="ja", tgt="en", settings=FROZEN, out=tmp_path, **options
    )
    saved, own = models.load(scene_model(origin), device="cpu"), model.network.state_dict()
    assert model.target.vocabulary.tokens == (*saved.target.vocabulary.tokens, "é", "猫")
    for name, tensor in saved.network.state_dict().items():
        torch.testing.assert_close(own[name][: len(tensor)], tensor)
    report = models.read_summary(tmp_path)["init"]
    assert "encoder" in report["loaded"]
    assert {name.split("_")[0] for name in report["new"]} == {"image"}


def test_a_warm_start_learns_what_the_text_model_could_not(scene_model, scenes, tmp_path):
    data = ["--train", scenes.folder / "train", "--valid", scenes.folder / "val", "--src", "ja"]
    images = ["--arch", "gated", "--features", scenes.store.folder, "--tgt", "en", "-o", tmp_path]
    run(
        "models",
        "train",
        *data,
        *images,
        *TINY_FLAGS,
        "--init",
        scene_model("transformer"),
        *("--max-steps", 300, "--set", "dropout=0"),
    )
    before, after = (
        models.read_summary(f)["valid_bleu"] for f in (scene_model("transformer"), tmp_path)
    )
    assert after > before + 10


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"dim": 64}}, "has model.dim 32, and this training has 64"),
        ({"src": "en", "tgt": "ja"}, "has the languages"),
        ({"tokenized": True}, "has tokenized False"),
        ({"src_steps": ["mecab"]}, "brings its own segmenters"),
        ({"arch": "gru"}, "Transformer cannot start Gru"),
    ],
)
def test_a_mismatch_is_refused_by_name(scene_model, scenes, tmp_path, options, message):
    options = {"src": "ja", "tgt": "en", "init": scene_model("transformer")} | options
    with pytest.raises(InputError, match=message):
        models.train(scenes.test, scenes.val, out=tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_fine_tuning_keeps_the_architecture_unless_told_otherwise(scene_model, scenes, tmp_path):
    options = {"init": scene_model("gated"), "features": scenes.store, "settings": FROZEN}
    assert models.train(
        scenes.test, scenes.val, src="ja", tgt="en", out=tmp_path, **options
    ).uses_images


def test_a_model_is_not_replaced_by_its_own_fine_tuning(scene_model, scenes):
    folder = scene_model("transformer")
    with pytest.raises(InputError, match="both --init and the output"):
        models.train(
            scenes.test, scenes.val, src="ja", tgt="en", init=folder, out=folder, force=True
        )


@torch.no_grad()
def colours_of_the_nearest_images(model, corpus, store):
    sources = list(map(model.source.encode, corpus["en"]))
    examples = Examples(SPECIAL, sources, None, corpus.images, image_input(store))
    batch = examples.batch(range(len(corpus)), torch.device("cpu"))
    images = torch.nn.functional.normalize(model.network.image_input(batch.images)[:, 0])
    nearest = (model.network.imagine(model.network.encode(batch)) @ images.T).argmax(1)
    colours = np.array([next(c for c in COLOURS if c in text.split()) for text in corpus["en"]])
    return colours[nearest], colours


def test_imagination_learns_from_text_without_images_and_images_without_translations(
    scenes, tmp_path
):
    parallel = Corpus.from_columns({lang: scenes.train[lang][:300] for lang in ("en", "ja")})
    parallel = parallel.subset(np.flatnonzero(~np.isin(parallel["en"], scenes.val["en"])))
    captions = scenes.train.subset(range(300, 600)).select(["en"])
    options = {"src": "en", "tgt": "ja", "captions": captions}
    settings = {"max_steps": 300, "valid_every": 300, "dropout": 0}
    model = train_tiny(
        "imagination", parallel, scenes.val, scenes.store, tmp_path, settings, **options
    )
    assert models.load(tmp_path).translate(scenes.test["en"]) == scenes.test["ja"]
    assert np.mean(np.equal(*colours_of_the_nearest_images(model, scenes.test, scenes.store))) > 0.8
    with pytest.raises(InputError, match="names no image"):
        train_tiny("imagination", parallel, scenes.val, scenes.store, tmp_path / "other", settings)
