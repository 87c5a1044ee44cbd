"""Framings against torchvision's and timm's own. The networks here have random weights."""

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmtkit import features
from mmtkit.core import InputError, Provenance
from mmtkit.features import Framing
from mmtkit.features.encoders import timm_framing

VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def noise(height, width):
    """In middle tones: where bicubic overshoots is clipped depends on the order of its passes."""
    values = np.random.default_rng(0).integers(64, 192, size=(height, width, 3), dtype="u1")
    return Image.fromarray(values)


def test_each_fit_frames_a_wide_picture_in_its_own_way():
    stripes = np.zeros((20, 60, 3), dtype=np.uint8)
    stripes[:, :20, 0] = stripes[:, 20:40, 1] = stripes[:, 40:, 2] = 255
    crop, squeeze, pad = (
        Framing(18, fit, interpolation="box")(Image.fromarray(stripes))
        for fit in ("crop", "squeeze", "pad")
    )
    assert (crop == [0, 255, 0]).all()
    assert squeeze[0, [0, 9, 17]].tolist() == pad[9, [0, 9, 17]].tolist()
    assert squeeze[0, 0].tolist() == [255, 0, 0]
    assert (pad[:6] == 255).all()


@pytest.mark.parametrize("size", [(500, 333), (224, 299), (100, 100), (731, 64)])
def test_a_crop_is_torchvisions(size):
    from torchvision import transforms

    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size, 3), dtype="u1"))
    theirs = transforms.CenterCrop(224)(transforms.Resize(256)(picture))
    ours = Framing(224, "crop", 0.875)(picture)
    assert np.abs(ours.astype(int) - theirs).max() <= 2


def assert_framed_as_timm_does(config, picture):
    theirs = timm.data.create_transform(**config, normalize=False)(picture).permute(1, 2, 0)
    framing = timm_framing(config)
    ours = framing(picture)
    assert ours.shape == theirs.shape
    assert np.abs(ours.astype(int) - theirs.numpy()).max() <= 2
    assert np.array_equal(Framing.from_settings(framing.settings())(picture), ours)


def data_config(name):
    return timm.data.resolve_data_config(pretrained_cfg=timm.get_pretrained_cfg(name).to_dict())


@pytest.mark.parametrize("size", [(333, 500), (301, 97)])
@pytest.mark.parametrize(
    "name",
    ["volo_d4_448", "crossvit_tiny_240", "dm_nfnet_f0", "convnext_base.fb_in22k_ft_in1k_384"],
)
def test_a_timm_model_is_framed_as_timm_frames_it(name, size):
    assert_framed_as_timm_does(data_config(name), noise(*size))


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@given(
    frame=st.sampled_from([(32, 32), (33, 33), (48, 32), (31, 64)]),
    share=st.sampled_from([0.875, 0.95, 1.0, 1.15]),
    size=st.tuples(st.integers(10, 150), st.integers(10, 150)),
)
def test_any_data_config_is_framed_as_timm_frames_it(mode, frame, share, size):
    config = data_config(VIT) | {"input_size": (3, *frame), "crop_pct": share, "crop_mode": mode}
    assert_framed_as_timm_does(config | {"mean": (0.4, 0.5, 0.6)}, noise(*size))


@pytest.mark.parametrize(
    ("name", "early"),
    [
        ("dm_nfnet_f0", {"size": 192, "fit": "crop", "crop_share": 0.9}),
        ("dm_nfnet_f0", {"size": 192, "fit": "squeeze"}),
        ("convnext_base.fb_in22k_ft_in1k_384", {"size": 384, "fit": "crop", "crop_share": 1.0}),
    ],
)
def test_features_framed_without_the_crop_mode_are_another_kind(name, early):
    now = Provenance(name, None, timm_framing(data_config(name)).settings())
    assert now.conflicts(Provenance(name, None, early))


def test_a_framing_that_has_not_changed_is_the_same_kind():
    now = Provenance("a", None, timm_framing(data_config("resnet50.tv_in1k")).settings())
    early = {"size": 224, "fit": "crop", "crop_share": 0.875}
    assert not now.conflicts(Provenance("a", None, early))
    with pytest.raises(InputError, match="does not state a whole framing"):
        Framing.from_settings(early)


@pytest.mark.parametrize(
    ("framing", "window"),
    [
        (Framing(40, "squeeze-crop", 0.5), (0.25, 0.25, 0.75, 0.75)),
        (Framing(40, "crop", 2), (0, -0.5, 1, 1.5)),
        (Framing((40, 20), "crop"), (0.375, 0, 0.625, 1)),
        (Framing(40, "border"), (0, -0.5, 1, 1.5)),
    ],
)
def test_a_thumbnail_knows_the_frame_that_the_boxes_refer_to(tmp_path, framing, window):
    noise(300, 600).save(tmp_path / "a.png")
    thumbnails = features.Thumbnails(tmp_path, ["a"], Provenance("any", None, framing.settings()))
    assert thumbnails(0).window == window


def extracted_with(network, name, folder, monkeypatch):
    """Our regions of a picture, and the network's output under timm's own transform."""
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: network)
    picture = noise(6, 9).resize((500, 333), Image.Resampling.BICUBIC)
    picture.save(folder / "a.png")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    with torch.no_grad():
        theirs = network.eval().forward_features(transform(picture)[None])
    store = features.extract(folder, f"timm:{name}", out=folder / "store", precision="float32")
    return store, theirs


@pytest.mark.parametrize(("mode", "share"), [("squash", 0.9), ("center", 1.15), ("border", 1.0)])
def test_an_input_that_is_not_square_gives_its_own_grid(tmp_path, monkeypatch, mode, share):
    torch.manual_seed(0)
    overlay = {"input_size": (3, 64, 48), "crop_mode": mode, "crop_pct": share}
    network = timm.create_model(VIT, depth=1, num_classes=0, pretrained_cfg_overlay=overlay)
    store, theirs = extracted_with(network, VIT, tmp_path, monkeypatch)
    stated, batch = store.info.provenance.preprocessing, store.batch(["a"])
    assert (stated["size"], stated["grid"]) == ("64x48", "4x3")
    np.testing.assert_allclose(batch.features, theirs[:, 1:], atol=0.03)
    np.testing.assert_allclose(batch.boxes[0, 3], [0, 1 / 4, 1 / 3, 2 / 4])


def test_crossvit_gives_the_patches_of_its_wide_branch(tmp_path, monkeypatch):
    torch.manual_seed(0)
    network = timm.create_model("crossvit_tiny_240", num_classes=0)
    store, (_, wide) = extracted_with(network, "crossvit_tiny_240", tmp_path, monkeypatch)
    np.testing.assert_allclose(store.batch(["a"]).features, wide[:, 1:], atol=0.03)
