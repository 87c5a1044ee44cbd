"""Saving a model, and opening any that was saved."""

import inspect
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import torch

from mmtkit.core import InputError, StrPath, blamed_on, unknown_name
from mmtkit.core.arguments import as_path
from mmtkit.core.stores import Features, open_features, picture_reader
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.config import SearchSettings
from mmtkit.models.data.images import ImageInput
from mmtkit.models.devices import find_device
from mmtkit.models.folder.manifest import (
    MANIFEST,
    ROLES,
    Manifest,
    SavedSizes,
    open_manifest,
    open_tokenizers,
    write_description,
)
from mmtkit.models.folder.record import check_has_weights
from mmtkit.models.folder.weights import load_weights, no_larger_than_weights
from mmtkit.models.inference.base import DEFAULT_BATCH_SIZE, TrainedModel
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.generator import Generator
from mmtkit.models.inference.masked_lm import Pretrained
from mmtkit.models.inference.translator import Model
from mmtkit.models.kernels import use_kernels
from mmtkit.models.networks import Network, Sizes, Tlm, Trainable
from mmtkit.models.tokenizer import SubwordTokenizer

M = TypeVar("M", bound=TrainedModel)

_KINDS = {Model: "a translator", CaptionModel: "a captioner", Pretrained: "a pre-trained encoder"}


def save_description(
    model: TrainedModel, tokenizers: Sequence[SubwordTokenizer], folder: Path
) -> None:
    """Write all but the weights, the manifest last. A folder that has it is left as it is."""
    if (folder / MANIFEST).exists():
        return
    network, images = model.network, model.images
    values: dict[str, Any] = {
        "arch": architecture_name(type(network)),
        "tokenized": tokenizers[0].tokenized,
        "settings": network.settings.model_dump(mode="json"),
        "sizes": {name: getattr(network.sizes, name) for name in SavedSizes.model_fields},
        "features": images and images.provenance,
        "boxes": images and images.boxes,
    }
    if isinstance(model, Generator):
        values |= {"search": model.search.model_dump(), "length_slack": model.length_slack}
    write_description(folder, ROLES if network.reads_text else ROLES[1:], tokenizers, **values)


def open_model(
    folder: StrPath,
    *,
    features: Features | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    user_modules: Collection[str] = (),
    **search: Any,
) -> TrainedModel:
    """Open a saved model of any kind. The arguments are those of `load`."""
    for name in search.keys() - SearchSettings.model_fields.keys():
        raise unknown_name("argument", name, inspect.signature(load).parameters)
    folder = as_path("folder", folder)
    manifest = open_manifest(folder)
    check_has_weights(folder)
    network_class = find_architecture(manifest.arch, user_modules)
    with blamed_on(f"{folder / MANIFEST} is damaged"):
        if network_class.reads_text and manifest.source is None:
            raise InputError("It names no source language.")
        settings = network_class.settings_class.parse(manifest.settings, "model")
    tokenizers = open_tokenizers(folder, manifest, user_modules)
    # Opening a model must not shift the caller's random numbers.
    with torch.random.fork_rng([]), no_larger_than_weights(folder):
        network = network_class(settings, Sizes(**manifest.sizes.model_dump()))
    load_weights(network, folder)
    use_kernels(network).to(find_device(device))
    images = _image_input(manifest, network, features, device)
    if not isinstance(network, Network):
        return Pretrained(cast(Tlm, network), tokenizers, images, batch_size)
    with blamed_on(f"{folder / MANIFEST} is damaged"):
        if manifest.search is None or manifest.length_slack is None:
            raise InputError("It lacks search or length_slack.")
        saved = SearchSettings.parse(manifest.search, "search")
    kind = Model if network.reads_text else CaptionModel
    model = kind(
        network, tokenizers, images, batch_size, search=saved, length_slack=manifest.length_slack
    )
    return model.with_search(**search)


def _image_input(
    manifest: Manifest, network: Trainable, features: Features | None, device: str
) -> ImageInput | None:
    if manifest.features is None:
        return None
    boxes = manifest.boxes if network.reads_boxes else None
    reader = picture_reader(manifest.features, device)
    images = ImageInput(manifest.features, manifest.sizes.image_dim, boxes, reader)
    return images.using(open_features(features)) if network.uses_images else images


def load(
    folder: StrPath,
    *,
    features: Features | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    user_modules: Collection[str] = (),
    beam: int | None = None,
    length_penalty: float | None = None,
    sample: bool | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    seed: int | None = None,
) -> Model:
    """Open a saved translator. The search settings that are None stay as it was saved.

    Args:
        folder: The model's folder.
        features: Where image ids are looked up: a store, a folder of pictures, or either's path.
        batch_size: How many lines it works on at a time.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        user_modules: The modules that it may import its own architecture or segmenters from.
        beam: How many hypotheses the search keeps; 1 is greedy.
        length_penalty: A score is the log-probability divided by the length to this power.
        sample: Draw each token, in place of the beam.
        temperature: Of sampling; below 1 is more cautious.
        top_k: Sample among the likeliest so many tokens; 0 is all.
        seed: Of sampling.
    """
    return _require(Model, open_model(**locals()), folder)


def load_captioner(folder: StrPath, **options: Any) -> CaptionModel:
    """Open a saved captioner. The `options` are those of `load`."""
    return _require(CaptionModel, open_model(folder, **options), folder)


def load_pretrained(folder: StrPath, **options: Any) -> Pretrained:
    """Open a saved TLM or VTLM. The `options` are those of `load`."""
    return _require(Pretrained, open_model(folder, **options), folder)


def _require(kind: type[M], model: TrainedModel, folder: StrPath) -> M:
    if isinstance(model, kind):
        return model
    message = f"{Path(folder)} is {_KINDS[type(model)]}, and this needs {_KINDS[kind]}."
    if isinstance(model, Pretrained):
        message += " Train one from it with --init."
    raise InputError(message)
