"""The steps that train models. Adding one checks all that it will read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal

from mmtkit import features, models
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.model_names import HUB_PREFIX, is_hub_name
from mmtkit.core.settings import read_toml
from mmtkit.core.stores import Features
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
from mmtkit.studies.config import DataConfig, System, by_language, layered
from mmtkit.studies.materials import Materials
from mmtkit.studies.metrics import valid_metric
from mmtkit.studies.runner import Study
from mmtkit.studies.steps import Step

ENDLESS = 1_000_000  # steps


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

    def load(self, stores: Sequence[Path] = (), /, **options: Any) -> Any:
        """`stores` take the place of its own."""
        ours = self.network in NETWORKS.values()
        return open_model(
            self.step.folder,
            features=open_images(stores or [self.store]) if self.store else None,
            user_modules=[] if ours else [self.network.__module__],
            device=self.device,
            **(self.search | options),
        )


@dataclass(frozen=True)
class Training:
    """One that is checked, with all that a step must know in order to run it."""

    run: Callable[..., None]  # takes the folder, and any further arguments of `models.train`
    inputs: list[Step | Path]
    settings: dict[str, Any]  # all that decides the weights, besides the inputs
    code: list[Any]
    network: type[Trainable]
    store: Path | None
    lowercases: bool
    overrides: dict[str, Any]  # of the preset, under flat keys
    recipe: Recipe

    def full_name(self, key: str) -> str:
        """`section.key` of a setting that it has, which may come without its section."""
        for section, settings in vars(self.recipe).items():
            if settings and key in type(settings).model_fields:
                return f"{section}.{key}"
        return key

    def value(self, full_name: str) -> Any:
        return attrgetter(full_name)(self.recipe)


def open_images(paths: Sequence[Path]) -> Features:
    """Stores, or one folder of pictures."""
    if len(paths) == 1:
        return features.open_store_or_pictures(paths[0])
    return features.open_store(*paths)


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

    def __init__(self, study: Study, config: DataConfig, device: str = "auto") -> None:
        self.study, self.config = study, config
        self.device = str(find_device(device))
        self.materials = Materials(study, config, self.device)

    def add_training(
        self, name: str, system: System, seed: int, languages: Sequence[str], *data: Any, **how: Any
    ) -> Trained:
        """Add the step `name`. The other arguments are those of `plan_training`."""
        training = self.plan_training(system, seed, languages, *data, **how)
        step = self.study.add(
            name,
            training.run,
            inputs=training.inputs,
            settings=training.settings,
            code=training.code,
            resumes=CHECKPOINT,
        )
        cls, recipe = training.network, training.recipe
        search = recipe.to_dict().get("search", {})
        reads = training.store if cls.uses_images else None
        return Trained(step, reads, search, cls, self.device, training.lowercases, recipe)

    def plan_training(
        self,
        system: System,
        seed: int,
        languages: Sequence[str],
        train: Sequence[Path],
        valid: Path,
        *,
        kind: Literal["translator", "captioner", "pretraining"] = "translator",
        pairs: int | None = None,
        passes: int | None = None,
        init: Trained | None = None,
        init_options: Mapping[str, Any] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Training:
        """`languages` are the source and the target, or those that a captioner writes.

        `pairs` is the size that the preset goes by. It is needed if a step writes the data.
        With `passes`, it trains for so many, or for its own `max_epochs`, in place of the preset's
        steps. A `max_steps` that the config gives still holds. `defaults` go between the preset
        and the config's settings.
        """
        of_grids = {*system.of_translating, "outputs"}
        for key in system.model_dump(include=of_grids, exclude_none=True):
            raise InputError(f"{key} is for the systems of a grid. Leave it out.")
        if system.user_modules:
            raise InputError("user_modules is for a saved model. Leave it out.")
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
        stores = self.materials.corpus_stores(store, [*train, valid]) if store else []
        own_steps = by_language(system.steps, self.config.languages())
        given = {} if init or base else self.config.steps | own_steps  # an init brings its own
        specs = {lang: given.get(lang) for lang in languages}
        self.materials.segmenter_steps(given)  # checks them all
        steps, step_files = self.materials.segmenter_steps(specs)
        pairs = pairs or sum(self.materials.rows(p, learned) for p in train)
        saved = _saved_settings(init, base)
        overrides = layered(defaults or {}, self._overrides(system, cls, saved))
        recipe = resolve_recipe(cls, pairs, system.preset, None, overrides, saved)
        if passes and not overrides.keys() & {"max_steps", "training.max_steps"}:
            overrides |= {"max_epochs": recipe.training.max_epochs or passes, "max_steps": ENDLESS}
            recipe = resolve_recipe(cls, pairs, system.preset, None, overrides, saved)
        chooser = valid_metric(recipe.training.valid_metric, self.config, languages, kind)
        options = {"seed": seed, "tokenized": self.config.tokenized, **(init_options or {})}
        if system.objective:
            options["objective"] = system.objective
        start = HUB_PREFIX + base.checkpoint.name if base else init and init.step.folder

        arch = cls if base else system.arch

        def run(folder: Path, **more: Any) -> None:
            # Training itself drops the rows of `valid`.
            corpus = self.materials.without_tests(Corpus.read_all(train, learned))
            corpora = corpus, Corpus.read(valid, languages)
            common: dict[str, Any] = options | {
                "objective" if kind == "pretraining" else "arch": arch,
                "init": start,
                "features": features.open_store(*stores) if stores else None,
                "preset": system.preset,
                "preset_pairs": pairs,
                "settings": split_search(overrides)[1],
                "device": self.device,
                "resume": True,
                "out": folder,
                **more,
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
        trained_by.pop("search", None)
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
        return Training(
            run,
            inputs=[*inputs, *step_files, *stores, *([init.step] if init else [])],
            settings=settings,
            code=[*_code_of(cls), *(chooser.code if chooser else ())],
            network=cls,
            store=store,
            lowercases=init.lowercases if init else "lower" in (steps[languages[-1]] or ()),
            overrides=overrides,
            recipe=recipe,
        )

    def _overrides(
        self, system: System, cls: type[Trainable], saved: models.SavedSettings | None
    ) -> dict[str, Any]:
        shared = {} if cls in OBJECTIVES.values() else self.config.settings
        from_file = read_toml(self.config.locate(system.config)) if system.config else {}
        given = layered(shared, from_file, system.settings)
        if saved:
            theirs = models.TextSettings.of_segmenters
            given = {k: v for k, v in given.items() if k.removeprefix("text.") not in theirs}
        return given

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
        store = self.materials.store_of(system) or self.materials.store
        if store is None:
            raise InputError('It reads images. Set features = "STORE", or image_dir and [extract].')
        return store

    def _movable(self, spec: str) -> str:
        """A step as it is recorded: the study's own folder may move."""
        return spec.replace(f":{self.study.folder}", ":", 1)
