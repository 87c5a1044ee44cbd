"""Extractors that run a pretrained image encoder, from timm or transformers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmtkit.core.errors import InputError, MmtkitError, unknown_name
from mmtkit.core.hardware import Precision, choose_device, use_bfloat16
from mmtkit.core.plugins import import_extra
from mmtkit.features.pictures import Framing

RESNET50 = "resnet50.tv_in1k"  # torchvision's original weights, behind Multi30k's features
SIGLIP = "google/siglip-base-patch16-224"


@dataclass(frozen=True)
class Encoder:
    name: str
    weights: str
    framing: Framing
    network: nn.Module
    mean: Sequence[float]
    std: Sequence[float]
    run: Callable[[Any, Tensor], Tensor]  # network and images to (batch, height, width, dim)
    device: torch.device
    bfloat16: bool

    @torch.inference_mode()
    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.floating]:
        images = torch.from_numpy(pixels).to(self.device) / 255
        images = (images - images.new_tensor(self.mean)) / images.new_tensor(self.std)
        try:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                grids = self.run(self.network, images.permute(0, 3, 1, 2))  # stays channels last
        except (AssertionError, ValueError) as error:  # how both libraries refuse a picture size
            raise InputError(f"{self.name} cannot take these pictures: {error}") from error
        return grids.float().cpu().numpy()


def load_encoder(name: str, device: str, precision: Precision) -> Encoder:
    where = torch.device(choose_device(device, torch.cuda.device_count()))
    try:
        parts = _siglip() if name == "siglip" else _timm(name)
    except OSError as error:
        raise MmtkitError(
            f"Cannot get the weights of {name} from huggingface.co. Check the connection, or run "
            f"this once on a machine that has one and copy its Hugging Face cache. ({error})"
        ) from error
    parts["network"].eval().to(where, memory_format=torch.channels_last)
    return Encoder(name, **parts, device=where, bfloat16=use_bfloat16(precision, where.type))


def _timm(name: str) -> dict[str, Any]:
    timm = import_extra("timm", "vision")
    model = name.removeprefix("timm:") if name.startswith("timm:") else RESNET50
    pretrained = timm.list_pretrained()
    if not any(model in (known, known.partition(".")[0]) for known in pretrained):
        raise unknown_name("timm model", model, pretrained)
    network = timm.create_model(model, pretrained=True, num_classes=0)
    config = network.pretrained_cfg
    framing = Framing(config["input_size"][-1], "crop", config["crop_pct"], config["interpolation"])
    return {
        "weights": f"timm/{config['architecture']}.{config['tag']}",
        "framing": framing,
        "network": network,
        "mean": config["mean"],
        "std": config["std"],
        "run": {"resnet50-res4f": _res4f, "resnet50-avgpool": _pooled}.get(name, _last_grid),
    }


def _res4f(network: Any, images: Tensor) -> Tensor:
    """The output of the third stage, which Caffe's ResNet calls res4f."""
    (grid,) = network.forward_intermediates(
        images, indices=[3], stop_early=True, intermediates_only=True
    )
    return grid.permute(0, 2, 3, 1)


def _pooled(network: Any, images: Tensor) -> Tensor:
    return network.forward_features(images).float().mean((2, 3))[:, None, None]


def _last_grid(network: Any, images: Tensor) -> Tensor:
    """The last feature map, or the patch tokens without the class and register tokens."""
    output = network.forward_features(images)
    if output.ndim == 4:
        channels_last = getattr(network, "output_fmt", None) == "NHWC"
        return output if channels_last else output.permute(0, 2, 3, 1)
    side = math.isqrt(output.size(1) - getattr(network, "num_prefix_tokens", 0))
    return output[:, -side * side :].unflatten(1, (side, side))


def _siglip() -> dict[str, Any]:
    transformers = import_extra("transformers", "vision")
    # The whole model is loaded, as its vision half alone reports every text weight as a problem.
    network = transformers.SiglipModel.from_pretrained(SIGLIP).vision_model
    return {
        "weights": SIGLIP,
        "framing": Framing(network.config.image_size, "squeeze", interpolation="bicubic"),
        "network": network,
        "mean": (0.5, 0.5, 0.5),
        "std": (0.5, 0.5, 0.5),
        "run": _siglip_vector,
    }


def _siglip_vector(network: Any, images: Tensor) -> Tensor:
    return network(images, interpolate_pos_encoding=True).pooler_output[:, None, None]
