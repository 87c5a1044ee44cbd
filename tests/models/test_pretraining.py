"""Pre-training on generated scenes, and translators that start from it."""

import numpy as np
import pytest
import torch

from mmtkit import Corpus, models
from mmtkit.core.errors import InputError, Interrupted
from mmtkit.datasets.scenes import COLOURS
from mmtkit.models.data.masking import joined, showing
from mmtkit.models.training.trainer import Trainer
from mmtkit.tokenize import Bpe
from tests.support import END, TINY_ENCODER, UNKNOWN, refusal, run, run_json

FROZEN = {"max_steps": 1, "learning_rate": 1e-30, "muon_learning_rate": 1e-30, "beam": 1}
JAPANESE = dict(zip(COLOURS, "赤緑青黄紫黒", strict=True))
SMALL = {key: value for key, value in TINY_ENCODER.items() if key.startswith("model")}


def with_colours(corpus):
    """The Japanese names the colour too, so that only the image is left once both are masked."""
    colours = [next(c for c in COLOURS if c in text.split()) for text in corpus["en"]]
    japanese = [f"{JAPANESE[c]}、{text}" for c, text in zip(colours, corpus["ja"], strict=True)]
    return Corpus.from_columns({"ja": japanese, "en": corpus["en"]}, corpus.images), colours


@pytest.fixture(scope="module")
def pretrained(scenes, scene_regions, tmp_path_factory):
    root = tmp_path_factory.mktemp("pretrained")
    settings = {"max_steps": 500, "valid_every": 500, "mask_rate": 0.3, "merges": 0}
    for objective, store in [("tlm", None), ("vtlm", scene_regions)]:
        models.pretrain(
            *(with_colours(corpus)[0] for corpus in (scenes.train, scenes.test)),
            **{"objective": objective, "src": "ja", "tgt": "en", "features": store},
            **{"settings": TINY_ENCODER | settings, "out": root / objective, "device": "cpu"},
        )
    return root


@pytest.fixture(scope="module")
def like_the_paper(scenes, scene_regions, tmp_path_factory):
    """A tiny VTLM with all the paper's kinds of tensor, none of them at its first values."""
    folder = tmp_path_factory.mktemp("paper")
    settings = SMALL | {"encoder_layers": 2, "max_steps": 3, "learning_rate": 0.01, "merges": 30}
    options = {"preset": "hirasawa-pretraining", "settings": settings, "features": scene_regions}
    models.pretrain(
        scenes.val, scenes.test, objective="vtlm", src="ja", tgt="en", out=folder, **options
    )
    return folder


def fine_tune(scenes, init, out, data=None, **options):
    options = {"src": "ja", "tgt": "en", "settings": FROZEN, "device": "cpu"} | options
    return models.train(data or scenes.val, scenes.test.subset([0]), init=init, out=out, **options)


def test_vtlm_fills_in_a_colour_from_the_image_and_tlm_cannot(pretrained, scenes, scene_regions):
    test, colours = with_colours(scenes.test)

    def accuracy(objective, hide):
        model = models.load_pretrained(pretrained / objective, features=scene_regions)
        guesses = model.fill_in(test["ja"], test["en"], test.images, hide=hide)
        return np.mean(
            [found[-1] == colour for found, colour in zip(guesses, colours, strict=True)]
        )

    both = [*COLOURS, *JAPANESE.values()]
    assert accuracy("vtlm", both) > 0.85
    assert accuracy("tlm", both) < 0.4
    assert accuracy("tlm", list(COLOURS)) > 0.85  # it does read the other sentence
    with pytest.raises(InputError, match="'mauve' is not one of the model's tokens"):
        accuracy("tlm", ["mauve"])


def test_validation_beats_guessing_by_frequency(pretrained):
    tlm, vtlm = (models.read_summary(pretrained / name) for name in ("tlm", "vtlm"))
    assert max(s["valid_perplexity"] / s["frequency_perplexity"] for s in (tlm, vtlm)) < 0.2
    assert vtlm["valid_region_accuracy"] > vtlm["frequency_region_accuracy"] + 0.5
    assert "valid_region_accuracy" not in tlm


