"""`train`: corpora in, a saved translator out."""

import hashlib
import json
import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.hardware import choose_device
from mmtkit.core.lines import chunks
from mmtkit.core.outputs import StrPath, claim_folder
from mmtkit.core.plugins import import_extra
from mmtkit.core.protocols import FeatureStore
from mmtkit.models.architectures import architecture_name, find_architecture
from mmtkit.models.batches import Examples, to_tensors
from mmtkit.models.inference.translator import Model, token_limit
from mmtkit.models.networks import Images, Network, Sizes
from mmtkit.models.networks.visual import FeatureInput
from mmtkit.models.recipe import Recipe, resolve_recipe
from mmtkit.models.saving import load_weights, save_description, save_weights
from mmtkit.models.training import record
from mmtkit.models.training.data import ParallelData
from mmtkit.models.training.objective import TranslationObjective
from mmtkit.models.training.preparation import SidePlan, Steps, default_steps, prepare
from mmtkit.models.training.trainer import Trainer, seeded
from mmtkit.models.training.validation import ValidationSet

logger = logging.getLogger(__name__)

CPU = torch.device("cpu")
SAMPLED_IMAGES = 1024
MIN_LENGTH_SLACK = 10


def train(
    data: Corpus,
    valid: Corpus,
    *,
    src: str,
    tgt: str,
    out: StrPath,
    arch: str | type[Network] = "transformer",
    features: FeatureStore | None = None,
    preset: str | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    tokenized: bool = False,
    src_steps: Steps | None = None,
    tgt_steps: Steps | None = None,
    seed: int = 1,
    device: str = "auto",
    workers: int | None = None,
    resume: bool = False,
    force: bool = False,
) -> Model:
    """Train a translator from `src` to `tgt`, save it in the folder `out`, and return it.

    `settings`, such as `{"training.max_steps": 500}`, override the TOML file `config`, which
    overrides the preset. Text is raw unless `tokenized`. `src_steps` and `tgt_steps` replace a
    side's whole pipeline; among them, a bare `"bpe"` is learned from the data.
    """
    folder, network_class = Path(out), find_architecture(arch)
    name = architecture_name(network_class)
    if network_class.uses_images and features is None:
        raise InputError(
            f"The architecture {name} reads images. Give it a store: --features STORE."
        )
    if features is not None and not network_class.uses_images:
        logger.warning("The architecture %s reads no images, so the features go unused.", name)
        features = None
    where = torch.device(choose_device(device, torch.cuda.device_count()))
    recipe = resolve_recipe(network_class, len(data), preset, config, settings or {})
    if recipe.training.tensorboard:
        import_extra("torch.utils.tensorboard", "tensorboard")
    run = {"arch": name, "src": src, "tgt": tgt, "tokenized": tokenized, "seed": seed}
    run |= recipe.to_dict()
    record.check_folder(folder, run, resume=resume, force=force)
    plans = [
        SidePlan.of(
            lang,
            default_steps(lang, tokenized=tokenized, source=is_source) if steps is None else steps,
            data.protected + valid.protected,
        )
        for lang, steps, is_source in [(src, src_steps, True), (tgt, tgt_steps, False)]
    ]
    validation = ValidationSet(valid, src, tgt, features)

    logger.info("Settings:\n%s", recipe)
    model, pairs = _build(network_class, data, plans, recipe, features, tokenized, seed, workers)
    validation.check_lengths(model)
    model.network.to(where)
    parameters = sum(p.numel() for p in model.network.parameters())
    logger.info(
        f"Training {name} on {where}: {parameters:,} parameters, {len(pairs):,} pairs, "
        f"{len(model.target.vocabulary):,} target types."
    )

    with claim_folder(folder):
        record.check_folder(folder, run, resume=resume, force=force)  # again, now under the lock
        state = record.begin(folder, run, _identify(model, pairs, validation), force=force)
        if "summary" in state:
            logger.info("The training in %s has already ended.", folder)
            load_weights(model.network, folder)
            return model
        save_description(model, folder)
        progress = Trainer(
            model.network,
            TranslationObjective(recipe.training.label_smoothing),
            pairs,
            recipe.training,
            validate=lambda network: validation(replace(model, network=network)),
            keep=lambda network: save_weights(network, folder),
            folder=folder,
            seed=seed,
        ).run()
        load_weights(model.network, folder)
        bleu = validation.bleu(model)
        summary = {
            "steps": progress.step,
            "best_step": progress.best_step,
            "train_seconds": progress.seconds,
            "target_tokens_per_second": progress.tokens / progress.step_seconds,
            "valid_bleu": bleu.score,
            "valid_bleu_signature": bleu.signature,
            "pairs": len(pairs),
            "dropped_pairs": len(data) - len(pairs),
            "parameters": parameters,
        }
        record.finish(folder, state, summary)
    return model


def _build(
    network_class: type[Network],
    data: Corpus,
    plans: list[SidePlan],
    recipe: Recipe,
    store: FeatureStore | None,
    tokenized: bool,
    seed: int,
    workers: int | None,
) -> tuple[Model, ParallelData]:
    """An untrained model, and the pairs that it will train on."""
    max_length = min(recipe.text.max_length, token_limit(recipe.model))
    source, target, examples = prepare(data, plans, recipe.text, store, max_length, workers)
    pairs = ParallelData(examples, recipe.training.batch_tokens)
    sizes = Sizes(
        len(source.vocabulary),
        len(target.vocabulary),
        recipe.text.joint_vocabulary,
        0 if store is None else store.info.dim,
    )
    with seeded(CPU, seed, 0):
        network = network_class(recipe.model, sizes)
    for module in network.modules():
        if isinstance(module, FeatureInput):
            module.fit(_image_sample(examples))
    # Room for the target that outgrows its source the most: masked sources are very short.
    slack = max(MIN_LENGTH_SLACK, int((pairs.targets.lengths - 2 * pairs.sources.lengths).max()))
    provenance = None if store is None else store.info.provenance
    model = Model(network, source, target, recipe.search, slack, tokenized, provenance, store)
    return model, pairs


def _image_sample(examples: Examples) -> Iterator[Images]:
    """Images spread evenly over the corpus, a few at a time."""
    if examples.store is not None and examples.image_ids is not None:
        stride = -(-len(examples.image_ids) // SAMPLED_IMAGES)
        for ids in chunks(examples.image_ids[::stride], 32):
            yield to_tensors(examples.store.batch(ids), CPU)


def _identify(model: Model, pairs: ParallelData, validation: ValidationSet) -> dict[str, str]:
    """Digests that tell whether a resumed run has the data that it started with."""

    def digest(content: Any) -> str:
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    sample = [
        hashlib.sha256(images.features.numpy().tobytes()).hexdigest()
        for images in _image_sample(pairs.examples)
    ]
    return {
        "training pairs": pairs.fingerprint(),
        "vocabulary": digest([model.source.vocabulary.tokens, model.target.vocabulary.tokens]),
        "validation pairs": digest(
            [validation.sources, validation.references, validation.image_ids]
        ),
        "features": digest([model.provenance and asdict(model.provenance), sample]),
    }
