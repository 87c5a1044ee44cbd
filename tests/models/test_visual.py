"""What keeps a fusion from learning its training pictures by heart, or from drowning in regions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmtkit import models
from mmtkit.models.networks import ARCHITECTURES, Batch, FeatureInput, FusionSettings, Images, Sizes
from tests.support import END, PAD, TINY, TINY_GRU

SOURCE, TARGET = torch.tensor([[7, 8, END], [9, END, PAD]]), torch.tensor([[10, END], [11, END]])


def images_of(features, lengths=None):
    count, regions, _ = features.shape
    padding = torch.arange(regions) >= torch.tensor(lengths or [regions] * count)[:, None]
    return Images(features, padding, features[..., :1].expand(-1, -1, 4))


def build(arch, **settings):
    torch.manual_seed(0)
    cls = ARCHITECTURES[arch]
    return cls(cls.settings_class(dim=8, **settings), Sizes(20, 20, True, 6)).eval()


def states(network, images):
    return network.teacher_forced(TARGET, network.encode(Batch(SOURCE, TARGET, images)))


def test_components_are_those_of_a_singular_value_decomposition():
    torch.manual_seed(0)
    rows = torch.randn(200, 6) * torch.arange(1, 7) @ torch.linalg.qr(torch.randn(6, 6)).Q + 5
    layer = FeatureInput(FusionSettings(feature_components=2), 6)
    layer.fit(images_of(some[:, None]) for some in rows.split(64))
    found = layer(images_of(rows[:, None]))[:, 0].numpy()
    left, values, _ = np.linalg.svd((rows - rows.mean(0)).numpy(), full_matrices=False)
    wanted = (left * values)[:, [1, 0]]
    np.testing.assert_allclose(abs(found), abs(wanted) / wanted.std(), atol=1e-3)


def test_features_that_are_narrow_already_stay_whole():
    layer = FeatureInput(FusionSettings(feature_components=6), 6)
    assert layer.state_dict().keys() == {"mean", "scale"}


def test_fewer_training_images_than_components_give_finite_features():
    layer, images = FeatureInput(FusionSettings(feature_components=4), 6), torch.ones(1, 1, 6)
    layer.fit([images_of(images)])
    assert layer(images_of(2 * images)).isfinite().all()


def test_picture_dropout_hides_whole_pictures_and_only_in_training():
    torch.manual_seed(0)
    layer = FeatureInput(FusionSettings(picture_dropout=0.25), 6)
    images = images_of(torch.rand(1000, 3, 6) + 1)
    found = layer(images)
    hidden = (found == 0).all((1, 2))
    assert 200 < hidden.sum() < 300
    assert torch.equal(found[~hidden], images.features[~hidden])
    assert torch.equal(layer.eval()(images), images.features)


@pytest.mark.parametrize(("width", "hides"), [(127, False), (128, True)])
def test_auto_hides_only_wide_features(width, hides):
    settings = FusionSettings(picture_dropout="auto", feature_components=32)
    images = images_of(torch.ones(50, 1, width))
    hidden = FeatureInput(settings, width)(images) == 0
    assert hidden.all(-1).any() == hidden.any() == hides


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(1, 10))
def test_a_sample_has_an_images_own_regions_with_their_boxes_and_padding_last(lengths, count):
    numbers = torch.arange(len(lengths) * 9.0).view(-1, 9, 1)
    sample = images_of(numbers, lengths).sample(count)
    assert torch.equal(sample.boxes[..., :1], sample.features)
    for row, length in enumerate(lengths):
        drawn = sample.features[row, ~sample.padding[row], 0].tolist()
        assert len(set(drawn)) == len(drawn) == min(length, count)
        assert set(drawn) <= set(range(9 * row, 9 * row + length))


@pytest.mark.parametrize("arch", ["concat", "selective", "doubly-attentive"])
def test_training_reads_a_few_regions_and_translating_all(arch):
    network, features = build(arch, training_regions=2), torch.rand(2, 5, 6, requires_grad=True)
    for training, wanted in [(True, 2), (False, 5)]:
        total = states(network.train(training), images_of(features))[..., 0].sum()
        (gradient,) = torch.autograd.grad(total, features)
        assert (gradient != 0).any(-1).sum(1).tolist() == [wanted, wanted]


@torch.no_grad()
@pytest.mark.parametrize("weight", [1, 3])
def test_equal_regions_weigh_as_much_as_so_many_words_however_many_they_are(weight):
    region = torch.rand(2, 1, 6)
    wanted = states(build("concat"), images_of(region.expand(-1, weight, -1)))
    many = images_of(region.expand(-1, 9, -1), [9, 5])
    torch.testing.assert_close(states(build("concat", picture_weight=weight), many), wanted)
    assert not torch.allclose(states(build("concat"), many), wanted, atol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("arch", ["gated", "selective"])
@pytest.mark.parametrize("share", [0.05, 0.5])
def test_a_gate_starts_about_as_far_open_as_asked(arch, share):
    network = build(arch, initial_gate=share)
    gate = network.encode(Batch(SOURCE, None, images_of(torch.rand(2, 5, 6)))).gate
    assert gate.mean() == pytest.approx(share, rel=0.3)


@pytest.mark.parametrize("arch", ["concat", "gated", "selective", "doubly-attentive"])
def test_a_model_with_every_guard_opens_as_it_was_trained(arch, scenes, tmp_path):
    settings = TINY_GRU if arch == "doubly-attentive" else TINY
    settings = settings | {"feature_components": 5, "picture_dropout": 0.5, "precision": "float32"}
    settings |= {"max_steps": 5} | ({} if arch == "gated" else {"training_regions": 4})
    train, val = scenes.train.subset(range(60)), scenes.val.subset(range(4))
    options = {"arch": arch, "features": scenes.store, "settings": settings, "device": "cpu"}
    trained = models.train(train, val, src="en", tgt="ja", out=tmp_path, **options)
    opened = models.load(tmp_path, features=scenes.store, device="cpu")

    def scores(model, images):
        return np.concatenate(model.log_probs(val["en"], val["ja"], images))

    assert not torch.equal(opened.network.image_input.axes, torch.eye(5, 12))
    np.testing.assert_allclose(scores(opened, val.images), scores(trained, val.images), atol=1e-5)
    assert not np.array_equal(scores(opened, val.images), scores(opened, val.images[::-1]))
