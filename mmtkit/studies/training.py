"""The steps that train models. Adding one checks all that it will read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mmtkit import features, models
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.model_names import HUB_PREFIX, is_hub_name
from mmtkit.models import (
    CHECKPOINT,
    Recipe,
    architecture_name,
    find_device,
    open_model,
    resolve_recipe,
    translator_architecture,
)
from mmtkit.models.networks import (
    NETWORKS,
    OBJECTIVES,
    PretrainedTranslator,
    Trainable,
    VisualAdapters,
)
from mmtkit.studies.config import StudyConfig, System, by_language, layered
from mmtkit.studies.materials import Materials
from mmtkit.studies.metrics import valid_metric
from mmtkit.studies.runner import Study
from mmtkit.studies.steps import Step


@dataclass(frozen=True)
class Trained:
    """A model that a step will write, and how to open it."""

    step: Step
    store: Path | None  # if it reads images
    search: dict[str, Any]  # kept out of the training, so that another beam does not repeat it
    network: type[Trainable]
    device: str
    lowercases: bool
    recipe: Recipe

    @property
    def inputs(self) -> list[Step | Path]:
        return [self.step, *filter(None, [self.store])]

    @property
    def code(self) -> list[Any]:
        """What runs when it is loaded."""
        return _code_of(self.network)

    def load(self, **options: Any) -> Any:
        ours = self.network in NETWORKS.values()
        return open_model(
            self.step.folder,
            features=features.open_store(self.store) if self.store else None,
            user_modules=[] if ours else [self.network.__module__],
            device=self.device,
            **(self.search | options),
        )


def _code_of(network: type[Trainable]) -> list[Any]:
    return (
        [models, network, features]
        if network.uses_images or network.imagines
        else [models, network]
    )


def _network_class(system: System) -> type[Trainable]:
    if system.init is not None and not is_hub_name(system.init):
        raise InputError(f'init is {system.init!r}. Write it as "hf:NAME" or "hf:FOLDER".')
    arch = system.arch if "arch" in system.model_fields_set else None
    cls = translator_architecture(arch, system.tune, system.init)
    if issubclass(cls, PretrainedTranslator) != bool(system.init):
        raise InputError('init = "hf:NAME" goes with tune or visual-adapters, and they with it.')
    if system.objective and not issubclass(cls, VisualAdapters):
        raise InputError("objective has no effect without visual-adapters. Leave it out.")
    return cls


def _saved_settings(
    init: Trained | None, base: models.BaseModel | None
) -> models.SavedSettings | None:
    if base:
        return models.SavedSettings(base.settings, base.sizes.joint_vocabulary)
    if init:
        return models.SavedSettings(init.recipe.model, init.recipe.text.joint_vocabulary)
    return None


def split_search(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Flat settings as those of the search, by their bare names, and all the others."""
    search, others = {}, {}
    for key, value in settings.items():
        if (name := key.removeprefix("search.")) in models.SearchSettings.model_fields:
            search[name] = value
        else:
            others[key] = value
    return search, others


