"""What every architecture must do."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from mmtkit.core import Captioner, Inspector, Scorer, Translator
from mmtkit.datasets.scenes import COLOURS, NUMBERS
from mmtkit.models.networks import ARCHITECTURES, Batch, Images, Sizes
from mmtkit.models.saving import open_model
from mmtkit.models.training.objective import TranslationObjective
from mmtkit.models.vocabulary import END, MARKERS, PAD, START
from tests.support import needs_gpu, train_tiny

VOCABULARY, IMAGE_DIM = 30, 6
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


@pytest.fixture(params=[{}, OTHER_SETTINGS], ids=["default", "other"])
def network(arch, request, device):
    torch.manual_seed(0)
    cls = ARCHITECTURES[arch]
    own = {k: v for k, v in request.param.items() if k in cls.settings_class.model_fields}
    sizes = Sizes(VOCABULARY, VOCABULARY, not (own and cls.reads_text), IMAGE_DIM)
    network = cls(cls.settings_class(dim=16, **own), sizes)
    network.initialize()
    return network.to(device).eval()


def sentences(lengths):
    tokens = torch.randint(MARKERS, VOCABULARY, (len(lengths), max(lengths) + 1))
    for row, length in zip(tokens, lengths, strict=True):
        row[length], row[length + 1 :] = END, PAD
    return tokens


@pytest.fixture
def batch(device):
    """Three pairs. The first is the shortest in all, and its padded regions hold rubbish."""
    torch.manual_seed(1)
    padding = torch.arange(4) >= torch.tensor([[2], [4], [3]])
    images = (torch.randn(3, 4, IMAGE_DIM), padding, torch.rand(3, 4, 4))
    texts = (sentences([2, 6, 4]), sentences([3, 4, 7]))
    return Batch(*(t.to(device) for t in texts), Images(*(t.to(device) for t in images)))


def forced_logits(network, batch):
    return network.logits(network.teacher_forced(batch.target, network.encode(batch)))


def stepwise_logits(network, batch):
    state = network.start(network.encode(batch))
    previous = torch.nn.functional.pad(batch.target[:, :-1], (1, 0), value=START)
    return network.logits(torch.cat([network.step(t, state) for t in previous.split(1, 1)], 1))


@every_architecture
def test_step_by_step_equals_the_teacher_forced_pass(network, batch):
    real = batch.target != PAD
    expected = forced_logits(network, batch)[real]
    assert torch.allclose(stepwise_logits(network, batch)[real], expected, atol=1e-4)


@every_architecture
def test_a_reordered_state_goes_on_from_the_chosen_hypotheses(network, batch, device):
    def tensor(values):
        return torch.tensor(values, device=device)

    state = network.start(network.encode(batch))
    network.step(tensor([[START]] * 3), state)
    state.reorder(tensor([0, 0, 1, 1, 2, 2]), None)
    network.step(tensor([[10, 11], [12, 13], [14, 15]]), state)
    state.reorder(tensor([1, 0, 5, 5]), tensor([0, 2]))
    logits = network.logits(network.step(tensor([[20, 21], [22, 23]]), state))
    for beam, prefixes in enumerate([[[11, 20], [9, 9], [15, 22]], [[10, 21], [9, 9], [15, 23]]]):
        target = tensor([[*prefix, END] for prefix in prefixes])
        expected = forced_logits(network, replace(batch, target=target))[[0, 2], 2]
        assert torch.allclose(logits[:, beam], expected, atol=1e-4)


@every_architecture
def test_padding_changes_nothing(network, batch):
    parts = batch.images.features, batch.images.padding, batch.images.boxes
    images = Images(*(part[:1, :2] for part in parts))
    alone = Batch(batch.source[:1, :3], batch.target[:1, :4], images)
    expected = forced_logits(network, batch)[:1, :4]
    assert torch.allclose(forced_logits(network, alone), expected, atol=1e-4)


@every_architecture
@pytest.mark.parametrize("logits", [forced_logits, stepwise_logits])
def test_another_image_changes_the_logits_if_and_only_if_it_reads_images(network, batch, logits):
    other = replace(batch, images=replace(batch.images, features=batch.images.features.roll(1, 0)))
    change = (logits(network, other) - logits(network, batch)).abs().amax(-1)
    assert (change > 1e-4).all() if network.uses_images else (change == 0).all()


@every_architecture
def test_every_weight_gets_a_gradient_the_visual_ones_too(network, batch):
    TranslationObjective(0.1)(network, batch).mean.backward()
    weights = dict(network.named_parameters())
    assert any(name.startswith("image_") for name in weights) == (
        network.uses_images or network.imagines
    )
    assert [name for name, w in weights.items() if w.grad is None or not w.grad.any()] == []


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
        arch, data, data, scenes.store, tmp_path / "model", settings, device=device
    )
    moved = shutil.move(tmp_path / "model", tmp_path / "moved")
    loaded = open_model(moved, features=scenes.store, device=device)
    assert outputs(loaded, data["ja"], data.images) == outputs(trained, data["ja"], data.images)
    assert np.array_equal(scores(loaded, data), scores(trained, data))