@pytest.mark.parametrize("cross_attention", ["random", "copy"])
@pytest.mark.parametrize(("src", "tgt"), [("ja", "en"), ("en", "ja")])
def test_each_tensor_equals_its_source_and_none_is_shared(
    like_the_paper, scenes, scene_regions, tmp_path, cross_attention, src, tgt
):
    options = {"arch": "concat", "features": scene_regions, "cross_attention": cross_attention}
    network = fine_tune(scenes, like_the_paper, tmp_path, src=src, tgt=tgt, **options).network
    saved = models.load_pretrained(like_the_paper, device="cpu").network.state_dict()
    for name, tensor in network.state_dict().items():
        origin = name.replace("decoder", "encoder").replace("cross_", "self_")
        source = saved[origin.replace("source_in", "in").replace("target_in", "in")]
        if "input.language" in name:
            source = source[[["ja", "en"].index(src if "source" in name else tgt)]]
        is_new = "cross_" in name and cross_attention == "random"
        assert torch.allclose(tensor, source, atol=1e-20, rtol=0) != is_new, name
    parameters = [p for _, p in network.named_parameters(remove_duplicate=False)]
    assert len({p.untyped_storage().data_ptr() for p in parameters}) == len(parameters)
    report = models.read_summary(tmp_path)["init"]
    assert report["new"] == ["cross_attention"] * (cross_attention == "random")
    assert report["unused"] == ["image_classifier"]


def test_a_translator_reads_its_sentences_as_pre_training_did(like_the_paper, scenes, tmp_path):
    translator = fine_tune(scenes, like_the_paper, tmp_path)
    encoder = models.load_pretrained(like_the_paper, device="cpu").network
    examples, _ = translator._pairs(scenes.val["ja"], scenes.val["en"], None)
    batch, seen = examples.batch([0], torch.device("cpu")), []
    for layer in (translator.network.source_input, translator.network.target_input):
        layer.register_forward_hook(lambda _layer, _input, output: seen.append(output))
    translator.network.teacher_forced(batch.target, translator.network.encode(batch))
    shown = showing(batch, joined(batch, END))
    expected, _ = models.networks.Tlm.embed(encoder, shown, None)
    torch.testing.assert_close(torch.cat(seen, 1), expected[:, :-1])


def test_after_tlm_the_visual_layers_are_new_and_another_fusion_keeps_its_own(
    pretrained, scenes, tmp_path
):
    for objective, arch in [("tlm", "concat"), ("vtlm", "gated")]:
        options = {"arch": arch, "features": scenes.store}
        model = fine_tune(scenes, pretrained / objective, tmp_path / arch, **options)
        assert "image_projection" in models.read_summary(tmp_path / arch)["init"]["new"]
    (found,) = model.inspect(scenes.val["ja"][:1], scenes.val.images[:1])
    assert len(found.gate) == len(found.tokens)


def test_pre_training_gives_fine_tuning_a_start(pretrained, scenes, scene_regions, tmp_path):
    options = {"arch": "concat", "features": scene_regions, "src": "ja", "tgt": "en"}
    short = {"max_steps": 60, "valid_every": 60, "warmup_steps": 10, "dropout": 0}
    starts = {
        "vtlm": {"init": pretrained / "vtlm", "settings": short},
        "scratch": {"settings": short | SMALL | {"decoder_layers": 1, "merges": 0}},
    }
    losses = {}
    for name, start in starts.items():
        model = models.train(
            scenes.val, scenes.train.subset([0]), out=tmp_path / name, **options, **start
        )
        scores = model.log_probs(scenes.test["ja"], scenes.test["en"], scenes.test.images)
        losses[name] = -np.concatenate(scores).mean()
    assert losses["vtlm"] < losses["scratch"]


