"""One training, from what the user gave to a model and data that are ready for it."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import torch

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.leaks import without_held_out
from mmtkit.core.outputs import StrPath
from mmtkit.core.plugins import import_extra
from mmtkit.core.protocols import FeatureStore
from mmtkit.core.settings import flatten
from mmtkit.core.team import ALONE, Team
from mmtkit.models.architectures import architecture_name
from mmtkit.models.batches import Examples, has_boxes
from mmtkit.models.devices import find_device
from mmtkit.models.inference.bound import BoundNetwork, token_limit
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.translator import Model
from mmtkit.models.networks import Sizes, Trainable
from mmtkit.models.networks.visual import FeatureInput
from mmtkit.models.randomness import seeded
from mmtkit.models.recipe import Recipe, resolve_recipe
from mmtkit.models.saving import open_model
from mmtkit.models.training import record
from mmtkit.models.training.data import ParallelData, image_sample, sampled_ids
from mmtkit.models.training.fixed_shapes import FixedShapes
from mmtkit.models.training.job import Job
from mmtkit.models.training.objective import Objective, TranslationObjective
from mmtkit.models.training.origin import BPE_SETTINGS, Origin, check_inherited, check_same
from mmtkit.models.training.preparation import SidePlan, Steps, default_steps, prepare
from mmtkit.models.training.transfer import CrossAttention
from mmtkit.models.training.validation import CaptionSet, TranslationSet, ValidationSet

logger = logging.getLogger(__name__)

CPU = torch.device("cpu")
MIN_LENGTH_SLACK = 10


@dataclass
class Run:
    network_class: type[Trainable]
    steps: Mapping[str, Steps | None]  # for each language, in order; None takes the default
    store: FeatureStore | None
    out: StrPath
    _: KW_ONLY
    preset: str | None = None
    preset_pairs: int | None = None  # the size that the preset goes by, if not the corpus's own
    config: StrPath | None = None
    settings: Mapping[str, Any] | None = None
    tokenized: bool = False
    init: StrPath | None = None
    cross_attention: CrossAttention | None = None
    adapt_min_count: int | None = None
    user_modules: Collection[str] = ()
    seed: int = 1
    device: str = "auto"
    workers: int | None = None
    resume: bool = False
    force: bool = False
    team: Team = ALONE

    def __post_init__(self) -> None:
        self.folder, self.name = Path(self.out), architecture_name(self.network_class)
        needs_store = self.network_class.uses_images or self.network_class.imagines
        if needs_store and self.store is None:
            raise InputError(f"{self.name} trains on images. Give it a store: --features STORE.")
        if self.store is not None and not needs_store:
            logger.warning(
                "The architecture %s reads no images, so the features go unused.", self.name
            )
            self.store = None
        self.origin = self._open_origin()

    def __call__(self, data: Corpus, valid: Corpus, captions: Corpus | None = None) -> Any:
        device, languages = find_device(self.device), list(self.steps)
        for name, corpus in {"corpus": data, "valid": valid, "captions": captions or data}.items():
            if not isinstance(corpus, Corpus):
                raise InputError(
                    f"{name} must be a Corpus, as from Corpus.read(prefix, {languages})."
                )
        given = len(data) + len(captions or ())
        recipe = self._recipe(self.preset_pairs or len(data))
        run = {"arch": self.name, "languages": list(self.steps), "tokenized": self.tokenized}
        run |= {"seed": self.seed, **recipe.to_dict()}
        run |= self.origin.options() if self.origin else {}
        if self.team.rank == 0:  # before the slow work; the job checks again under its lock
            record.check_folder(self.folder, run, resume=self.resume, force=self.force)
        validation = self._validation(valid)
        data = without_held_out(data, valid, languages)
        captions = captions and without_held_out(captions, valid, languages[:1])
        plans = self._plans(data, data.protected + valid.protected, recipe)

        logger.info("Settings:\n%s", recipe)
        model, pairs = self._build(data, captions, plans, recipe)
        validation.check(model)
        facts: dict[str, Any] = {
            "pairs": len(pairs),
            "dropped_pairs": given - len(pairs),
            "parameters": sum(p.numel() for p in model.network.parameters()),
        }
        if self.origin:
            facts["init"] = self.origin.load_into(model)
        model.network.to(device)
        logger.info(
            f"Training {self.name} on {device}: {facts['parameters']:,} parameters, "
            f"{len(pairs):,} examples, {len(model.sides[-1].vocabulary):,} target types."
        )

        job = Job(
            model,
            self.origin.model if self.origin else None,
            self._objective(recipe),
            pairs,
            validation,
            recipe.training,
            self.folder,
            self.seed,
            self.team,
        )
        job.carry_out(run, facts, resume=self.resume, force=self.force)
        return model

    def _validation(self, valid: Corpus) -> ValidationSet:
        kind = TranslationSet if self.network_class.reads_text else CaptionSet
        return kind(valid, list(self.steps), self.store if self.network_class.uses_images else None)

    def _objective(self, recipe: Recipe) -> Objective:
        return TranslationObjective(recipe.training.label_smoothing, recipe.training.graphs)

    def _bind(self, recipe: Recipe, length_slack: int, **parts: Any) -> BoundNetwork:
        assert recipe.search is not None
        inherited = getattr(self.origin and self.origin.model, "length_slack", 0)
        slack = max(MIN_LENGTH_SLACK, length_slack, inherited)
        kind = Model if self.network_class.reads_text else CaptionModel
        return kind(**parts, search=recipe.search, length_slack=slack)

    def _open_origin(self) -> Origin | None:
        options = self.cross_attention, self.adapt_min_count
        if self.init is None:
            if options != (None, None):
                raise InputError("--cross-attention and --adapt-min-count need --init MODEL.")
            return None
        model = open_model(self.init, device="cpu", user_modules=self.user_modules)
        if Path(self.init).resolve() == self.folder.resolve():
            raise InputError(
                f"{self.folder} is both --init and the output. Write to another folder."
            )
        if any(key.endswith(BPE_SETTINGS) for key, _ in flatten(self.settings or {})):
            raise InputError(
                "--init brings its own segmenters, so it takes no merges, joint_bpe or lossless."
            )
        check_same("tokenized", model.tokenized, self.tokenized)
        origin = Origin(model, self.network_class, list(self.steps), *options)
        if self.store is not None:
            origin.check_features(self.store)
        return origin

    def _recipe(self, pairs: int) -> Recipe:
        cls, inherited = self.network_class, self.origin.settings() if self.origin else None
        recipe = resolve_recipe(cls, pairs, self.preset, self.config, self.settings, inherited)
        check_inherited(recipe, inherited)
        if not (cls.reads_text or recipe.text.joint_vocabulary):
            raise InputError(
                "A captioner has one vocabulary, so text.joint_vocabulary must be true."
            )
        if recipe.training.graphs and self.team.size > 1:
            raise InputError("training.graphs is for one process. Leave it out under torchrun.")
        if recipe.training.tensorboard:
            import_extra("torch.utils.tensorboard", "tensorboard")
        return recipe

    def _plans(self, data: Corpus, protected: tuple[str, ...], recipe: Recipe) -> list[SidePlan]:
        if self.origin:
            return self.origin.plans(self.steps, data, protected)
        plans = []
        for position, (lang, steps) in enumerate(self.steps.items()):
            if steps is None:
                source = self.network_class.reads_text and position == 0
                steps = default_steps(
                    lang, tokenized=self.tokenized, lossless=recipe.text.lossless, source=source
                )
            plans.append(SidePlan.of(lang, steps, protected))
        return plans

    def _build(
        self, data: Corpus, captions: Corpus | None, plans: list[SidePlan], recipe: Recipe
    ) -> tuple[BoundNetwork, ParallelData]:
        """An untrained model, and the examples that it will train on."""
        cls, store = self.network_class, self.store
        limit = token_limit(recipe.model) // (1 if cls.reads_text else len(plans))
        text = recipe.text.model_copy(update={"max_length": min(recipe.text.max_length, limit)})
        sides, texts, image_ids = prepare(
            data,
            plans,
            text,
            store,
            self.workers,
            tokenized=self.tokenized,
            captions=captions,
            all_images=cls.uses_images,
        )
        longest = max(int(text.lengths.max()) for text in texts)
        if cls.reads_text:
            sources, targets = texts
            # Room for the target that outgrows its source the most: masked sources are very short.
            longest = int((targets.lengths - 2 * sources.lengths).max())
        else:
            sources, targets = texts[0].blank(), texts[0].followed_by(*texts[1:])
        examples = Examples(sources, targets, image_ids, store)

        vocabularies = len(sides[0].vocabulary), len(sides[-1].vocabulary)
        boxes = None if store is None else has_boxes(store.batch(sampled_ids(examples)[:32]))
        visual = () if store is None else (store.info.dim, len(store.info.labels))
        sizes = Sizes(*vocabularies, text.joint_vocabulary, *visual)
        with seeded(CPU, self.seed, 0):
            network = cls(recipe.model, sizes)
            network.initialize()
        for module in network.modules():
            if isinstance(module, FeatureInput):
                module.fit(image_sample(examples))
        model = self._bind(
            recipe,
            longest,
            network=network,
            sides=tuple(sides),
            tokenized=self.tokenized,
            provenance=None if store is None else store.info.provenance,
            boxes=boxes,
            store=store,
        )
        training = recipe.training
        batching = FixedShapes if training.graphs else ParallelData
        return model, batching(examples, training.batch_tokens, training.batch_sentences)
