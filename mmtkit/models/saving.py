"""The model folder: all that a model needs, so that it can be moved alone."""

import logging
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

from mmtkit.core.errors import InputError, blamed_on
from mmtkit.core.manifests import read_json
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.stores import as_store
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.devices import find_device
from mmtkit.models.inference.bound import DEFAULT_BATCH_SIZE, BoundNetwork
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.generator import Generator
from mmtkit.models.inference.pretrained import Pretrained
from mmtkit.models.inference.search import SearchSettings
from mmtkit.models.inference.translator import Model
from mmtkit.models.manifest import (
    MANIFEST,
    RECORD,
    WEIGHTS,
    open_manifest,
    open_sides,
    write_description,
)
from mmtkit.models.networks import OBJECTIVES, Sizes, Tlm, Trainable
from mmtkit.models.tensors import read_tensors, write_tensors

logger = logging.getLogger(__name__)

TRANSLATOR_SIDES, CAPTIONER_SIDES = ("source", "target"), ("target", "second_target")
_KINDS: dict[type, str] = {
    Model: "a translator",
    CaptionModel: "a captioner",
    Pretrained: "a pre-trained encoder",
}

B = TypeVar("B", bound=BoundNetwork)


def save_description(model: BoundNetwork, folder: Path) -> None:
    """Write all but the weights, the manifest last. A folder that has it is left as it is."""
    if (folder / MANIFEST).exists():
        return
    network = model.network
    values: dict[str, Any] = {
        "arch": architecture_name(type(network)),
        "tokenized": model.tokenized,
        "settings": network.settings.model_dump(mode="json"),
        "sizes": asdict(network.sizes),
        "features": model.provenance,
        "boxes": model.boxes,
    }
    if isinstance(model, Generator):
        values["search"] = model.search.model_dump(mode="json")
        values["length_slack"] = model.length_slack
    names = TRANSLATOR_SIDES if network.reads_text else CAPTIONER_SIDES
    write_description(folder, names, model.sides, **values)


def save_weights(network: Trainable, folder: Path) -> None:
    write_tensors(folder / WEIGHTS, network.state_dict())


def load_weights(network: Trainable, folder: Path) -> None:
    try:
        network.load_state_dict(read_tensors(folder / WEIGHTS)[0])
    except RuntimeError as error:
        raise InputError(f"{folder / WEIGHTS} does not fit its {MANIFEST}. {error}") from error
    network.eval()


def load(folder: StrPath, **options: Any) -> Model:
    """Open a saved translator. The `options` are those of `open_model`."""
    return _open_as(Model, folder, options)


def load_captioner(folder: StrPath, **options: Any) -> CaptionModel:
    """Open a saved captioner. The `options` are those of `open_model`."""
    return _open_as(CaptionModel, folder, options)


def load_pretrained(folder: StrPath, **options: Any) -> Pretrained:
    """Open a saved TLM or VTLM. The `options` are those of `open_model`."""
    return _open_as(Pretrained, folder, options)


def _open_as(kind: type[B], folder: StrPath, options: dict[str, Any]) -> B:
    if not isinstance(model := open_model(folder, **options), kind):
        remedy = " Train one from it with --init." * isinstance(model, Pretrained)
        raise InputError(
            f"{folder} is {_KINDS[type(model)]}, and this needs {_KINDS[kind]}.{remedy}"
        )
    return model


def open_model(
    folder: StrPath,
    *,
    features: FeatureStore | StrPath | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    user_modules: Collection[str] = (),
    **search: Any,
) -> BoundNetwork:
    """Open a saved model, bound to the store `features`.

    `search`, such as `beam=1` or `sample=True`, overrides its saved SearchSettings. A user's own
    architecture or segmenter is imported only from `user_modules`.
    """
    folder = Path(folder)
    manifest = open_manifest(folder)
    unfinished = (folder / RECORD).exists() and "summary" not in read_json(folder / RECORD)
    if not (folder / WEIGHTS).exists():
        remedy = "Finish its training with --resume." if unfinished else "Copy the whole folder."
        raise InputError(f"{folder} has no {WEIGHTS}. {remedy}")
    if unfinished:
        logger.warning(
            "The training in %s has not ended: these are its best weights so far.", folder
        )
    arch = manifest.arch
    network_class: Any = OBJECTIVES.get(arch) or find_architecture(arch, user_modules)
    with blamed_on(f"{folder / MANIFEST} is damaged"):
        if network_class.reads_text and manifest.source is None:
            raise InputError("It names no source language.")
        settings = network_class.settings_class.parse(manifest.settings, "model")
    sides = tuple(open_sides(folder, manifest, user_modules))
    # Opening a model must not shift the caller's random numbers.
    with torch.random.fork_rng([]), _no_larger_than(folder / WEIGHTS):
        network = network_class(settings, Sizes(**manifest.sizes.model_dump()))
    load_weights(network, folder)
    network.to(find_device(device))
    parts: Any = network, sides, manifest.tokenized, manifest.features, manifest.boxes
    parts += as_store(features), batch_size
    if isinstance(network, Tlm):
        return Pretrained(*parts)
    with blamed_on(f"{folder / MANIFEST} is damaged"):
        if manifest.search is None or manifest.length_slack is None:
            raise InputError("It lacks search or length_slack.")
        saved = SearchSettings.parse(manifest.search, "search")
    kind = Model if network.reads_text else CaptionModel
    return kind(*parts, search=saved, length_slack=manifest.length_slack).with_search(**search)


@contextmanager
def _no_larger_than(weights: Path) -> Iterator[None]:
    """Stop building a network once it has far more weights than the file, before it fills them."""
    room, thread = weights.stat().st_size + 2**20, threading.get_ident()
    too_large = InputError(f"{weights.with_name(MANIFEST)} has sizes far too large for {WEIGHTS}.")

    def count(_module: torch.nn.Module, _name: str, parameter: torch.nn.Parameter) -> None:
        nonlocal room
        if threading.get_ident() == thread:
            room -= parameter.numel()
            if room < 0:
                raise too_large

    try:
        with register_module_parameter_registration_hook(count):
            yield
    except (RuntimeError, TypeError) as error:  # torch cannot even reserve so much
        raise too_large from error
