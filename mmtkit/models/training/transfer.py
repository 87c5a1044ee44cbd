"""Starting a training from a saved model."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mmtkit.core.errors import InputError
from mmtkit.models.inference.generator import Generator
from mmtkit.models.networks import Network

logger = logging.getLogger(__name__)

_VISUAL = "image_"  # starts the name of each module that has to do with images


def inherited_settings(origin: Generator, network_class: type[Network]) -> dict[str, Any]:
    """The settings that the saved weights depend on. Dropout and loss weights are free."""
    free = ("dropout", "weight_init", "margin", "translation_weight")
    inherited = {
        f"model.{key}": value
        for key, value in origin.network.settings.model_dump(mode="json").items()
        if key in network_class.settings_class.model_fields and not key.endswith(free)
    }
    return inherited | {"text.joint_vocabulary": origin.network.sizes.joint_vocabulary}


def check_same(kind: str, saved: Any, asked: Any) -> None:
    if saved != asked:
        raise InputError(f"The model of --init has {kind} {saved}, and this training has {asked}.")


def check_fit(
    origin: Generator,
    network_class: type[Network],
    languages: Sequence[str],
    resolved: Mapping[str, Any],
) -> None:
    check_same("the languages", [side.lang for side in origin.sides], list(languages))
    for key, value in inherited_settings(origin, network_class).items():
        check_same(key, value, resolved[key])


@torch.no_grad()
def transfer_weights(origin: Network, network: Network) -> dict[str, list[str]]:
    """Copy each tensor by name. Gives the modules that were loaded, are new, and went unused."""
    saved, own = origin.state_dict(), network.state_dict()
    grown = {
        (origin.sizes.source_vocabulary, network.sizes.source_vocabulary),
        (origin.sizes.target_vocabulary, network.sizes.target_vocabulary),
    }
    for name, tensor in saved.items():
        if name not in own and name.startswith(_VISUAL):
            continue
        place = own.get(name)
        if place is not None and place.shape == tensor.shape:
            place.copy_(tensor)
        elif (
            place is not None
            and place.shape[1:] == tensor.shape[1:]
            and (len(tensor), len(place)) in grown
        ):
            place[: len(tensor)] = tensor  # new tokens come last in a vocabulary
        else:
            raise InputError(
                f"{type(origin).__name__} cannot start {type(network).__name__}, which has no "
                f"tensor {name} of shape {tuple(tensor.shape)}."
            )

    def modules(names: Any) -> list[str]:
        return sorted({name.split(".")[0] for name in names})

    report = {
        "loaded": modules(saved.keys() & own.keys()),
        "new": modules(own.keys() - saved.keys()),
        "unused": modules(saved.keys() - own.keys()),
    }
    for kind, names in report.items():
        logger.info("Weights %s: %s.", kind, ", ".join(names) or "none")
    return report
