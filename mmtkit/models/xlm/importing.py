"""`import_xlm`: a checkpoint in, a saved model out."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast, get_args

import torch

from mmtkit.core import FeatureStore, InputError, StrPath, unknown_name
from mmtkit.core.arguments import as_path
from mmtkit.core.outputs import already_exists, remove
from mmtkit.core.results import ResultFolder
from mmtkit.core.stores import Features, open_features, picture_reader
from mmtkit.models.architectures import find_architecture
from mmtkit.models.choices import BoxOrder
from mmtkit.models.config import SearchSettings
from mmtkit.models.data.images import ImageInput
from mmtkit.models.folder.card import write_card
from mmtkit.models.folder.manifest import RUN_FILES, check_not_hub_folder
from mmtkit.models.folder.weights import save_weights
from mmtkit.models.inference.masked_lm import Pretrained
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import OBJECTIVES, Network, Sizes, Tlm, Trainable
from mmtkit.models.saving import open_model, save_description
from mmtkit.models.xlm.checkpoint import XlmCheckpoint
from mmtkit.models.xlm.text import xlm_tokenizers
from mmtkit.models.xlm.weights import our_settings, our_tensors

_OPEN_IMAGES_DIM = 1536  # the English-German models read TensorFlow's detector
_SEARCH, _LENGTH_SLACK = SearchSettings(beam=8), 10  # as its authors searched


def import_xlm(
    checkpoint: StrPath,
    *,
    out: StrPath,
    codes: StrPath | None = None,
    src: str | None = None,
    tgt: str | None = None,
    features: Features | None = None,
    boxes: BoxOrder | None = None,
    tokenized: bool = False,
    force: bool = False,
) -> Model | Pretrained:
    """Save a checkpoint of the authors of VTLM as one of our models, and return that.

    Args:
        checkpoint: A `.pth` file: a TLM, a VTLM, or a translator. None of its code is run.
        out: The folder to save it in.
        codes: Its BPE codes. Without them, the merges are guessed from its dictionary.
        src: The source language, if it was trained in several directions.
        tgt: The target language, likewise.
        features: For a model that reads images: a store of the kind that it was trained on.
        boxes: The order of a box's corners in its training: `xyxy` or `yxyx`.
        tokenized: The text that it will get is split into words already.
        force: Replace the model in `out`.
    """
    result = ResultFolder(as_path("out", out), RUN_FILES)
    _check_output(result, force)
    theirs = XlmCheckpoint.read(as_path("checkpoint", checkpoint))
    languages = theirs.languages(src, tgt)
    tokenizers = xlm_tokenizers(theirs.words, languages, codes, tokenized=tokenized)
    with _reading_tensors(theirs.path):
        images = _image_input(theirs, features, boxes)
        network = _network(theirs, languages, len(tokenizers[0].vocabulary), boxes or "yxyx")
    model: Model | Pretrained
    if isinstance(network, Network):
        model = Model(network, tokenizers, images, search=_SEARCH, length_slack=_LENGTH_SLACK)
    else:
        model = Pretrained(cast(Tlm, network), tokenizers, images)
    with result.claim():
        _check_output(result, force)
        remove(result.staging)
        result.staging.mkdir()
        save_weights(network, result.staging)
        save_description(model, result.staging)
        result.replace()
    write_card(result.path)
    return open_model(out, features=features)


def _check_output(result: ResultFolder, force: bool) -> None:
    check_not_hub_folder(result.path)
    if result.entries() and not force:
        raise already_exists(result.path)


@contextmanager
def _reading_tensors(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path} is not a model that we know: it lacks {error}.") from None
    except (RuntimeError, IndexError) as error:
        raise InputError(f"The tensors of {path} do not fit each other: {error}") from None


def _image_input(
    theirs: XlmCheckpoint, features: Features | None, boxes: BoxOrder | None
) -> ImageInput | None:
    if boxes not in (None, *get_args(BoxOrder)):
        raise unknown_name("order of boxes", str(boxes), get_args(BoxOrder))
    if not theirs.reads_images:
        if features is not None or boxes:
            raise InputError(f"{theirs.path} reads no images. Leave out --features and --boxes.")
        return None
    dim, store = theirs.encoder["projector.linear.weight"].size(1), open_features(features)
    if not isinstance(store, FeatureStore):
        raise InputError(
            f"{theirs.path} reads regions of {dim:,} values, from a detector that we cannot run. "
            "Make a store of them with `mmtkit features import`, and give it as --features."
        )
    if boxes is None and dim != _OPEN_IMAGES_DIM:
        raise InputError(
            f"{theirs.path} does not record the order of its boxes' corners. Look at its authors' "
            "feature files, and give --boxes xyxy or --boxes yxyx."
        )
    provenance = store.info.provenance
    return ImageInput(provenance, dim, True, picture_reader(provenance, "cpu")).using(store)


def _network(
    theirs: XlmCheckpoint, languages: tuple[str, str], vocabulary: int, boxes: BoxOrder
) -> Trainable:
    pretrained, tensors = theirs.decoder is None, our_tensors(theirs, languages, boxes)
    cls: type[Trainable]
    if pretrained:
        cls = OBJECTIVES["vtlm" if theirs.reads_images else "tlm"]
    else:
        cls = find_architecture("concat" if theirs.reads_images else "transformer")
    sizes = Sizes(
        vocabulary,
        vocabulary,
        joint_vocabulary=pretrained,  # a translator's two tables drifted apart in fine-tuning
        image_dim=len(tensors.get("image_input.mean", ())),
        region_labels=len(tensors.get("image_classifier.bias", ())),
    )
    with torch.random.fork_rng([]):
        network = cls(cls.settings_class.parse(our_settings(theirs), "model"), sizes)
    network.load_state_dict(tensors)
    return network
