"""One training, from what the user gave to the saved model."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self, TypeVar

from mmtkit.core import Corpus, InputError, Metric, StrPath
from mmtkit.core.arguments import as_count, as_path, check_type
from mmtkit.core.hardware import use_bfloat16
from mmtkit.core.manifests import digest
from mmtkit.core.model_names import is_hub_name
from mmtkit.core.plugins import class_path, import_extra
from mmtkit.core.stores import Features
from mmtkit.core.team import Team
from mmtkit.models.choices import CrossAttention
from mmtkit.models.config import BLEU, Recipe
from mmtkit.models.data.batches import Examples
from mmtkit.models.data.fixed_shapes import FixedShapes
from mmtkit.models.data.pairs import ParallelData
from mmtkit.models.data.prepare import Prepared
from mmtkit.models.data.training_set import TrainingSet, ValidationSet, check_corpora
from mmtkit.models.devices import CPU, find_device, seeded
from mmtkit.models.folder.card import corpus_names, write_card
from mmtkit.models.folder.record import TrainingRecord
from mmtkit.models.folder.weights import load_weights
from mmtkit.models.inference.base import TrainedModel
from mmtkit.models.kernels import use_kernels
from mmtkit.models.networks import FeatureInput, PretrainedTranslator, Trainable
from mmtkit.models.recipe import resolve_recipe
from mmtkit.models.saving import open_base, open_model, save_description
from mmtkit.models.training.distributed import check_agreement, share_weights
from mmtkit.models.training.start import Start, refuse_segmenter_settings
from mmtkit.models.training.tasks import Task
from mmtkit.models.training.trainer import OnValidation, Progress, Trainer
from mmtkit.models.training.transfer import WarmStart
from mmtkit.models.training.tuning import PretrainedStart, Tuning
from mmtkit.models.training.valid_metric import ValidMetric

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
    valid_metric: str | Metric | None = None

    def __post_init__(self) -> None:
        as_count("seed", self.seed)
        check_type("settings", self.settings, Mapping | None, "a dictionary")
        check_type("valid_metric", self.valid_metric, str | Metric | None, "a metric, or its name")
        if isinstance(self.valid_metric, type):
            raise InputError("valid_metric is a class. Pass an object of it.")

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick them from a public function's `locals()`, so that it need not list them twice."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})


def fit(task: Task[M], corpus: Corpus, valid: Corpus, options: Options) -> M:
    """Train a model for `task`, and leave it in its folder with its best weights."""
    # Settle the settings. Whatever can be refused quickly is refused before the slow work.
    device, team = find_device(options.device), options.team
    check_corpora(corpus, valid, options.captions)
    rows = task.training_corpus(corpus, valid)
    dataset = TrainingSet(rows, valid, options.captions, task.languages, task.network_class)
    start = _start(task, options)
    recipe = _recipe(task, len(corpus), start, options)
    metric = _valid_metric(recipe, options)
    if metric:
        task.check_metric(metric, valid, tokenized=options.tokenized)
    record = _record(task, recipe, options)
    if team.rank == 0:
        record.check_folder()
    start.plan(dataset, recipe)

    # Turn pictures into features, and text into ids.
    earlier = start.model.images if start.model else None
    images = dataset.open_images(
        options.features, options.extractor, recipe, earlier, options.device
    )
    if images:
        start.check_features(images.require_store())
    image_ids = dataset.image_ids(images) if images else None
    validation = dataset.validation_set(images)
    logger.info("Settings:\n%s", recipe)
    data = start.prepare(dataset, recipe, options.workers)
    if image_ids:
        image_ids = list(compress(image_ids, data.kept))
    examples = Examples(data.tokenizers[-1].special_ids, *task.pair_up(data), image_ids, images)
    batching = FixedShapes if recipe.training.graphs else ParallelData
    pairs = batching(examples, recipe.training.batch_tokens, recipe.training.batch_sentences)

    # Build the model.
    network = _new_network(start, recipe, data, pairs, options.seed)
    facts: dict[str, Any] = {
        "pairs": len(pairs),
        "dropped_pairs": len(corpus) + len(options.captions or ()) - len(pairs),
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "corpora": {"train": corpus_names(corpus), "valid": corpus_names(valid)},
        **start.load_into(network, data),
    }
    base = TrainedModel(network.to(device), data.tokenizers, images)
    model = task.model(base, data, recipe, start.model)
    task.check_validation(model, validation, recipe)
    if metric:
        validation = task.with_metric(metric, model, validation)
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
    digests = _digests(data, pairs, validation, start)
    if metric:
        digests["validation metric"] = digest(task.metric_signatures(validation))
    bfloat16 = use_bfloat16(recipe.training.precision, device.type)
    check_agreement(team, record.settings, digests, bfloat16)
    if team.rank == 0:
        with record.claim(digests) as folder:
            if team.share(record.has_ended):
                logger.info("The training in %s has already ended.", record.folder)
                load_weights(network, folder)
            else:
                save_description(model, folder, start.base)
                summary = run_trainer(folder).summary()
                load_weights(network, folder)
                record.finish(summary | task.summary(model, validation, pairs) | facts)
        write_card(record.folder)
    elif not team.share(record.has_ended):  # the first process's answer
        run_trainer(None)
    share_weights(team, network)
    return model


def _start(task: Task, options: Options) -> Start:
    init, cross_attention, adapt = options.init, options.cross_attention, options.adapt_min_count
    if init is None:
        if cross_attention or adapt is not None:
            raise InputError("--cross-attention and --adapt-min-count need --init MODEL.")
        return Start(task, options.tokenized)
    if as_path("init", init).resolve() == as_path("out", options.out).resolve():
        raise InputError(f"{options.out} is both --init and the output. Write to another folder.")
    refuse_segmenter_settings(options.settings or {})
    model = None
    if not is_hub_name(init):
        model = open_model(init, device="cpu", user_modules=options.user_modules)
    if not isinstance(task, Tuning):
        if model is None or isinstance(model.network, PretrainedTranslator):
            raise InputError(f"{init} can start only a translator, by --tune or visual-adapters.")
        return WarmStart(model, task, options.tokenized, cross_attention, adapt)
    if options.tokenized or cross_attention or adapt is not None or any(task.steps):
        raise InputError(
            f"{init} reads raw text with its own tokenizer. Leave out --tokenized, the steps, "
            "--adapt-min-count and --cross-attention."
        )
    return PretrainedStart(
        task, open_base(init, *task.languages), model, find_device(options.device)
    )


def _recipe(task: Task, pairs: int, start: Start, options: Options) -> Recipe:
    overrides = dict(options.settings or {})
    if (given := options.valid_metric) is not None:
        name = given if isinstance(given, str) else class_path(type(given))
        overrides.pop("valid_metric", None)
        overrides["training.valid_metric"] = name
    recipe = resolve_recipe(
        task.network_class,
        options.preset_pairs or pairs,
        options.preset,
        options.config,
        overrides,
        start.saved_settings,
    )
    task.check(recipe, tokenized=options.tokenized)
    if recipe.training.graphs and options.team.size > 1:
        raise InputError("training.graphs is for one process. Leave it out under torchrun.")
    if recipe.training.tensorboard:
        import_extra("torch.utils.tensorboard", "tensorboard")
    return recipe


def _valid_metric(recipe: Recipe, options: Options) -> ValidMetric | None:
    """None for BLEU, which every validation of text has."""
    given = recipe.training.valid_metric if options.valid_metric is None else options.valid_metric
    return None if given == BLEU else ValidMetric(given, options.device)


def _record(task: Task, recipe: Recipe, options: Options) -> TrainingRecord:
    settings = {
        "arch": task.arch,
        "objective": task.name,
        "languages": task.languages,
        "tokenized": options.tokenized,
        "seed": options.seed,
        "cross_attention": options.cross_attention,
        "adapt_min_count": options.adapt_min_count,
        **recipe.to_dict(),
    }
    return TrainingRecord(as_path("out", options.out), settings, options.resume, options.force)


def _new_network(
    start: Start, recipe: Recipe, data: Prepared, pairs: ParallelData, seed: int
) -> Trainable:
    with seeded(CPU, seed, 0):
        network = start.new_network(recipe, data, pairs.examples.images)
    for module in network.modules():
        if isinstance(module, FeatureInput):
            module.fit(pairs.image_sample())
    return use_kernels(network)


def _digests(
    data: Prepared, pairs: ParallelData, validation: ValidationSet, start: Start
) -> dict[str, str]:
    """They tell whether a resumed run has the data that it started with."""
    images = pairs.examples.images
    sample = [
        hashlib.sha256(some.features.numpy().data).hexdigest() for some in pairs.image_sample()
    ]
    return {
        "training pairs": pairs.fingerprint(),
        "vocabulary": digest([t.describe()["vocabularies"] for t in data.tokenizers]),
        "validation pairs": digest([validation.texts, validation.image_ids]),
        "features": digest([images and asdict(images.provenance), sample]),
        "init": digest(start.describe()),
    }
