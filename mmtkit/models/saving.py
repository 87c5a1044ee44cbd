"""The model folder: all that a model needs, so that it can be moved alone."""

import logging
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import torch

from mmtkit.core.errors import InputError
from mmtkit.core.hardware import choose_device
from mmtkit.core.images import Provenance
from mmtkit.core.manifests import read_json, read_manifest, write_json
from mmtkit.core.outputs import StrPath, remove
from mmtkit.core.protocols import FeatureStore
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.inference.bound import DEFAULT_BATCH_SIZE, BoundNetwork
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.generator import Generator
from mmtkit.models.inference.pretrained import Pretrained
from mmtkit.models.inference.search import SearchSettings
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import OBJECTIVES, Sizes, Tlm, Trainable
from mmtkit.models.side import Side
from mmtkit.models.tensors import read_tensors, write_tensors
from mmtkit.models.vocabulary import Vocabulary
from mmtkit.tokenize import Pipeline

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST = "model.json"
WEIGHTS = "model.safetensors"
RECORD = "training.json"
TRANSLATOR_SIDES, CAPTIONER_SIDES = ("source", "target"), ("target", "second_target")
MODEL_FILES = (
    MANIFEST,
    WEIGHTS,
    *(
        f"{side}.{part}"
        for side in {*TRANSLATOR_SIDES, *CAPTIONER_SIDES}
        for part in ("vocabulary.json", "segmenter")
    ),
)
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
    sides = dict(zip(_side_names(type(model.network)), model.sides, strict=False))
    for name, side in sides.items():
        side.vocabulary.save(folder / f"{name}.vocabulary.json")
        remove(folder / f"{name}.segmenter")
        side.segmenter.save(folder / f"{name}.segmenter")
    network = model.network
    manifest = {
        "format_version": FORMAT_VERSION,
        "arch": architecture_name(type(network)),
        **{name: side.lang for name, side in sides.items()},
        "tokenized": model.tokenized,
        "settings": network.settings.model_dump(mode="json"),
        "sizes": asdict(network.sizes),
        "features": model.provenance and asdict(model.provenance),
    }
    if isinstance(model, Generator):
        manifest["search"] = model.search.model_dump(mode="json")
        manifest["length_slack"] = model.length_slack
    write_json(folder / MANIFEST, manifest)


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
    features: FeatureStore | None = None,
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
    manifest = read_manifest(folder / MANIFEST, "model", FORMAT_VERSION)
    unfinished = (folder / RECORD).exists() and "summary" not in read_json(folder / RECORD)
    if not (folder / WEIGHTS).exists():
        remedy = "Finish its training with --resume." if unfinished else "Copy the whole folder."
        raise InputError(f"{folder} has no {WEIGHTS}. {remedy}")
    if unfinished:
        logger.warning(
            "The training in %s has not ended: these are its best weights so far.", folder
        )
    arch = manifest["arch"]
    network_class: Any = OBJECTIVES.get(arch) or find_architecture(arch, user_modules)
    settings = network_class.settings_class.parse(manifest["settings"], "model")
    with torch.random.fork_rng([]):  # opening a model must not shift the caller's random numbers
        network = network_class(settings, Sizes(**manifest["sizes"]))
    load_weights(network, folder)
    sides = tuple(
        Side(
            manifest[name],
            Pipeline.load(folder / f"{name}.segmenter", user_modules=user_modules),
            Vocabulary.load(folder / f"{name}.vocabulary.json"),
        )
        for name in _side_names(network_class)
        if name in manifest
    )
    network.to(choose_device(device, torch.cuda.device_count()))
    provenance = manifest["features"] and Provenance(**manifest["features"])
    parts: Any = network, sides, manifest["tokenized"], provenance, features, batch_size
    if isinstance(network, Tlm):
        return Pretrained(*parts)
    saved = SearchSettings.parse(manifest["search"], "search")
    kind = Model if network.reads_text else CaptionModel
    return kind(*parts, search=saved, length_slack=manifest["length_slack"]).with_search(**search)


def _side_names(network_class: type[Trainable]) -> tuple[str, str]:
    return TRANSLATOR_SIDES if network_class.reads_text else CAPTIONER_SIDES
