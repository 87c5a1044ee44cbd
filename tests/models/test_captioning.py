import numpy as np
import pytest
from sacrebleu.metrics import BLEU

from mmtkit import Corpus, models
from mmtkit.datasets.scenes import SHAPES, TEMPLATES
from tests.support import TINY_FLAGS, read, refusal, run, run_json, train_tiny, write


def test_a_captioner_is_validated_against_all_captions_of_an_image(scenes, tmp_path):
    texts, images = scenes.val["en"], scenes.val.images
    second = [text.replace("I can see", "Here are").replace("A child", "She") for text in texts]
    Corpus.from_columns({"en": texts + second[:-1]}, images + images[:-1]).write(tmp_path / "val")
    corpora = ["--train", scenes.folder / "train", "--valid", tmp_path / "val", "--tgt", "en"]
    store, model = ["--features", scenes.store.folder], tmp_path / "model"
    train = ["models", "train", *corpora, *store, *TINY_FLAGS, "--max-steps", 60, "-o", model]
    assert "needs --src" in refusal(*train)
    with_source = ["--arch", "object-relation", "--src", "ja", "--valid", scenes.folder / "val"]
    assert "leave out --src" in refusal(*train, *with_source)
    summary = run_json(*train, "--arch", "object-relation")

    listed = write(tmp_path / "list", [images[0], "", *images[1:]])
    run("models", "caption", model, "--images", listed, *store, "-o", tmp_path / "out")
    first, blank, *others = read(tmp_path / "out")
    expected = BLEU().corpus_score([first, *others], [texts, [*second[:-1], None]]).score
    assert (blank, summary["valid_bleu"]) == ("", expected)
    assert expected > 0
    assert "is a captioner" in refusal("models", "translate", model, stdin="a\n")


def test_joint_captions_are_translations_of_each_other(scenes, tmp_path):
    settings = {"max_steps": 500, "valid_every": 500, "dropout": 0, "region_dropout": 0}
    data = scenes.train, scenes.val, scenes.store
    train_tiny("object-relation", *data, tmp_path, settings, languages=["en", "ja"])
    # Sampled, so that the wording varies and only the first caption can tell it to the second.
    model = models.load_captioner(tmp_path, features=scenes.store, sample=True, temperature=0.5)
    captions = model.caption(scenes.test.images)
    agreeing = [
        japanese
        for english, japanese in zip(captions["en"], captions["ja"], strict=True)
        for pattern, wording in TEMPLATES
        for shape, word in SHAPES.items()
        if japanese == pattern.format(shape=word)
        and shape in english
        and english[:3] == wording[:3]
    ]
    assert len(agreeing) >= 0.8 * len(scenes.test)
    assert len(set(agreeing)) >= 4

    both, first = (
        model.log_probs(c, scenes.test.images) for c in (captions, {"en": captions["en"]})
    )
    assert np.allclose(both[0][: len(first[0])], first[0], atol=1e-4)
    flags = ["--images", scenes.folder / "test.images", "--features", scenes.store.folder]
    lines = run(
        "models", "caption", tmp_path, *flags, "--sample", "--temperature", 0.5
    ).splitlines()
    assert [tuple(line.split("\t")) for line in lines] == list(zip(*captions.values(), strict=True))


def test_the_seed_decides_the_samples(scene_model, scenes):
    model = models.load(scene_model("transformer"), sample=True)
    a, b, c = (model.with_search(seed=seed).translate(scenes.test["ja"]) for seed in (1, 1, 2))
    assert a == b != c
    with pytest.raises(ValueError, match="one output"):
        model.nbest(["丸"], n=2)


def test_a_decoder_that_looks_is_inspected_along_its_translation(scene_model, scenes):
    model = models.load(scene_model("doubly-attentive"), features=scenes.store)
    sources, images = scenes.test["ja"][:3], scenes.test.images[:3]
    found = model.inspect(sources, images)
    assert [model.target.segmenter.join(f.tokens) for f in found] == model.translate(
        sources, images
    )
    assert found[0].attention.shape == (len(found[0].gate), 16)
