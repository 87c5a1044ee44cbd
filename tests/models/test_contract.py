"""What every architecture must do."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from mmtkit import models
from mmtkit.core import Inspector, Scorer, Translator
from mmtkit.datasets.scenes import COLOURS, NUMBERS
from mmtkit.models.networks import ARCHITECTURES, Batch, Images, Sizes
from mmtkit.models.training.objective import TranslationObjective
from mmtkit.models.vocabulary import END, MARKERS, PAD, START

VOCABULARY, IMAGE_DIM = 30, 6
VARIANTS = {
    "default": {},
    "vtlm": {
        "norm": "post",
        "activation": "gelu",
        "bias": True,
        "positions": "learned",
        "language_embeddings": True,
        "scale_embeddings": False,
        "embedding_norm": True,
        "output_bias": True,
        "tie_output": False,
    },
}
NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

every_architecture = pytest.mark.parametrize("arch", ARCHITECTURES)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    return request.param


@pytest.fixture(params=VARIANTS)
def network(arch, request, device):
    torch.manual_seed(0)
    network_class = ARCHITECTURES[arch]
    settings = network_class.settings_class(dim=16, feed_forward_dim=24, **VARIANTS[request.param])
    sizes = Sizes(VOCABULARY, VOCABULARY, request.param == "default", IMAGE_DIM)
    return network_class(settings, sizes).to(device).eval()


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
    images = Images(*(part[:1, :2] for part in vars(batch.images).values()))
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
    assert any(name.startswith("image_") for name in weights) == network.uses_images
    assert [name for name, w in weights.items() if w.grad is None or not w.grad.any()] == []


@pytest.fixture
def model(arch, scene_model, scenes, device):
    return models.load(scene_model(arch), features=scenes.store, device=device)


@every_architecture
def test_it_learns_the_scenes(model, scenes):
    def unseen_hidden(text):
        hidden = {*NUMBERS, *(() if model.uses_images else COLOURS), "is", "are"}
        return [word.rstrip("s.") for word in text.split() if word not in hidden]

    assert all(isinstance(model, protocol) for protocol in (Translator, Scorer, Inspector))
    outputs = model.translate(scenes.test["ja"], scenes.test.images)
    pairs = zip(outputs, scenes.test["en"], strict=True)
    assert np.mean([unseen_hidden(ours) == unseen_hidden(theirs) for ours, theirs in pairs]) >= 0.9


@every_architecture
def test_batch_size_and_order_change_nothing(model, scenes):
    sources, targets, images = scenes.test["ja"], scenes.test["en"], scenes.test.images
    single = replace(model, batch_size=1)
    assert single.translate(sources[::-1], images[::-1])[::-1] == model.translate(sources, images)
    together, alone = (m.log_probs(sources, targets, images) for m in (model, single))
    assert np.allclose(np.concatenate(together), np.concatenate(alone), atol=1e-4)


@every_architecture
def test_saving_moving_and_loading_change_nothing(arch, scenes, tmp_path, device):
    trained = models.train(
        scenes.val,
        scenes.val,
        src="ja",
        tgt="en",
        arch=arch,
        features=scenes.store,
        settings={"max_steps": 2, "dim": 16, "beam": 2},
        device=device,
        out=tmp_path / "model",
    )
    moved = shutil.move(tmp_path / "model", tmp_path / "moved")
    loaded = models.load(moved, features=scenes.store, device=device)
    sources, images = scenes.test["ja"][:5], scenes.test.images[:5]
    assert loaded.nbest(sources, images) == trained.nbest(sources, images)
