"""These tests download their weights from Hugging Face."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from mmtkit import features
from mmtkit.core import image_id, read_lines
from mmtkit.features.detector import DETR, pool_boxes
from mmtkit.features.encoders import RESNET50, SIGLIP, SIGLIP2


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
@pytest.mark.parametrize(("name", "weights"), [("siglip", SIGLIP), ("siglip2", SIGLIP2)])
def test_siglip_gives_the_librarys_own_vector(tmp_path, picture, name, weights):
    inputs = transformers.AutoImageProcessor.from_pretrained(weights)(picture, return_tensors="pt")
    expected = transformers.SiglipVisionModel.from_pretrained(weights)(**inputs).pooler_output
    assert torch.allclose(extracted(tmp_path, name), expected, atol=0.01)


@torch.no_grad()
def test_detr_gives_the_librarys_own_best_objects(data, tmp_path):
    name = next(read_lines(data / "multi30k-photos" / "val.images"))
    options = {"images": [name], "out": tmp_path, "precision": "float32"}
    store = features.extract(data / "photos", "detr", **options)
    ours = store.batch([name])
    assert ours.features.shape == (1, 36, 2048)

    processor = transformers.AutoImageProcessor.from_pretrained(DETR)
    picture = Image.open(data / "photos" / name).resize((320, 320), Image.Resampling.BILINEAR)
    config = transformers.DetrConfig.from_pretrained(DETR)
    config.use_pretrained_backbone = False
    network = transformers.DetrForObjectDetection.from_pretrained(DETR, config=config)
    inputs = processor(picture, do_resize=False, return_tensors="pt")
    (found,) = processor.post_process_object_detection(network(**inputs), 0, [(1, 1)])
    best = found["scores"].topk(36).indices
    names = [network.config.id2label[label] for label in found["labels"][best].tolist()]
    assert [store.info.labels[label] for label in ours.labels[0]] == names
    np.testing.assert_allclose(ours.boxes[0], found["boxes"][best].clamp(0, 1), atol=1e-3)
    grid = network.model.backbone(inputs["pixel_values"], inputs["pixel_mask"])
    grid = (grid[0] if isinstance(grid, tuple) else grid)[-1][0]
    expected = pool_boxes(grid, torch.tensor(ours.boxes))
    np.testing.assert_allclose(ours.features, expected, atol=0.01, rtol=0.01)


def test_a_box_pools_the_pixels_under_it():
    torch.manual_seed(0)
    grid = torch.randn(1, 3, 4, 5)
    pixels = grid.repeat_interleave(25, 2).repeat_interleave(20, 3)  # 100 by 100
    corners = [(0, 0, 100, 100), (13, 40, 57, 91), (61, 3, 62, 9)]
    pooled = pool_boxes(grid, torch.tensor([[*corners, (30, 30, 30, 30)]]) / 100)[0]
    for row, (x1, y1, x2, y2) in zip(pooled, [*corners, (30, 30, 31, 31)], strict=True):
        torch.testing.assert_close(row, pixels[0, :, y1:y2, x1:x2].mean((1, 2)), atol=1e-4, rtol=0)
