"""These tests download their weights from Hugging Face."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from mmtkit import features
from mmtkit.core import image_id, read_lines
from mmtkit.features.encoders import RESNET50, SIGLIP


@pytest.fixture
def picture(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (6, 6, 3), dtype=np.uint8)
    picture = Image.fromarray(colours).resize((224, 224), Image.Resampling.BICUBIC)
    picture.save(tmp_path / "a.png")
    return picture


def extracted(tmp_path, name):
    store = features.extract(
        tmp_path, name, out=tmp_path / "store", fit="squeeze", precision="float32"
    )
    return torch.tensor(store.batch(["a"]).features[0]).float()


def timm_input(network, picture):
    config = network.pretrained_cfg
    pixels = (np.asarray(picture) / 255 - config["mean"]) / config["std"]
    return torch.tensor(pixels).float().permute(2, 0, 1)[None]


def test_the_nearest_published_vector_is_the_photographs_own(data, tmp_path):
    names = list(read_lines(data / "multi30k-photos" / "test2016.images"))
    store = features.extract(data / "photos", "resnet50-avgpool", images=names, out=tmp_path)
    (published,) = (np.load(path).astype(np.float32) for path in data.glob("features/*.npy"))
    order = list(map(image_id, read_lines(data / "multi30k" / "test2016.images")))
    ours = store.batch(names).features[:, 0].astype(np.float32)
    nearest = torch.cdist(torch.tensor(ours), torch.tensor(published)).argmin(1)
    own = [order[row] == image_id(name) for row, name in zip(nearest, names, strict=True)]
    assert len(own) == 243
    assert np.mean(own) >= 0.95


@torch.no_grad()
def test_res4f_is_the_third_stage_row_by_row(tmp_path, picture):
    net = timm.create_model(RESNET50, pretrained=True).eval()
    stem = net.maxpool(net.act1(net.bn1(net.conv1(timm_input(net, picture)))))
    expected = net.layer3(net.layer2(net.layer1(stem)))[0].flatten(1).T
    assert expected.shape == (196, 1024)
    assert torch.allclose(extracted(tmp_path, "resnet50-res4f"), expected, atol=0.01)


@torch.no_grad()
def test_a_vision_transformer_gives_its_patches(tmp_path, picture):
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    network = timm.create_model(name, pretrained=True).eval()
    expected = network.forward_features(timm_input(network, picture))[0, 1:]
    assert torch.allclose(extracted(tmp_path, f"timm:{name}"), expected, atol=0.02)


@torch.no_grad()
def test_siglip_gives_the_librarys_own_vector(tmp_path, picture):
    inputs = transformers.AutoImageProcessor.from_pretrained(SIGLIP)(picture, return_tensors="pt")
    expected = transformers.SiglipVisionModel.from_pretrained(SIGLIP)(**inputs).pooler_output
    assert torch.allclose(extracted(tmp_path, "siglip"), expected, atol=0.01)
