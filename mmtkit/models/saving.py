"""The model folder: all that a model needs, so that it can be moved alone."""

import logging
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from mmtkit.core.errors import InputError
from mmtkit.core.hardware import choose_device
from mmtkit.core.images import Provenance
from mmtkit.core.manifests import read_json, read_manifest, write_json
from mmtkit.core.outputs import StrPath, remove
from mmtkit.core.protocols import FeatureStore
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.generator import DEFAULT_BATCH_SIZE, Generator
from mmtkit.models.inference.search import SearchSettings
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import Network, Sizes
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


def save_description(model: Generator, folder: Path) -> None:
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
        "search": model.search.model_dump(mode="json"),
        "length_slack": model.length_slack,
        "features": model.provenance and asdict(model.provenance),
    }
    write_json(folder / MANIFEST, manifest)


def save_weights(network: Network, folder: Path) -> None:
    write_tensors(folder / WEIGHTS, network.state_dict())


def load_weights(network: Network, folder: Path) -> None:
    try:
        network.load_state_dict(read_tensors(folder / WEIGHTS)[0])
    except RuntimeError as error:
        raise InputError(f"{folder / WEIGHTS} does not fit its {MANIFEST}. {error}") from error
    network.eval()


def load(folder: StrPath, **options: Any) -> Model:
    """Open a saved translator. The `options` are those of `open_model`."""
    if not isinstance(model := open_model(folder, **options), Model):
        raise InputError(f"{folder} is a captioner, and this needs a translator.")
    return model


def load_captioner(folder: StrPath, **options: Any) -> CaptionModel:
    """Open a saved captioner. The `options` are those of `open_model`."""
    if not isinstance(model := open_model(folder, **options), CaptionModel):
        raise InputError(f"{folder} is a translator, and this needs a captioner.")
    return model


def open_model(
    folder: StrPath,
    *,
    features: FeatureStore | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    user_modules: Collection[str] = (),
    **search: Any,
) -> Model | CaptionModel:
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
    network_class = find_architecture(manifest["arch"], user_modules)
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
    model = (Model if network.reads_text else CaptionModel)(
        network.to(choose_device(device, torch.cuda.device_count())),
        sides,
        SearchSettings.parse(manifest["search"], "search"),
        manifest["length_slack"],
        manifest["tokenized"],
        manifest["features"] and Provenance(**manifest["features"]),
        features,
        batch_size,
    )
    return model.with_search(**search)


def _side_names(network_class: type[Network]) -> tuple[str, str]:
    return TRANSLATOR_SIDES if network_class.reads_text else CAPTIONER_SIDES