class Workshop:
    """Adds the steps for models to `study`, as `config` describes them."""

    def __init__(self, study: Study, config: StudyConfig, device: str = "auto") -> None:
        self.study, self.config = study, config
        self.device = str(find_device(device))
        self.materials = Materials(study, config, self.device)

    def add_training(
        self,
        name: str,
        system: System,
        seed: int,
        languages: Sequence[str],
        train: Sequence[Path],
        valid: Path,
        *,
        kind: Literal["translator", "captioner", "pretraining"] = "translator",
        pairs: int | None = None,
        init: Trained | None = None,
        init_options: Mapping[str, Any] | None = None,
    ) -> Trained:
        """`languages` are the source and the target, or those that a captioner writes.

        `pairs` is the size that the preset goes by. It is needed if a step writes the data.
        """
        for key in system.model_dump(include=set(system.of_translating), exclude_none=True):
            raise InputError(f"{key} is for the systems of a grid. Leave it out.")
        cls = _network_class(system)
        pretrains = cls in OBJECTIVES.values()
        if cls.reads_text == (kind == "captioner") or pretrains != (kind == "pretraining"):
            raise InputError(f"{system.arch} is not a {kind}.")
        store, base = self._store_for(system, cls), self._base_of(system, languages)
        # ZeroMMT makes its own targets, so its corpus may be captions alone.
        learned = languages[:1] if system.objective == "zerommt" else languages
        inputs = [
            path
            for prefix, columns in (*((prefix, learned) for prefix in train), (valid, languages))
            for path in self.materials.corpus_inputs(
                prefix, columns, store, all_images=cls.uses_images
            )
        ]
        own_steps = by_language(system.steps, self.config.languages())
        given = {} if init or base else self.config.steps | own_steps  # an init brings its own
        specs = {lang: given.get(lang) for lang in languages}
        self.materials.segmenter_steps(given)  # checks them all
        steps, step_files = self.materials.segmenter_steps(specs)
        pairs = pairs or sum(self.materials.rows(p, learned) for p in train)
        overrides, recipe = self._settings(system, cls, pairs, _saved_settings(init, base))
        chooser = valid_metric(recipe.training.valid_metric, self.config, languages, kind)
        options = {"seed": seed, "tokenized": self.config.tokenized, **(init_options or {})}
        if system.objective:
            options["objective"] = system.objective
        start = HUB_PREFIX + base.checkpoint.name if base else init and init.step.folder

        arch = cls if base else system.arch

        def run(folder: Path) -> None:
            # Training itself drops the rows of `valid`.
            corpus = self.materials.without_tests(Corpus.read_all(train, learned))
            corpora = corpus, Corpus.read(valid, languages)
            common: dict[str, Any] = options | {
                "objective" if kind == "pretraining" else "arch": arch,
                "init": start,
                "features": features.open_store(store) if store else None,
                "preset": system.preset,
                "preset_pairs": pairs,
                "settings": overrides,
                "device": self.device,
                "resume": True,
                "out": folder,
            }
            if chooser:
                common["valid_metric"] = chooser.name
            if kind == "captioner":
                models.train_captioner(*corpora, languages=languages, steps=steps, **common)
            else:
                (src, src_steps), (tgt, tgt_steps) = steps.items()
                (models.pretrain if kind == "pretraining" else models.train)(
                    *corpora, src=src, tgt=tgt, src_steps=src_steps, tgt_steps=tgt_steps, **common
                )

        trained_by = recipe.to_dict()
        search = trained_by.pop("search", {})
        settings = {
            "arch": architecture_name(cls),
            "recipe": trained_by,
            "steps": [[lang, own and list(map(self._movable, own))] for lang, own in specs.items()],
            **options,
        }
        if base:
            settings["base"] = base.checkpoint.revision
        # The test sets are no inputs, so a new one that removes no row repeats no training.
        if rows := self.materials.rows_kept(tuple(train), valid, tuple(learned)):
            settings["rows"] = rows
        if chooser:
            inputs += chooser.files
        step = self.study.add(
            name,
            run,
            inputs=[*inputs, *step_files, *filter(None, [store]), *([init.step] if init else [])],
            settings=settings,
            code=[*_code_of(cls), *(chooser.code if chooser else ())],
            resumes=CHECKPOINT,
        )
        lowercases = init.lowercases if init else "lower" in (steps[languages[-1]] or ())
        reads = store if cls.uses_images else None
        return Trained(step, reads, search, cls, self.device, lowercases, recipe)

    def _settings(
        self, system: System, cls: type[Trainable], pairs: int, saved: models.SavedSettings | None
    ) -> tuple[dict[str, Any], Recipe]:
        """The training's overrides, without the search, and all that they come to."""
        given = layered({} if cls in OBJECTIVES.values() else self.config.settings, system.settings)
        if saved:
            theirs = models.TextSettings.of_segmenters
            given = {k: v for k, v in given.items() if k.removeprefix("text.") not in theirs}
        recipe = resolve_recipe(cls, pairs, system.preset, None, given, saved)
        _, overrides = split_search(given)
        return overrides, recipe

    def _base_of(self, system: System, languages: Sequence[str]) -> models.BaseModel | None:
        """The pre-trained translator that it tunes. Its weights are not read yet."""
        if system.init is None:
            return None
        if self.config.tokenized or system.steps:
            raise InputError(
                f"{system.init} reads raw text with its own tokenizer. "
                "Leave out tokenized, and this system's steps."
            )
        return models.BaseModel(self.materials.checkpoint(system.init), *languages)

    def _store_for(self, system: System, cls: type[Trainable]) -> Path | None:
        if not (cls.uses_images or cls.imagines):
            return None
        store = self.config.locate(system.features) if system.features else self.materials.store
        if store is None:
            raise InputError('It reads images. Set features = "STORE", or image_dir and [extract].')
        return store

    def _movable(self, spec: str) -> str:
        """A step as it is recorded: the study's own folder may move."""
        return spec.replace(f":{self.study.folder}", ":", 1)
