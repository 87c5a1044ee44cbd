"""One training, from what the user gave to the saved model."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self, TypeVar

from mmtkit.core import Corpus, InputError, StrPath
from mmtkit.core.arguments import as_count, as_path, check_type
from mmtkit.core.hardware import use_bfloat16
from mmtkit.core.manifests import digest
from mmtkit.core.plugins import import_extra
from mmtkit.core.stores import Features
from mmtkit.core.team import Team
from mmtkit.models.config import Recipe
from mmtkit.models.data.batches import Examples
from mmtkit.models.data.fixed_shapes import FixedShapes
from mmtkit.models.data.pairs import ParallelData
from mmtkit.models.data.prepare import Prepared, prepare
from mmtkit.models.data.training_set import TrainingSet, ValidationSet
from mmtkit.models.devices import CPU, find_device, seeded
from mmtkit.models.folder.record import TrainingRecord
from mmtkit.models.folder.weights import load_weights
from mmtkit.models.inference.base import TrainedModel
from mmtkit.models.kernels import use_kernels
from mmtkit.models.networks import FeatureInput, Sizes, Trainable
from mmtkit.models.recipe import resolve_recipe
from mmtkit.models.saving import open_model, save_description
from mmtkit.models.training.distributed import check_agreement, share_weights
from mmtkit.models.training.tasks import Task
from mmtkit.models.training.trainer import OnValidation, Progress, Trainer
from mmtkit.models.training.transfer import CrossAttention, WarmStart

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=TrainedModel)


@dataclass(frozen=True)
class Options:
    """The arguments that all tasks share. `models.train` explains them."""

    out: StrPath
    features: Features | None
    extractor: str | None
    preset: str | None
    preset_pairs: int | None
    config: StrPath | None
    settings: Mapping[str, Any] | None
    tokenized: bool
    init: StrPath | None
    adapt_min_count: int | None
    user_modules: Collection[str]
    seed: int
    device: str
    workers: int | None
    resume: bool
    force: bool
    team: Team
    on_validation: OnValidation | None
    captions: Corpus | None = None
    cross_attention: CrossAttention | None = None

    def __post_init__(self) -> None:
        as_count("seed", self.seed)
        check_type("settings", self.settings, Mapping | None, "a dictionary")

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick them from a public function's `locals()`, so that it need not list them twice."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})


def fit(task: Task[M], corpus: Corpus, valid: Corpus, options: Options) -> M:
    """Train a model for `task`, and leave it in its folder with its best weights."""
    # Settle the settings. Whatever can be refused quickly is refused before the slow work.
    device, team = find_device(options.device), options.team
    dataset = TrainingSet(corpus, valid, options.captions, task.languages, task.network_class)
    warm_start = _warm_start(task, options)
    init = warm_start.model if warm_start else None
    recipe = _recipe(task, len(corpus), warm_start, options)
    record = _record(task, recipe, options)
    if team.rank == 0:
        record.check_folder()
    tokenized = options.tokenized
    plans = warm_start.plans(dataset) if warm_start else task.plans(dataset, recipe, tokenized)

    # Turn pictures into features, and text into ids.
    images = dataset.open_images(
        options.features, options.extractor, recipe, init.images if init else None, options.device
    )
    if warm_start and images:
        warm_start.check_features(images.require_store())
    image_ids = dataset.image_ids(images) if images else None
    validation = dataset.validation_set(images)
    logger.info("Settings:\n%s", recipe)
    data = prepare(dataset, plans, recipe.text, task.max_tokens(recipe), tokenized, options.workers)
    if image_ids:
        image_ids = list(compress(image_ids, data.kept))
    examples = Examples(data.tokenizers[-1].special_ids, *task.pair_up(data), image_ids, images)
    batching = FixedShapes if recipe.training.graphs else ParallelData
    pairs = batching(examples, recipe.training.batch_tokens, recipe.training.batch_sentences)

    # Build the model.
    network = _new_network(task, recipe, data, pairs, options.seed)
    facts: dict[str, Any] = {
        "pairs": len(pairs),
        "dropped_pairs": len(corpus) + len(options.captions or ()) - len(pairs),
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
    }
    if warm_start:
        facts["init"] = warm_start.load_into(network, data.tokenizers)
    base = TrainedModel(network.to(device), data.tokenizers, images)
    model = task.model(base, data, recipe, init)
    task.check_validation(model, validation, recipe)
    logger.info(
        f"Training {task.arch} on {device}: {facts['parameters']:,} parameters, "
        f"{len(pairs):,} examples, {network.sizes.target_vocabulary:,} target types."
    )

    def run_trainer(folder: Path | None) -> Progress:
        return Trainer(
            network,
            task.objective(recipe.training),
            pairs,
            recipe.training,
            validate=lambda averaged: task.validate(replace(model, network=averaged), validation),
            on_validation=options.on_validation,
            folder=folder,
            seed=options.seed,
            team=team,
        ).run()

    # Train it. Under torchrun, only the first process sees the folder.
    digests = _digests(data, pairs, validation, init)
    bfloat16 = use_bfloat16(recipe.training.precision, device.type)
    check_agreement(team, record.settings, digests, bfloat16)
    if team.rank == 0:
        with record.claim(digests) as folder:
            if team.share(record.has_ended):
                logger.info("The training in %s has already ended.", record.folder)
                load_weights(network, folder)
            else:
                save_description(model, folder)
                summary = run_trainer(folder).summary()
                load_weights(network, folder)
                record.finish(summary | task.summary(model, validation, pairs) | facts)
    elif not team.share(record.has_ended):  # the first process's answer
        run_trainer(None)
    share_weights(team, network)
    return model


def _warm_start(task: Task, options: Options) -> WarmStart | None:
    if options.init is None:
        if options.cross_attention or options.adapt_min_count is not None:
            raise InputError("--cross-attention and --adapt-min-count need --init MODEL.")
        return None
    if as_path("init", options.init).resolve() == as_path("out", options.out).resolve():
        raise InputError(f"{options.out} is both --init and the output. Write to another folder.")
    model = open_model(options.init, device="cpu", user_modules=options.user_modules)
    warm_start = WarmStart(model, task, options.cross_attention, options.adapt_min_count)
    warm_start.check(options.settings or {}, tokenized=options.tokenized)
    return warm_start


def _recipe(task: Task, pairs: int, warm_start: WarmStart | None, options: Options) -> Recipe:
    recipe = resolve_recipe(
        task.network_class,
        options.preset_pairs or pairs,
        options.preset,
        options.config,
        options.settings,
        warm_start.saved_settings if warm_start else None,
    )
    task.check(recipe, tokenized=options.tokenized)
    if recipe.training.graphs and options.team.size > 1:
        raise InputError("training.graphs is for one process. Leave it out under torchrun.")
    if recipe.training.tensorboard:
        import_extra("torch.utils.tensorboard", "tensorboard")
    return recipe


def _record(task: Task, recipe: Recipe, options: Options) -> TrainingRecord:
    settings = {
        "arch": task.arch,
        "languages": task.languages,
        "tokenized": options.tokenized,
        "seed": options.seed,
        "cross_attention": options.cross_attention,
        "adapt_min_count": options.adapt_min_count,
        **recipe.to_dict(),
    }
    return TrainingRecord(as_path("out", options.out), settings, options.resume, options.force)


def _new_network(
    task: Task, recipe: Recipe, data: Prepared, pairs: ParallelData, seed: int
) -> Trainable:
    source, target = data.tokenizers[0], data.tokenizers[-1]
    sizes = Sizes(len(source.vocabulary), len(target.vocabulary), recipe.text.joint_vocabulary)
    if images := pairs.examples.images:
        labels = images.require_store().info.labels
        sizes = replace(sizes, image_dim=images.dim, region_labels=len(labels))
    with seeded(CPU, seed, 0):
        network = task.network_class(recipe.model, sizes)
        network.initialize()
    for module in network.modules():
        if isinstance(module, FeatureInput):
            module.fit(pairs.image_sample())
    return use_kernels(network)


def _digests(
    data: Prepared, pairs: ParallelData, validation: ValidationSet, init: TrainedModel | None
) -> dict[str, str]:
    """They tell whether a resumed run has the data that it started with."""
    images = pairs.examples.images
    sample = [
        hashlib.sha256(some.features.numpy().data).hexdigest() for some in pairs.image_sample()
    ]
    return {
        "training pairs": pairs.fingerprint(),
        "vocabulary": digest([tokenizer.vocabulary.tokens for tokenizer in data.tokenizers]),
        "validation pairs": digest([validation.texts, validation.image_ids]),
        "features": digest([images and asdict(images.provenance), sample]),
        "init": digest(init and init.describe()),
    }
