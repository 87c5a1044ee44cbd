"""The `detr` extractor: regions, each with a box, an object label and a pooled feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mmtkit.core.hardware import Precision
from mmtkit.core.images import ImageBatch
from mmtkit.core.plugins import import_extra
from mmtkit.features.encoders import PretrainedNetwork, downloading, fold_batch_norms
from mmtkit.features.framing import Framing

DETR = "facebook/detr-resnet-50"
REGIONS = 36

# From the checkpoint's preprocessor_config.json.
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Detr:
    """Keeps the 36 of DETR's 100 guesses that are likeliest to be an object, best first."""

    network: PretrainedNetwork
    labels: tuple[str, ...]
    name: str = "detr"
    weights: str = DETR
    framing: Framing = Framing(320, "squeeze")  # noqa: RUF009 (it is frozen)

    @classmethod
    def load(cls, device: str, precision: Precision) -> "Detr":
        transformers = import_extra("transformers", "vision")
        with downloading("detr"):
            config = transformers.DetrConfig.from_pretrained(DETR)
            config.use_pretrained_backbone = False  # the checkpoint has its own
            module = transformers.DetrForObjectDetection.from_pretrained(
                DETR, config=config, use_kernels=False
            )
        fold_batch_norms(module.model.backbone)
        labels = tuple(config.id2label[number] for number in range(config.num_labels))
        return cls(PretrainedNetwork(module, _MEAN, _STD, device, precision), labels)

    @property
    def precision(self) -> str:
        return self.network.precision

    def __call__(self, pixels: NDArray[np.uint8]) -> ImageBatch:
        grids, logits, centred = self.network(_detect, pixels)
        confidence, labels = logits.float().softmax(-1)[..., :-1].max(-1)  # the last is "nothing"
        best = confidence.topk(REGIONS).indices  # (batch, regions)
        centres, sizes = centred.float().take_along_dim(best[..., None], 1).chunk(2, -1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1).clamp(0, 1)
        return ImageBatch(
            pool_boxes(grids.float(), boxes).cpu().numpy(),
            np.zeros(best.shape, dtype=bool),
            boxes.cpu().numpy(),
            labels.gather(1, best).cpu().numpy(),
        )


def _detect(module: Any, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The backbone's last feature map, which the model does not return, and its guesses."""
    seen: list[Tensor] = []
    with module.model.input_projection.register_forward_pre_hook(lambda _, x: seen.append(x[0])):
        output = module(images)
    return seen[0], output.logits, output.pred_boxes


def pool_boxes(
    grids: Tensor,  # (batch, dim, height, width)
    boxes: Tensor,  # (batch, regions, 4)
) -> Tensor:
    """(batch, regions, dim): the mean over each box. A cell counts by the area that they share."""

    def shares(low: Tensor, high: Tensor, cells: int) -> Tensor:
        edges = torch.linspace(0, 1, cells + 1, device=low.device)
        overlap = high[..., None].minimum(edges[1:]) - low[..., None].maximum(edges[:-1])
        overlap = (overlap + 1e-7).clamp_min(0)  # a box without width still lies in a cell
        return overlap / overlap.sum(-1, keepdim=True)  # (batch, regions, cells)

    x1, y1, x2, y2 = boxes.unbind(-1)
    rows, columns = shares(y1, y2, grids.size(2)), shares(x1, x2, grids.size(3))
    return (rows[..., None] * columns[:, :, None]).flatten(2) @ grids.flatten(2).mT
