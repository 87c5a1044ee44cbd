"""Copying a saved network's weights into a new one."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import torch
from torch import Tensor

from mmtkit.core import InputError
from mmtkit.models.networks import Trainable
from mmtkit.models.networks.regions import RegionReader

logger = logging.getLogger(__name__)

CrossAttention = Literal["random", "copy"]
# For a vocabulary's size before and after it grew: the old ids behind some of its new ones.
Growth = Mapping[tuple[int, int], Mapping[int, Sequence[int]]]

_VISUAL = "image_"  # starts the name of each module that has to do with images


def translator_tensors(
    encoder: Trainable,
    network: Trainable,
    languages: Sequence[int],
    cross_attention: CrossAttention | None,
) -> dict[str, Tensor]:
    """A pre-trained encoder's tensors, under the names of both an encoder and a decoder.

    `languages` say which of its two is the translator's source, and which the target.
    """
    tensors = {}
    for name, tensor in encoder.state_dict().items():
        if name.startswith("input."):
            for role, row in zip(("source", "target"), languages, strict=True):
                tensors[f"{role}_{name}"] = tensor[[row]] if "language" in name else tensor
        elif name.startswith("encoder"):
            twin = name.replace("encoder", "decoder")
            tensors[name] = tensors[twin] = tensor
            if cross_attention == "copy":
                tensors[twin.replace(".self_", ".cross_")] = tensor
        elif name.startswith(_VISUAL) and not isinstance(network, RegionReader):
            tensors[f"{_VISUAL}layers"] = tensor  # another fusion's layers mean something else
        else:
            tensors[name] = tensor
    return tensors


@torch.no_grad()
def transfer_weights(
    source: Trainable, saved: Mapping[str, Tensor], network: Trainable, growth: Growth
) -> dict[str, list[str]]:
    """Copy each tensor by name. Gives the modules that were loaded, are new, and went unused."""
    own = network.state_dict()
    for name, tensor in saved.items():
        if name not in own and name.startswith(_VISUAL):
            continue
        place = own.get(name)
        if place is not None and place.shape == tensor.shape:
            place.copy_(tensor)
        elif (
            place is not None
            and place.shape[1:] == tensor.shape[1:]
            and (len(tensor), len(place)) in growth
        ):
            place[: len(tensor)] = tensor  # new tokens come last in a vocabulary
            for row, pieces in growth[len(tensor), len(place)].items():
                place[row] = tensor[list(pieces)].mean(0)
        else:
            raise InputError(
                f"{type(source).__name__} cannot start {type(network).__name__}, which has no "
                f"tensor {name} of shape {tuple(tensor.shape)}."
            )
    report = {
        "loaded": _modules(saved.keys() & own.keys()),
        "new": _modules(own.keys() - saved.keys()),
        "unused": _modules(saved.keys() - own.keys()),
    }
    for kind, names in report.items():
        logger.info("Weights %s: %s.", kind, ", ".join(names) or "none")
    return report


def _modules(names: Iterable[str]) -> list[str]:
    """The outermost modules, and apart from them a decoder's attention to the encoder."""
    crossing = re.compile(r"decoder\.\d+\.cross_")
    return sorted(
        {"cross_attention" if crossing.match(name) else name.split(".")[0] for name in names}
    )
