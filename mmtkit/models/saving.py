"""Saving a model, and opening any that was saved."""

import inspect
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import torch

from mmtkit.core import InputError, StrPath, blamed_on, unknown_name
from mmtkit.core.arguments import as_path
from mmtkit.core.hardware import Precision
from mmtkit.core.languages import same_language
from mmtkit.core.model_names import is_hub_name, local_name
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
from mmtkit.models.networks.adapters import Guided, VisualAdapters
from mmtkit.models.networks.pretrained import PretrainedTranslator
from mmtkit.models.pretrained.base_model import BaseModel
from mmtkit.models.pretrained.chat import open_chat_translator
from mmtkit.models.pretrained.hub import Checkpoint

M = TypeVar("M", bound=TrainedModel)

_KINDS = {Model: "a translator", CaptionModel: "a captioner", Pretrained: "a pre-trained encoder"}


def save_description(model: TrainedModel, folder: Path, base: Checkpoint | None = None) -> None:
    """Write all but the weights, the manifest last. A folder that has it is left as it is."""
    if (folder / MANIFEST).exists():
        return
    network, images = model.network, model.images
    values: dict[str, Any] = {
        "arch": architecture_name(type(network)),
        "tokenized": model.tokenizers[0].tokenized,
        "settings": network.settings.model_dump(mode="json"),
        "sizes": {name: getattr(network.sizes, name) for name in SavedSizes.model_fields},
        "features": images and images.provenance,
        "boxes": images and images.boxes,
    }
    if isinstance(model, Generator):
        values |= {"search": model.search.model_dump(), "length_slack": model.length_slack}
        if model.source_only:
            values["source_only"] = " ".join(model.tokenizers[-1].spell(model.source_only))
    if base:
        values["base"] = {"name": base.name, "revision": base.revision}
    roles = ROLES if network.reads_text else ROLES[1:]
    write_description(folder, dict(zip(roles, model.tokenizers, strict=False)), **values)


def open_model(
    folder: StrPath,
    *,
    src: str | None = None,
    tgt: str | None = None,
    features: Features | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    user_modules: Collection[str] = (),
    guidance: float | None = None,
    prompt: str | None = None,
    precision: Precision = "float32",
    **search: Any,
) -> Any:
    """Open a model of any kind. The arguments are those of `load`."""
    if unknown := search.keys() - SearchSettings.model_fields.keys():
        raise unknown_name("argument", min(unknown), inspect.signature(load).parameters)
    if precision not in get_args(Precision):
        raise unknown_name("precision", str(precision), get_args(Precision))
    folder = local_name(folder)
    checkpoint = Checkpoint.find(str(folder)) if is_hub_name(folder) else None
    chats = checkpoint is not None and checkpoint.is_vision_language
    if prompt is not None and not chats:
        raise InputError(f"--prompt is for a vision-language model, and {folder} is none.")
    if checkpoint is None:
        model = _open_folder(as_path("folder", folder), features, device, user_modules)
        _check_languages([t.lang for t in model.tokenizers], folder, src, tgt)
    elif src is None or tgt is None:
        raise InputError(f"{folder} needs its languages: --src and --tgt (in Python: src=, tgt=).")
    elif chats:
        if guidance is not None:
            raise _cannot_guide(folder)
        search |= {"pictures": features, "prompt": prompt, "batch_size": batch_size}
        return open_chat_translator(
            checkpoint, src, tgt, device=device, precision=precision, **search
        )
    else:
        model = BaseModel(checkpoint, src, tgt).translator()
    use_kernels(model.network).to(find_device(device))
    model = replace(model, batch_size=batch_size)
    if guidance is not None:
        model = _guided(model, folder, guidance)
    if isinstance(model, Generator):
        return replace(model, precision=precision).with_search(**search)
    return model


def open_base(name: StrPath, src: str, tgt: str) -> BaseModel:
    """The Hugging Face translator of this name, or that which a saved model was tuned from."""
    if is_hub_name(name):
        return BaseModel(Checkpoint.find(str(name)), src, tgt)
    manifest = open_manifest(name)
    if manifest.base is None:
        raise InputError(
            f"{name} was not tuned from a pre-trained translator. Name one as hf:NAME."
        )
    _check_languages(list(manifest.languages.values()), name, src, tgt)
    with blamed_on(f"{name} was tuned from {manifest.base.name} (base.name in its {MANIFEST})"):
        return BaseModel(Checkpoint.find(manifest.base.name, manifest.base.revision), src, tgt)


