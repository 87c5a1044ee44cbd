"""The model folder: all that a translator needs, so that it can be moved alone."""

import logging
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

import torch

from mmtkit.core.errors import InputError
from mmtkit.core.hardware import choose_device
from mmtkit.core.images import Provenance
from mmtkit.core.manifests import read_json, read_manifest, write_json
from mmtkit.core.outputs import StrPath, remove
from mmtkit.core.protocols import FeatureStore
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.inference.search import SearchSettings
from mmtkit.models.inference.translator import DEFAULT_BATCH_SIZE, Model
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
SIDES = ("source", "target")
MODEL_FILES = (
    MANIFEST,
    WEIGHTS,
    *(f"{side}.{part}" for side in SIDES for part in ("vocabulary.json", "segmenter")),
)


def save_description(model: Model, folder: Path) -> None:
    """Write all but the weights, the manifest last. A folder that has it is left as it is."""
    if (folder / MANIFEST).exists():
        return
    for name, side in zip(SIDES, (model.source, model.target), strict=True):
        side.vocabulary.save(folder / f"{name}.vocabulary.json")
        remove(folder / f"{name}.segmenter")
        side.segmenter.save(folder / f"{name}.segmenter")
    network = model.network
    manifest = {
        "format_version": FORMAT_VERSION,
        "arch": architecture_name(type(network)),
        "source": model.src,
        "target": model.tgt,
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


def load(
    folder: StrPath,
    *,
    features: FeatureStore | None = None,
    beam: int | None = None,
    length_penalty: float | None = None,
    batch_size: int = DEFAULT_BATCH_SIZE,
    device: str = "auto",
    user_modules: Collection[str] = (),
) -> Model:
    """Open a saved model, bound to the store `features`. The search defaults to the saved one.

    A user's own architecture or segmenter is imported only from `user_modules`.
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
    source, target = (
        Side(
            manifest[name],
            Pipeline.load(folder / f"{name}.segmenter", user_modules=user_modules),
            Vocabulary.load(folder / f"{name}.vocabulary.json"),
        )
        for name in SIDES
    )
    model = Model(
        network.to(choose_device(device, torch.cuda.device_count())),
        source,
        target,
        SearchSettings.parse(manifest["search"], "search"),
        manifest["length_slack"],
        manifest["tokenized"],
        manifest["features"] and Provenance(**manifest["features"]),
        features,
        batch_size,
    )
    return model.with_search(beam=beam, length_penalty=length_penalty)
