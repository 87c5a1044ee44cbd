"""Extractors that run a pretrained image encoder, from timm or transformers."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mmtkit.core.errors import InputError, MmtkitError, unknown_name
from mmtkit.core.hardware import Precision, choose_device, use_bfloat16
from mmtkit.core.plugins import import_extra
from mmtkit.features.framing import Framing

RESNET50 = "resnet50.tv_in1k"  # torchvision's original weights, behind Multi30k's features
SIGLIP = "google/siglip-base-patch16-224"
SIGLIP2 = "google/siglip2-base-patch16-224"
# The weights of each, and how its own processor resizes.
_SIGLIPS = {"siglip": (SIGLIP, "bicubic"), "siglip2": (SIGLIP2, "bilinear")}

T = TypeVar("T")


class PlacedNetwork:
    """A network on its device, in its precision."""

    def __init__(self, module: Any, device: str, precision: Precision) -> None:
        gpus, mps = torch.cuda.device_count(), torch.backends.mps.is_available()
        self.device = torch.device(choose_device(device, gpus, mps=mps))
        self.module = module.eval().to(self.device, memory_format=torch.channels_last)
        self.bfloat16 = use_bfloat16(precision, self.device.type)
        self.precision = "bfloat16" if self.bfloat16 else "float32"
        for layer in module.modules() if self.bfloat16 else ():
            if isinstance(layer, nn.Conv2d | nn.Linear):  # or autocast would, for every batch
                layer.to(torch.bfloat16)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)


class PretrainedNetwork(PlacedNetwork):
    """One that reads pictures, with the normalisation that it was trained with."""

    def __init__(
        self,
        module: Any,
        mean: Sequence[float],
        std: Sequence[float],
        device: str,
        precision: Precision,
    ) -> None:
        super().__init__(module, device, precision)
        self.mean, self.std = mean, std

    @torch.inference_mode()
    def __call__(self, run: Callable[[Any, Tensor], T], pixels: NDArray[np.uint8]) -> T:
        """What `run` makes of the module and the (batch, height, width, 3) pixels."""
        images = torch.from_numpy(pixels).to(self.device) / 255
        images = (images - images.new_tensor(self.mean)) / images.new_tensor(self.std)
        try:
            with self.autocast():
                return run(self.module, images.permute(0, 3, 1, 2))  # stays channels last
        except InputError:
            raise
        except (AssertionError, ValueError) as error:  # how both libraries refuse a picture size
            raise InputError(f"The extractor cannot take these pictures: {error}") from error


@dataclass(frozen=True)
class Encoder:
    name: str
    weights: str
    framing: Framing
    network: PretrainedNetwork
    run: Callable[[Any, Tensor], Tensor]  # module and images to (batch, height, width, dim)

    @property
    def precision(self) -> str:
        return self.network.precision

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.floating]:
        return self.network(self.run, pixels).float().cpu().numpy()


def fold_batch_norms(resnet: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, which saves a pass over its output."""
    for parent in list(resnet.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and hasattr(norm, "running_var"):
                frozen: Any = norm  # DETR's is no BatchNorm2d, and has no eps
                statistics = frozen.running_mean, frozen.running_var, getattr(norm, "eps", 1e-5)
                conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, frozen.weight, frozen.bias
                )
                setattr(parent, name, nn.Identity())


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MmtkitError(
            f"Cannot get the weights of {name} from huggingface.co. Check the connection, or run "
            f"this once on a machine that has one and copy its Hugging Face cache. ({error})"
        ) from error


def load_encoder(name: str, device: str, precision: Precision) -> Encoder:
    if name in _SIGLIPS:
        return siglip_encoder(name, load_siglip(name), device, precision)
    with downloading(name):
        return _timm(name, device, precision)


def _timm(name: str, device: str, precision: Precision) -> Encoder:
    timm = import_extra("timm", "vision")
    model = name.removeprefix("timm:") if name.startswith("timm:") else RESNET50
    pretrained = timm.list_pretrained()
    if not any(model in (known, known.partition(".")[0]) for known in pretrained):
        raise unknown_name("timm model", model, pretrained)
    network = timm.create_model(model, pretrained=True, num_classes=0)
    if model == RESNET50:
        fold_batch_norms(network)
    config = network.pretrained_cfg
    data = timm.data.resolve_model_data_config(network)
    return Encoder(
        name,
        f"timm/{config['architecture']}.{config['tag']}",
        timm_framing(data),
        PretrainedNetwork(network, data["mean"], data["std"], device, precision),
        {"resnet50-res4f": _res4f, "resnet50-avgpool": _pooled}.get(name, _last_grid),
    )


def timm_framing(config: Mapping[str, Any]) -> Framing:
    """What timm's evaluation transform does with a model's data config."""
    _, height, width = config["input_size"]
    size = height if height == width else (height, width)
    framing = Framing(size, "crop", config["crop_pct"], config["interpolation"])
    if config["crop_mode"] == "squash":
        return replace(framing, fit="squeeze" if config["crop_pct"] == 1 else "squeeze-crop")
    if config["crop_mode"] == "border":
        mean = bytes(round(255 * value) for value in config["mean"])
        return replace(framing, fit="border", fill=f"#{mean.hex()}")
    return framing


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
    if isinstance(output, list | tuple):  # a branch for each scale, as in CrossViT: the widest
        output = output[-1]
    if output.ndim == 4:
        channels_last = getattr(network, "output_fmt", None) == "NHWC"
        return output if channels_last else output.permute(0, 2, 3, 1)
    tokens = output.size(1) - getattr(network, "num_prefix_tokens", 0)
    height, width = images.shape[2:]
    rows, columns = math.isqrt(tokens * height // width), math.isqrt(tokens * width // height)
    if tokens - rows * columns > 1:  # not every model declares its class token
        raise InputError(
            f"{type(network).__name__} gives an output of shape {tuple(output.shape[1:])}, which "
            "is no grid of patches. Choose another timm model."
        )
    return output[:, -rows * columns :].unflatten(1, (rows, columns))


def load_siglip(name: str) -> Any:
    """Both halves, as the vision half alone reports every text weight as a problem."""
    transformers = import_extra("transformers", "vision")
    with downloading(name):
        return transformers.SiglipModel.from_pretrained(_SIGLIPS[name][0], use_kernels=False)


def siglip_encoder(name: str, model: Any, device: str, precision: Precision) -> Encoder:
    weights, interpolation = _SIGLIPS[name]
    network = model.vision_model
    return Encoder(
        name,
        weights,
        Framing(network.config.image_size, "squeeze", interpolation=interpolation),
        PretrainedNetwork(network, (0.5, 0.5, 0.5), (0.5, 0.5, 0.5), device, precision),
        _siglip_vector,
    )


def _siglip_vector(network: Any, images: Tensor) -> Tensor:
    return network(images, interpolate_pos_encoding=True).pooler_output[:, None, None]
