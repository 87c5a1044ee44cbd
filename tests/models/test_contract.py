"""What every architecture must do."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from mmtkit.core import Captioner, Inspector, MmtkitError, Scorer, Translator
from mmtkit.datasets.scenes import COLOURS, NUMBERS
from mmtkit.models import check_architecture, open_model
from mmtkit.models.networks import ARCHITECTURES, GatedTransformer, Transformer
from tests.support import needs_gpu, train_tiny

# Far from the defaults. Each architecture takes the settings that it has.
OTHER_SETTINGS = {
    "norm": "post",
    "activation": "gelu",
    "bias": True,
    "positions": "learned",
    "language_embeddings": True,
    "scale_embeddings": False,
    "embedding_norm": True,
    "output_bias": True,
    "tie_output": False,
    "embedding_dim": 10,
    "weight_init": "xavier",
}

every_architecture = pytest.mark.parametrize("arch", ARCHITECTURES)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@every_architecture
@pytest.mark.parametrize("settings", [{}, OTHER_SETTINGS], ids=["default", "other"])
def test_it_keeps_the_contract(arch, settings, device):
    own = {
        k: v for k, v in settings.items() if k in ARCHITECTURES[arch].settings_class.model_fields
    }
    check_architecture(arch, own | {"dim": 16}, device)


class DiscardsTheImage(GatedTransformer):
    def encode(self, batch):
        super().encode(batch)
        return Transformer.encode(self, batch)


class SeesPaddedRegions(GatedTransformer):
    def encode(self, batch):
        images = replace(batch.images, padding=torch.zeros_like(batch.images.padding))
        return super().encode(replace(batch, images=images))


class DeniesTheImage(GatedTransformer):
    uses_images = False


class ForgetsItsPosition(Transformer):
    def step(self, tokens, state):
        state.position = 0
        return super().step(tokens, state)


class SwapsItsBeams(Transformer):
    def start(self, memory):
        state = super().start(memory)
        reorder = state.reorder
        state.reorder = lambda hypotheses, sentences: reorder(hypotheses.sort().values, sentences)
        return state


class SearchesByOtherLogits(Transformer):
    def logits(self, hidden):
        return super().logits(hidden).flip(-1)


class KeepsALooseTensor(Transformer):
    def __init__(self, settings, sizes):
        super().__init__(settings, sizes)
        self.noise = torch.randn(settings.dim)

    def embed_source(self, source):
        return super().embed_source(source) + self.noise


@pytest.mark.parametrize(
    ("network", "rules"),
    [
        (DiscardsTheImage, ["Another image", "Every weight"]),
        (SeesPaddedRegions, ["Padding"]),
        (DeniesTheImage, ["Another image", "Weights named"]),
        (ForgetsItsPosition, ["Decoding step", "A reordered"]),
        (SwapsItsBeams, ["A reordered"]),
        (SearchesByOtherLogits, ["The logits"]),
        (KeepsALooseTensor, ["Its settings"]),
    ],
)
def test_the_contract_names_what_a_network_breaks(network, rules):
    with pytest.raises(MmtkitError) as raised:
        check_architecture(network, {"dim": 16})
    named = str(raised.value).split("\n- ")[1:]
    assert all(found.startswith(rule) for found, rule in zip(named, rules, strict=True))


@pytest.fixture
def model(arch, scene_model, scenes, device):
    return open_model(scene_model(arch), features=scenes.store, device=device)


def outputs(model, sources, images):
    return (
        model.translate(sources, images)
        if model.network.reads_text
        else model.caption(images)["en"]
    )


def scores(model, corpus):
    if model.network.reads_text:
        return np.concatenate(model.log_probs(corpus["ja"], corpus["en"], corpus.images))
    return np.concatenate(model.log_probs({"en": corpus["en"]}, corpus.images))


@every_architecture
def test_it_learns_the_scenes(model, scenes):
    def knowable(text):
        """The wording and shape follow from the source, and the colour from the picture."""
        said = [word.rstrip("s.") for word in text.split() if word not in {*NUMBERS, "is", "are"}]
        known = {True: model.uses_images, False: model.network.reads_text}
        return [word for word in said if known[word in COLOURS]]

    protocols = (Translator, Scorer, Inspector) if model.network.reads_text else (Captioner,)
    assert all(isinstance(model, protocol) for protocol in protocols)
    pairs = zip(
        outputs(model, scenes.test["ja"], scenes.test.images), scenes.test["en"], strict=True
    )
    assert np.mean([knowable(ours) == knowable(theirs) for ours, theirs in pairs]) >= 0.9


@every_architecture
@pytest.mark.parametrize("sample", [False, True])
def test_batch_size_and_order_change_nothing(model, scenes, sample):
    sources, images = scenes.test["ja"], scenes.test.images
    model = model.with_search(sample=sample)
    single = replace(model, batch_size=1)
    assert outputs(single, sources[::-1], images[::-1])[::-1] == outputs(model, sources, images)
    assert np.allclose(scores(single, scenes.test), scores(model, scenes.test), atol=1e-4)


@every_architecture
def test_saving_moving_and_loading_change_nothing(arch, scenes, tmp_path, device):
    settings = {"max_steps": 2, "beam": 2, "training.precision": "bfloat16"}
    data = scenes.val
    trained = train_tiny(
        arch, scenes.test, data, scenes.store, tmp_path / "model", settings, device=device
    )
    moved = shutil.move(tmp_path / "model", tmp_path / "moved")
    loaded = open_model(moved, features=scenes.store, device=device)
    assert outputs(loaded, data["ja"], data.images) == outputs(trained, data["ja"], data.images)
    assert np.array_equal(scores(loaded, data), scores(trained, data))