def _open_folder(
    folder: Path, features: Features | None, device: str, user_modules: Collection[str]
) -> TrainedModel:
    manifest = open_manifest(folder)
    check_has_weights(folder)
    network, tokenizers = _open_network(folder, manifest, user_modules)
    images = _image_input(manifest, network, features, device)
    if not isinstance(network, Network):
        return Pretrained(cast(Tlm, network), tokenizers, images)
    with blamed_on(f"{folder / MANIFEST} is damaged"):
        if manifest.search is None or manifest.length_slack is None:
            raise InputError("It lacks search or length_slack.")
        search = SearchSettings.parse(manifest.search, "search")
    tokens = manifest.source_only.split()
    source_only = tokenizers[-1].vocabulary.encode(tokens) if tokens else []
    kind, slack = Model if network.reads_text else CaptionModel, manifest.length_slack
    return kind(
        network, tokenizers, images, search=search, length_slack=slack, source_only=source_only
    )


def _open_network(
    folder: Path, manifest: Manifest, user_modules: Collection[str]
) -> tuple[Trainable, Sequence[Any]]:
    """It, and its tokenizers. Opening must not shift the caller's random numbers."""
    network_class = find_architecture(manifest.arch, user_modules)
    with blamed_on(f"{folder / MANIFEST} is damaged"):
        if network_class.reads_text and manifest.source is None:
            raise InputError("It names no source language.")
        settings = network_class.settings_class.parse(manifest.settings, "model")
    if issubclass(network_class, PretrainedTranslator):
        base = open_base(folder, *manifest.languages.values())
        with torch.random.fork_rng([]):
            tuned = base.network(network_class, settings, manifest.sizes.image_dim)
        load_weights(tuned, folder)
        tuned.prepare_for_inference()
        return tuned, base.tokenizers
    tokenizers = open_tokenizers(folder, manifest, user_modules)
    with torch.random.fork_rng([]), no_larger_than_weights(folder):
        network = network_class(settings, Sizes(**manifest.sizes.model_dump()))
    load_weights(network, folder)
    return network, tokenizers


def _check_languages(
    languages: Sequence[str], folder: StrPath, src: str | None, tgt: str | None
) -> None:
    first, last = languages[0], languages[-1]
    if not (same_language(src or first, first) and same_language(tgt or last, last)):
        raise InputError(
            f"{folder} translates {first} to {last}, and not {src or first} to {tgt or last}."
        )


def _guided(model: TrainedModel, folder: StrPath, guidance: float) -> TrainedModel:
    if not isinstance(model.network, VisualAdapters):
        raise _cannot_guide(folder)
    if not (isinstance(guidance, Real) and 0 <= guidance < math.inf):
        raise InputError(f"guidance must be a number from 0 up, and not {guidance!r}.")
    return model if guidance == 1 else replace(model, network=Guided(model.network, guidance))


def _cannot_guide(folder: StrPath) -> InputError:
    return InputError(f"--guidance is for visual-adapters, and {folder} is another kind of model.")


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
    src: str | None = None,
    tgt: str | None = None,
    features: Features | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    user_modules: Collection[str] = (),
    guidance: float | None = None,
    prompt: str | None = None,
    precision: Precision = "float32",
    beam: int | None = None,
    length_penalty: float | None = None,
    exact: bool | None = None,
    early_stopping: bool | None = None,
    no_repeat: int | None = None,
    sample: bool | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    seed: int | None = None,
) -> Model:
    """Open a translator. The search settings that are None stay as it was saved.

    Args:
        folder: The model's folder, or a Hugging Face model as `hf:NAME` or `hf:FOLDER`.
        src: The language to translate from. Only a Hugging Face model needs it.
        tgt: The language to translate into, likewise.
        features: Where image ids are looked up: a store, a folder of pictures, or either's path.
        batch_size: How many lines it works on at a time.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`.
        user_modules: The modules that it may import its own architecture or segmenters from.
        guidance: For `visual-adapters`: 0 is the base model, and above 1 the picture counts more.
        prompt: For a vision-language model: what it is asked.
        precision: Of the matrix products: `float32`, `bfloat16`, or `auto`, which is bfloat16 on a
            processor that has it.
        beam: How many hypotheses the search keeps; 1 is greedy.
        length_penalty: A score is the log-probability divided by the length to this power.
        exact: Keep hopeless hypotheses, and use the whole output layer. It is slower.
        early_stopping: End a search by the rule of transformers.
        no_repeat: No run of so many tokens comes twice in a translation; 0 allows any.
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


def _require(kind: type[M], model: Any, folder: StrPath) -> M:
    found = type(model) if type(model) in _KINDS else Model  # a vision-language model translates
    if found is kind:
        return model
    message = f"{Path(folder)} is {_KINDS[found]}, and this needs {_KINDS[kind]}."
    if isinstance(model, Pretrained):
        message += " Train one from it with --init."
    raise InputError(message)