@pytest.mark.parametrize("through_files", [False, True])
def test_a_new_whole_word_starts_from_its_pieces_and_a_new_character_is_added(
    like_the_paper, scenes, tmp_path, through_files
):
    word = "sea" if through_files else "cheese"  # codes may be adapted on other text
    more = scenes.val + Corpus.from_columns({"ja": ["猫"] * 2, "en": [word] * 2})
    before = models.load_pretrained(like_the_paper, device="cpu")
    options = {"adapt_min_count": 2}
    if through_files:
        (codes,) = like_the_paper.glob("target.segmenter/*.bpe")
        Bpe.load(codes).adapt(["cheese"], 1).save(tmp_path / "codes")
        options = {"tgt_steps": ["moses:en", f"bpe:{tmp_path / 'codes'}"]}
    fine_tune(scenes, like_the_paper, tmp_path / "model", more, **options)
    after = models.load(tmp_path / "model", device="cpu")
    (row,) = after.target.encode("cheese")
    pieces = [id_ for id_ in before.tokenizers[1].encode("cheese") if id_ != UNKNOWN]
    assert len(pieces) > 1
    for new, old in zip(after.network.output_layer(), before.network.output_layer(), strict=True):
        torch.testing.assert_close(new[row], old[pieces].mean(0))
    assert before.tokenizers[0].decode(before.tokenizers[0].encode("猫")) == ""
    assert after.source.decode(after.source.encode("猫")) == "猫"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"decoder_layers": 3}}, "has model.decoder_layers 2"),
        ({"settings": {"opening_marker": False}}, "has model.opening_marker True"),
        ({"settings": {"norm": "pre"}}, "has model.norm post"),
        ({"arch": "gru"}, "starts transformer, concat"),
        ({"tgt_steps": ["moses:en", Bpe([("a", "b")])]}, "for en, moses:en bpe"),
        ({"tgt_steps": ["moses:en", "bpe"]}, "brings its own segmenters"),
        ({"cross_attention": "copied"}, "Did you mean 'copy'"),
    ],
)
def test_a_mismatch_is_refused_by_name(like_the_paper, scenes, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        fine_tune(scenes, like_the_paper, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


def test_the_commands(like_the_paper, scenes, tmp_path):
    data = ["--train", scenes.folder / "val", "--valid", scenes.folder / "test", "--max-steps", 1]
    data += ["--src", "ja", "--tgt", "en"]
    vtlm = ["models", "pretrain", "--objective", "vtlm", *data, "-o", tmp_path / "vtlm"]
    assert "--features STORE" in refusal(*vtlm)
    vtlm += ["--features", scenes.store.folder]
    assert "--extractor detr" in refusal(*vtlm)
    assert run_json(*vtlm, "--set", "classify_regions=false")["valid_perplexity"] > 1
    assert "masked perplexity" in run(*vtlm, "--set", "classify_regions=false", "--resume")
    assert "--init" in refusal("models", "translate", tmp_path / "vtlm", stdin="")
    train = ["models", "train", *data, "-o", tmp_path / "model", "--cross-attention", "copy"]
    assert "need --init" in refusal(*train)
    concat = ["--arch", "concat", "--features", scenes.store.folder, "--init", like_the_paper]
    assert "cells against pixels" in refusal(*train, *concat)
    assert "cross_attention" in run_json(*train, "--init", tmp_path / "vtlm")["init"]["loaded"]


def test_a_resumed_pre_training_equals_an_unbroken_one(
    scenes, scene_regions, tmp_path, monkeypatch
):
    def weights(name):
        settings = TINY_ENCODER | {"max_steps": 12, "valid_every": 4}
        options = {"src": "ja", "tgt": "en", "features": scene_regions, "settings": settings}
        options |= {"objective": "vtlm", "resume": True, "device": "cpu", "out": tmp_path / name}
        return models.pretrain(scenes.test, scenes.val, **options).describe()["weights"]

    step = Trainer._step

    def failing(trainer, *arguments):
        if trainer.progress.step == 6:
            raise Interrupted("stop", 2)
        return step(trainer, *arguments)

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Trainer, "_step", failing)
        weights("broken")
    assert weights("broken") == weights("whole")
